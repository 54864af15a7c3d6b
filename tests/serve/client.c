#include "client.h"

#include <arpa/inet.h>
#include <signal.h>
#include <sys/resource.h>
#include <time.h>

long long now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

static int try_dial(uint16_t port)
{
    const struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    const struct timeval patience = {3L * patience_ms() / 1000, 0};
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) == 0 &&
        connect(fd, (const struct sockaddr *)&address, sizeof(address)) == 0)
        return fd;
    close(fd);
    return -1;
}

struct process start_server(const char *command, uint16_t port)
{
    const struct process process = process_start(command, false);
    int fd = -1;

    for (const long long give_up_ms = now_ms() + 3LL * patience_ms(); (fd = try_dial(port)) < 0;
         usleep(20000)) {
        if (now_ms() > give_up_ms) {
            kill(process.pid, SIGKILL);
            cr_assert_fail("`%s` does not listen:\n%s", command, process_finish(process).err);
        }
    }
    close(fd);
    return process;
}

/* With a soft limit on files as low as systemd's, while the test has all that it may. */
struct process start_serve(void)
{
    struct rlimit files;

    MUST(getrlimit(RLIMIT_NOFILE, &files) == 0);
    files.rlim_cur = files.rlim_max;
    MUST(setrlimit(RLIMIT_NOFILE, &files) == 0);
    return start_server("ulimit -Sn 1024; exec " SERVE, SERVE_PORT);
}

struct outcome stop(struct process process)
{
    MUST(kill(process.pid, SIGTERM) == 0);

    const struct outcome outcome = process_finish(process);

    cr_assert(outcome.status == 0, "`%s` ended with %d:\n%s", process.command, outcome.status,
              outcome.err);
    return outcome;
}

/* These run thousands of times, so they assert only on failure: Criterion's reports are slow. */
int dial(void)
{
    const int fd = try_dial(SERVE_PORT);

    if (fd < 0)
        cr_assert_fail("connecting to the daemon: %m");
    return fd;
}

bool send_text(int fd, const char *bytes)
{
    return send(fd, bytes, strlen(bytes), MSG_NOSIGNAL) == (ssize_t)strlen(bytes);
}

void send_get(int fd, const char *target, const char *headers)
{
    if (!send_text(fd, text("GET %s HTTP/1.1\r\nHost: lab\r\n%s\r\n", target, headers)))
        cr_assert_fail("sending a request: %m");
}

const char *read_reply(int fd)
{
    static char reply[65536];
    size_t size = 0;

    while ((size < 4 || memcmp(reply + size - 4, "\r\n\r\n", 4) != 0) && size < sizeof(reply) - 1 &&
           recv(fd, reply + size, 1, 0) == 1)
        size++;
    reply[size] = '\0';

    const long long length = header_of(reply, "Content-Length");

    if (length > 0 && length < (long long)(sizeof(reply) - size) &&
        recv(fd, reply + size, length, MSG_WAITALL) == length)
        size += length;
    return text("%.*s", (int)size, reply);
}

const char *get(const char *target, const char *headers)
{
    AUTO_CLOSE const int fd = dial();

    send_get(fd, target, headers);
    return read_reply(fd);
}

const char *post(const char *target, const char *headers)
{
    AUTO_CLOSE const int fd = dial();

    MUST(send_text(fd, text("POST %s HTTP/1.1\r\nHost: xdplimit\r\n%s\r\n", target, headers)));
    return read_reply(fd);
}

const char *repeated(const char *part, size_t times)
{
    AUTO_FREE char *whole = allocate(times * strlen(part) + 1, 1);
    char *end = whole;

    for (size_t i = 0; i < times; i++)
        end = stpcpy(end, part);
    return text("%s", whole);
}

int status_of(const char *reply)
{
    const char *space = strchr(reply, ' ');

    return space ? (int)strtol(space, NULL, 10) : 0;
}

long long header_of(const char *reply, const char *name)
{
    const char *start = text("\n%s:", name), *found = strcasestr(reply, start);

    return found ? strtoll(found + strlen(start), NULL, 10) : -1;
}

long long metric(const char *series)
{
    const char *page = get("/metrics", ""), *start = text("\n%s ", series);
    const char *found = strstr(page, start);

    cr_assert(found, "no %s in:\n%s", series, page);
    return strtoll(found + strlen(start), NULL, 10);
}
