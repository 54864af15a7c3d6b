#include "rig/visitors.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lab/clock.h"
#include "lab/fail.h"
#include "lab/machine.h"
#include "lab/sockets.h"

#define LAST_ANSWER_SECONDS 0.25

enum {
    ASKS_A_SECOND = 50,           /* by each regular */
    NEWCOMERS_BLOCK = 0x64400000, /* 100.64.0.0/11 */
    NEWCOMERS_ADDRESSES = 1 << 21,
    DNS_TRUNCATED = 0x02,
};

/* A visit under way. The newcomers that wait follow the regulars in `sockets`. */
struct progress {
    const struct service *service;
    struct visit_result *result;
    struct pollfd sockets[REGULARS + MOST_WAITING];
    struct newcomer {
        char address[INET_ADDRSTRLEN];
        double dialled_at;
    } newcomers[REGULARS + MOST_WAITING];
    bool is_waiting[REGULARS];
    unsigned count;
    unsigned dialled;
};

static bool has_udp(const struct service *service)
{
    return service->udp_request.iov_len != 0;
}

static void ask(int fd, struct iovec request)
{
    send(fd, request.iov_base, request.iov_len, MSG_NOSIGNAL);
}

static bool take_answer(int fd)
{
    char answer[BUFSIZ];

    return recv(fd, answer, sizeof(answer), 0) > 0;
}

/* An open connection has one request out at a time, so that answers can be told apart. */
static void ask_as_regular(struct progress *progress, unsigned regular)
{
    const struct service *service = progress->service;

    if (progress->is_waiting[regular])
        return;
    ask(progress->sockets[regular].fd,
        has_udp(service) ? service->udp_request : service->tcp_request);
    progress->is_waiting[regular] = !has_udp(service);
    progress->result->asked++;
}

static void hear_regulars(struct progress *progress)
{
    for (unsigned i = 0; i < REGULARS; i++)
        while (progress->sockets[i].revents && take_answer(progress->sockets[i].fd)) {
            progress->is_waiting[i] = false;
            progress->result->answered++;
        }
}

static struct pollfd open_to(const struct service *service, const char *address, bool over_udp)
{
    const struct endpoint local = ON_PEER(address, 0), server = ON_SERVER(SERVER4, service->port);

    if (!over_udp)
        return (struct pollfd){.fd = tcp_dial(local, server), .events = POLLOUT};

    const int fd = udp_connect(local, server);

    ask(fd, service->udp_request);
    return (struct pollfd){.fd = fd, .events = POLLIN};
}

/* Over TCP, that byte is of the query's id, and 0. */
static bool is_truncated(const struct service *service, int fd)
{
    uint8_t start[3];

    return service == &services[SERVICE_DNS] &&
           recv(fd, start, sizeof(start), MSG_PEEK) == sizeof(start) && (start[2] & DNS_TRUNCATED);
}

static void dial(struct progress *progress, bool over_udp)
{
    /* An odd factor repeats no address, and spreads them over the networks. */
    const uint32_t address =
        htonl(NEWCOMERS_BLOCK + ++progress->dialled * 40503U % NEWCOMERS_ADDRESSES);
    struct newcomer *newcomer = &progress->newcomers[progress->count];

    inet_ntop(AF_INET, &address, newcomer->address, sizeof(newcomer->address));
    newcomer->dialled_at = clock_seconds();
    progress->sockets[progress->count++] = open_to(progress->service, newcomer->address, over_udp);
}

/* Returns whether it still waits. A handshake alone is not service: a proxy can give that. */
static bool advance_newcomer(struct progress *progress, unsigned index, double patience)
{
    struct pollfd *socket = &progress->sockets[index];
    const double waited = clock_seconds() - progress->newcomers[index].dialled_at;

    if (socket->revents == POLLOUT) {
        ask(socket->fd, progress->service->tcp_request);
        socket->events = POLLIN;
    } else if (socket->revents && is_truncated(progress->service, socket->fd)) {
        close(socket->fd);
        *socket = open_to(progress->service, progress->newcomers[index].address, false);
    } else if (socket->revents) {
        if (take_answer(socket->fd)) {
            progress->result->served++;
            progress->result->served_promptly += waited * 1000 <= PROMPT_MS;
        }
        return false;
    }
    return waited < patience;
}

