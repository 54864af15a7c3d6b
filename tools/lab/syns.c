/*
 * Floods port 80 of server 1 with forged SYNs from the hub, while real clients connect, each from a
 * new address. Prints a line a second: SYNs sent, packets that reached the server's TCP, clients
 * that finished, those of them that connected, and the longest that one waited, in milliseconds.
 */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lab/clock.h"
#include "lab/command.h"
#include "lab/fail.h"
#include "lab/flooder.h"
#include "lab/machine.h"
#include "lab/sockets.h"

enum {
    SERVER = 1,
    PORT = 80,
    PACE = 200000,
    CLIENTS_A_SECOND = 20,
    PATIENCE_SECONDS = 3,
    MOST_SECONDS = 10,
    /* 198.18.0.0/15, where nobody answers. */
    FORGED_BLOCK = 198 << 8 | 18,
    FORGED_SOURCES = 1 << 17,
    /* In the row of figures after "Tcp:" in /proc/net/snmp. */
    IN_SEGMENTS_COLUMN = 10,
};

struct row {
    unsigned clients;
    unsigned connected;
    double longest_wait;
};

struct scene {
    struct endpoint server;
    int snmp;
    unsigned seconds;
    unsigned second;
    double start;
    uint32_t serial;
    int client; /* the one that is connecting, or -1 */
    unsigned dialled;
    double dialled_at;
    uint64_t reported_sent;
    uint64_t reported_segments;
    struct row row;
};

static uint64_t segments_in(const struct scene *scene)
{
    char content[BUFSIZ] = {0};

    MUST(pread(scene->snmp, content, sizeof(content) - 1, 0) > 0);

    const char *names = strstr(content, "\nTcp:");
    const char *figure = names ? strstr(names + 1, "\nTcp:") : NULL;

    for (unsigned column = 0; figure && column < IN_SEGMENTS_COLUMN; column++)
        figure = strchr(figure + 1, ' ');
    REQUIRE(figure, "/proc/net/snmp has no TCP counters");
    return strtoull(figure, NULL, 10);
}

static struct frame next_frame(void *context)
{
    struct scene *scene = context;
    const uint32_t serial = ++scene->serial;
    const uint64_t source = ((uint64_t)FORGED_BLOCK << 16) + serial % FORGED_SOURCES;
    const struct prefix from = {{source << 32, 0}, XL_IPV4, 32};

    /* A SYN that repeats would pass for a retransmission. */
    return SYN(from, PORT, .sequence = serial);
}

static void tend_client(struct scene *scene, double now)
{
    struct pollfd client = {.fd = scene->client, .events = POLLOUT};

    if (scene->client < 0) {
        if (scene->dialled >= now * CLIENTS_A_SECOND)
            return;
        scene->dialled_at = now;
        scene->client =
            tcp_dial(ON_SERVER(text("203.0.113.%u", ++scene->dialled), 0), scene->server);
    } else if (poll(&client, 1, 0) || now > scene->dialled_at + PATIENCE_SECONDS) {
        scene->row.clients++;
        scene->row.connected += client.revents == POLLOUT;
        scene->row.longest_wait = MAX(scene->row.longest_wait, now - scene->dialled_at);
        close(scene->client);
        scene->client = -1;
    }
}

static void report(struct scene *scene, uint64_t sent)
{
    const uint64_t segments = segments_in(scene);

    printf("%" PRIu64 " %" PRIu64 " %u %u %.0f\n", sent - scene->reported_sent,
           segments - scene->reported_segments, scene->row.clients, scene->row.connected,
           scene->row.longest_wait * 1000);
    fflush(stdout);
    scene->reported_sent = sent;
    scene->reported_segments = segments;
    scene->row = (struct row){0};
    scene->second++;
}

static bool after_batch(void *context, uint64_t built)
{
    struct scene *scene = context;
    const double now = clock_seconds() - scene->start;

    /* No row leaves out a client that is still waiting. */
    if (now >= scene->second + 1 && scene->client < 0)
        report(scene, built);
    else
        tend_client(scene, now);
    return scene->second < scene->seconds;
}

int main(int count, char **arguments)
{
    const struct link_end end = lab_fleet_end(SERVER);
    char *rest = NULL;
    const unsigned long seconds = count == 2 ? strtoul(arguments[1], &rest, 10) : 0;

    if (!seconds || *rest || seconds > MOST_SECONDS)
        errx(RESULT_BAD_INPUT, "usage: SECONDS, up to %d", MOST_SECONDS);

    struct scene scene = {.server = {HOST_FLEET + SERVER, end.ipv4, PORT, NULL},
                          .seconds = (unsigned)seconds,
                          .client = -1};
    const struct sender sender = sender_open(HOST_SERVER, text("h%d", SERVER), end);

    tcp_listen(scene.server);
    lab_enter(scene.server.host);
    MUST((scene.snmp = open("/proc/thread-self/net/snmp", O_RDONLY | O_CLOEXEC)) >= 0);
    lab_enter(HOST_SERVER);
    MUST(pin_to_cpu(0));
    scene.reported_segments = segments_in(&scene);
    scene.start = clock_seconds();
    flooder_run(&(struct flooder){
        .sender = &sender,
        .batch = MOST_BATCH,
        .pace = PACE,
        .next_frame = next_frame,
        .after_batch = after_batch,
        .context = &scene,
    });
    return 0;
}
