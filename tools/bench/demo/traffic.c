/*
 * The demo's flooder, polite client and server. Each second it prints how many packets the flooder
 * sent and how many of them the server's socket received, then the same for the polite client.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/socket.h>

#include "lab/clock.h"
#include "lab/frame.h"
#include "util/memory.h"

#define FLOODER 0xc6336442U /* 198.51.100.66 */

enum {
    FLOOD_RATE = 200000,
    POLITE_RATE = 50,
    MAX_SECONDS = 60,
    QUIET_MS = 20
};

struct sockets {
    int flooder;
    int polite;
    int server;
};

struct tally {
    unsigned sent;
    unsigned received;
};

static enum result open_sockets(struct sockets *sockets, const char *namespace,
                                const char *interface)
{
    struct sockaddr_in server = {.sin_family = AF_INET, .sin_port = htons(SERVICE_PORT)};
    AUTO_CLOSE const int namespace_fd = open(namespace, O_RDONLY | O_CLOEXEC);

    TRY(frame_open_service(&sockets->server));
    if (namespace_fd < 0 || setns(namespace_fd, CLONE_NEWNET))
        return FAIL("cannot enter %s: %m", namespace);
    inet_pton(AF_INET, SERVER_IPV4, &server.sin_addr);
    sockets->polite = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (sockets->polite < 0 ||
        connect(sockets->polite, (const struct sockaddr *)&server, sizeof(server)))
        return FAIL("cannot reach the server: %m");
    return frame_open_sender(interface, &sockets->flooder);
}

/* On one CPU, a yield lets the kernel empty the veth's ring before the next batch. */
static enum result stay_on_this_cpu(void)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(sched_getcpu(), &set);
    return sched_setaffinity(0, sizeof(set), &set) ? FAIL("cannot keep to one CPU: %m") : RESULT_OK;
}

static void receive(int server, struct tally *flood, struct tally *polite)
{
    struct payload payload;

    while (frame_receive(server, &payload))
        (payload.mark == MARK_CLIENT ? polite : flood)->received++;
}

static void run_second(const struct sockets *sockets, double start)
{
    const struct payload request = {.mark = MARK_CLIENT};
    struct datagram batch[BATCH_FRAMES];
    struct tally flood = {0};
    struct tally polite = {0};
    double elapsed;

    for (size_t i = 0; i < BATCH_FRAMES; i++)
        batch[i] = (struct datagram){.source = FLOODER, .port = SERVICE_PORT};
    /* Each second ends quietly, so that its packets are counted in it. */
    while ((elapsed = clock_seconds() - start) < 1) {
        const double progress = elapsed / (1 - QUIET_MS / 1000.0);

        if (progress < 1 && polite.sent <= progress * POLITE_RATE)
            polite.sent += send(sockets->polite, &request, sizeof(request), 0) > 0;
        if (progress < 1 && flood.sent <= progress * FLOOD_RATE)
            flood.sent += (unsigned)frame_send(sockets->flooder, batch, BATCH_FRAMES);
        else
            clock_nap_ms(1);
        sched_yield();
        receive(sockets->server, &flood, &polite);
    }
    printf("%u %u %u %u\n", flood.sent, flood.received, polite.sent, polite.received);
    fflush(stdout);
}

static enum result run(int argc, char **argv)
{
    const long seconds = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
    struct sockets sockets;

    if (seconds < 1 || seconds > MAX_SECONDS)
        return BAD_INPUT("usage: traffic CLIENT_NAMESPACE_FILE CLIENT_INTERFACE SECONDS");
    TRY(open_sockets(&sockets, argv[1], argv[2]));
    TRY(stay_on_this_cpu());

    const double start = clock_seconds();
    for (long second = 0; second < seconds; second++)
        run_second(&sockets, start + (double)second);
    return RESULT_OK;
}

int main(int argc, char **argv)
{
    const enum result result = run(argc, argv);

    if (result != RESULT_OK)
        fprintf(stderr, "traffic: %s\n", error_message());
    return (int)result;
}