static void hear_newcomers(struct progress *progress, double patience)
{
    for (unsigned i = progress->count; i-- > REGULARS;) {
        if (advance_newcomer(progress, i, patience))
            continue;
        close(progress->sockets[i].fd);
        progress->count--;
        progress->sockets[i] = progress->sockets[progress->count];
        progress->newcomers[i] = progress->newcomers[progress->count];
    }
}

static void *run_visit(void *context)
{
    struct visitors *visitors = context;
    const struct visit *visit = &visitors->visit;
    struct visit_result *result = &visitors->result;
    struct progress progress = {.service = visitors->service, .result = result, .count = REGULARS};
    const unsigned turns = (unsigned)(visit->seconds * ASKS_A_SECOND * REGULARS);
    const double start = clock_seconds();
    unsigned turn = 0;

    for (unsigned i = 0; i < REGULARS; i++) {
        progress.sockets[i] = (struct pollfd){.fd = visitors->regulars[i], .events = POLLIN};
        while (take_answer(visitors->regulars[i]))
            continue; /* too late for the last visit */
    }
    do {
        const double now = result->seconds;

        for (; turn < turns && turn <= now * ASKS_A_SECOND * REGULARS; turn++)
            ask_as_regular(&progress, turn % REGULARS);
        while (progress.dialled < visit->newcomers && progress.count < REGULARS + MOST_WAITING &&
               progress.dialled < (now - visit->newcomers_start) * visit->newcomers_pace)
            dial(&progress, visit->over_udp);
        poll(progress.sockets, progress.count, 1);
        hear_regulars(&progress);
        hear_newcomers(&progress, visit->patience_seconds);
        result->seconds = clock_seconds() - start;
    } while (turn < turns || progress.dialled < visit->newcomers || progress.count > REGULARS ||
             (result->answered < result->asked &&
              result->seconds < visit->seconds + LAST_ANSWER_SECONDS));
    visitors->is_done = true;
    return NULL;
}

void visitors_prepare(void)
{
    run("ip -n peer route add local 100.64.0.0/10 dev lo\n"
        "ip -n peer route add local 192.0.2.128/25 dev lo");
}

void visitors_open(struct visitors *visitors, const struct service *service)
{
    const struct endpoint server = ON_SERVER(SERVER4, service->port);

    visitors->service = service;
    for (unsigned i = 0; i < REGULARS; i++) {
        const struct endpoint local =
            ON_PEER(i % 4 ? text("100.127.%u.1", i) : text("192.0.2.%u", 129 + i), 0);
        const int fd = has_udp(service) ? udp_connect(local, server) : tcp_dial(local, server);
        struct pollfd opening = {.fd = fd, .events = POLLOUT};

        REQUIRE(poll(&opening, 1, patience_ms()) == 1 && opening.revents == POLLOUT,
                "%s cannot connect, with no flood", local.address);
        visitors->regulars[i] = fd;
    }
}

void visitors_close(const struct visitors *visitors)
{
    for (unsigned i = 0; i < REGULARS; i++)
        close(visitors->regulars[i]);
}

void visitors_begin(struct visitors *visitors, struct visit visit)
{
    visitors->visit = visit;
    visitors->result = (struct visit_result){0};
    visitors->is_done = false;
    REQUIRE(pthread_create(&visitors->thread, NULL, run_visit, visitors) == 0,
            "cannot start the visitors");
}

struct visit_result visitors_finish(struct visitors *visitors)
{
    pthread_join(visitors->thread, NULL);
    return visitors->result;
}
