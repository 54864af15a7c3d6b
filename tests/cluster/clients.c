#include "clients.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <poll.h>

enum {
    BATCH = 32, /* well within a veth's ring and a socket's buffer */
    MARKER_PORT = 1,
    UNNAMED_PORT = 7,
    DAEMON_PORT = 9464,
    RESPONSE_SIZE = 1 << 16,
};

static bool call_with(__typeof__(bind) *call, int fd, const char *address, uint16_t port)
{
    struct addrinfo *found = NULL;
    char service[sizeof("65535")];

    snprintf(service, sizeof(service), "%u", port);
    MUST(!getaddrinfo(address, service, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found));

    const bool done = call(fd, found->ai_addr, found->ai_addrlen) == 0;

    freeaddrinfo(found);
    return done;
}

static int socket_on(enum server server, int family, int type)
{
    lab_enter(HOST_FLEET + server);

    const int fd = socket(family, type | SOCK_CLOEXEC, 0);

    lab_enter(HOST_SERVER);
    return fd;
}

/* A socket on a server, and a way to tell that all which was sent to it has been handled. */
struct target {
    int family;
    const char *address;
    uint16_t port;
    int receiver;
    int marker_in;
    int marker_out;
};

static void target_close(const struct target *target)
{
    close(target->receiver);
    close(target->marker_in);
    close(target->marker_out);
}

/* The test keeps to one CPU, so the marker cannot overtake. Returns how many datagrams arrived. */
static unsigned target_drain(const struct target *target)
{
    struct pollfd arrival = {.fd = target->marker_in, .events = POLLIN};

    MUST(send(target->marker_out, "", 1, 0) == 1);
    MUST(poll(&arrival, 1, patience_ms()) == 1);
    udp_drain(target->marker_in);
    return udp_drain(target->receiver);
}

static struct target target_open(enum server server, bool ipv6, uint16_t port)
{
    const int family = ipv6 ? AF_INET6 : AF_INET;
    const struct target target = {
        .family = family,
        .address = ipv6 ? text("fd00:%d::2", server) : text("10.0.%d.2", server),
        .port = port,
        .receiver = socket_on(server, family, SOCK_DGRAM | SOCK_NONBLOCK),
        .marker_in = socket_on(server, family, SOCK_DGRAM | SOCK_NONBLOCK),
        .marker_out = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0),
    };

    MUST(call_with(bind, target.receiver, target.address, port));
    MUST(call_with(bind, target.marker_in, target.address, MARKER_PORT));
    MUST(call_with(connect, target.marker_out, target.address, MARKER_PORT));
    /* The first marker waits for neighbour discovery. */
    target_drain(&target);
    return target;
}

static void send_from(const struct target *target, const char *from)
{
    static const char payload[PAYLOAD_SIZE];
    AUTO_CLOSE const int fd = socket(target->family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    MUST(setsockopt(fd, SOL_IP, IP_FREEBIND, &(int){1}, sizeof(int)) == 0);
    MUST(call_with(bind, fd, from, 0) && call_with(connect, fd, target->address, target->port));
    MUST(send(fd, payload, sizeof(payload), 0) == sizeof(payload));
}

unsigned arrivals(enum server server, const char *from, uint16_t port, unsigned count)
{
    CLEANUP(target_close) const struct target target = target_open(server, is_ipv6(from), port);
    unsigned arrived = 0;

    for (unsigned sent = 1; sent <= count; sent++) {
        send_from(&target, from);
        if (sent % BATCH == 0 || sent == count)
            arrived += target_drain(&target);
    }
    return arrived;
}

unsigned arrivals_from_many(enum server server, uint16_t port, unsigned count)
{
    CLEANUP(target_close) const struct target target = target_open(server, false, port);
    char from[INET_ADDRSTRLEN];
    unsigned arrived = 0;

    for (unsigned sent = 1; sent <= count; sent++) {
        snprintf(from, sizeof(from), "100.64.%u.%u", sent / 256 % 256, sent % 256);
        send_from(&target, from);
        if (sent % BATCH == 0 || sent == count)
            arrived += target_drain(&target);
    }
    return arrived;
}

bool is_shut_out(enum server server, const char *from)
{
    return arrivals(server, from, UNNAMED_PORT, 1) == 0;
}

bool is_listening(enum server server)
{
    AUTO_CLOSE const int fd = socket_on(server, AF_INET, SOCK_STREAM);

    return call_with(connect, fd, "127.0.0.1", DAEMON_PORT);
}

static int begin(enum server server, const char *method, const char *path, const char *headers)
{
    const int fd = socket_on(server, AF_INET, SOCK_STREAM);

    MUST(call_with(connect, fd, "127.0.0.1", DAEMON_PORT));
    MUST(dprintf(fd, "%s %s HTTP/1.0\r\n%s\r\n", method, path, headers) > 0);
    return fd;
}

int http_begin(enum server server, const char *path, const char *headers)
{
    return begin(server, "GET", path, headers);
}

void settle_at(enum server server, const char *headers, int correction)
{
    ASSERT_CONTAINS(
        http_finish(begin(server, "POST", text("/settle?cost=%d", correction), headers)), " 200 ");
}

const char *http_finish(int fd)
{
    AUTO_FREE char *response = allocate(RESPONSE_SIZE, 1);
    struct pollfd arrival = {.fd = fd, .events = POLLIN};
    size_t size = 0;

    for (ssize_t got = 1; got > 0; size += (size_t)got) {
        MUST(poll(&arrival, 1, 3 * patience_ms()) == 1);
        MUST((got = read(fd, response + size, RESPONSE_SIZE - 1 - size)) >= 0);
    }
    close(fd);
    return text("%s", response);
}

int check_begin(enum server server, const char *client, const char *key)
{
    return check_at(server, "", client, key);
}

int check_at(enum server server, const char *rest, const char *client, const char *key)
{
    return http_begin(
        server, text("/check%s", rest),
        text("X-Real-IP: %s\r\n%s", client, key ? text("X-Api-Key: %s\r\n", key) : ""));
}

bool check_is_served(int fd)
{
    const char *response = http_finish(fd);
    const long status = strtol(response + strcspn(response, " "), NULL, 10);

    cr_assert(status == 200 || status == 429, "/check answered:\n%s", response);
    return status == 200;
}

unsigned served(enum server server, const char *client, const char *key, unsigned count)
{
    return served_at(server, "", client, key, count);
}

unsigned served_at(enum server server, const char *rest, const char *client, const char *key,
                   unsigned count)
{
    unsigned total = 0;

    while (count--)
        total += check_is_served(check_at(server, rest, client, key));
    return total;
}

long long header_of(const char *response, const char *name)
{
    const char *header = strstr(response, text("\n%s: ", name));

    cr_assert(header, "no %s in:\n%s", name, response);
    return strtoll(strchr(header, ' '), NULL, 10);
}

long long left_at(enum server server, const char *route, const char *client, const char *key)
{
    return header_of(http_finish(check_at(server, text("/%s?cost=0", route), client, key)),
                     "RateLimit-Remaining");
}
