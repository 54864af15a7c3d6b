/*
 * Sends datagrams at an even pace to the servers of tools/bench/cluster/fleet.sh in turn, from
 * sources in turn. Prints a line a second: how many it sent, then how many each server's socket
 * got.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lab/clock.h"

enum {
    MOST_SERVERS = 16,
    MOST_SOURCES = 65536,
    MOST_RATE = 1000000,
    MOST_SECONDS = 60,
    BATCH = 64, /* well within a veth's ring and a socket's buffer */
    LAST_WAIT_MS = 20,
};

struct traffic {
    uint32_t servers;
    uint16_t port;
    uint32_t first_source;
    uint32_t sources;
    int sender;
    int receivers[MOST_SERVERS];
    uint64_t arrived[MOST_SERVERS];
};

static uint32_t number(const char *text, uint32_t most)
{
    char *end;
    const unsigned long value = strtoul(text, &end, 10);

    if (*end || !value || value > most)
        errx(2, "'%s' is not a number from 1 to %u", text, most);
    return (uint32_t)value;
}

/* 10.0.N.2, with N from 1. */
static struct sockaddr_in address_of(const struct traffic *traffic, uint32_t server)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET,
        .sin_port = htons(traffic->port),
        .sin_addr = {htonl(10U << 24 | (server + 1) << 8 | 2)},
    };
}

static int open_receiver(const struct traffic *traffic, uint32_t server)
{
    const struct sockaddr_in address = address_of(traffic, server);
    char path[64];

    snprintf(path, sizeof(path), "/run/netns/server%u", server + 1);

    const int namespace = open(path, O_RDONLY | O_CLOEXEC);

    if (namespace < 0 || setns(namespace, CLONE_NEWNET))
        err(1, "%s", path);
    close(namespace);

    const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);

    if (bind(fd, (const struct sockaddr *)&address, sizeof(address)))
        err(1, "listening in %s", path);
    return fd;
}

static void send_one(const struct traffic *traffic, uint64_t serial)
{
    struct sockaddr_in to = address_of(traffic, serial % traffic->servers);
    const struct in_pktinfo from = {
        .ipi_spec_dst = {htonl(traffic->first_source + serial % traffic->sources)}};
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(from))];
    } control = {.header = {CMSG_LEN(sizeof(from)), IPPROTO_IP, IP_PKTINFO}};
    const struct msghdr message = {.msg_name = &to,
                                   .msg_namelen = sizeof(to),
                                   .msg_control = &control,
                                   .msg_controllen = sizeof(control)};

    memcpy(CMSG_DATA(&control.header), &from, sizeof(from));
    if (sendmsg(traffic->sender, &message, 0) < 0)
        err(1, "sending");
}

static void drain(struct traffic *traffic)
{
    for (uint32_t server = 0; server < traffic->servers; server++)
        while (recv(traffic->receivers[server], NULL, 0, 0) >= 0)
            traffic->arrived[server]++;
}

static void report(struct traffic *traffic, uint64_t sent)
{
    printf("%lu", sent);
    for (uint32_t server = 0; server < traffic->servers; server++)
        printf(" %lu", traffic->arrived[server]);
    putchar('\n');
    fflush(stdout);
    memset(traffic->arrived, 0, sizeof(traffic->arrived));
}

static void run(struct traffic *traffic, uint32_t rate, uint32_t seconds)
{
    const double start = clock_seconds();
    uint64_t sent = 0;

    for (uint32_t second = 1; second <= seconds; second++) {
        const uint64_t before = sent;

        for (double elapsed; (elapsed = clock_seconds() - start) < second; drain(traffic)) {
            const uint64_t due = (uint64_t)(elapsed * rate) + 1;

            if (sent >= due)
                clock_nap_ms(1);
            for (int batch = 0; batch < BATCH && sent < due; batch++)
                send_one(traffic, sent++);
        }
        if (second == seconds) {
            clock_nap_ms(LAST_WAIT_MS);
            drain(traffic);
        }
        report(traffic, sent - before);
    }
}

int main(int count, char **arguments)
{
    struct in_addr source;

    if (count != 7 || inet_pton(AF_INET, arguments[3], &source) != 1)
        errx(2, "usage: SERVERS PORT FIRST_SOURCE SOURCES PACKETS_A_SECOND SECONDS");

    struct traffic traffic = {
        .servers = number(arguments[1], MOST_SERVERS),
        .port = (uint16_t)number(arguments[2], UINT16_MAX),
        .first_source = ntohl(source.s_addr),
        .sources = number(arguments[4], MOST_SOURCES),
        .sender = socket(AF_INET, SOCK_DGRAM, 0),
    };

    for (uint32_t server = 0; server < traffic.servers; server++)
        traffic.receivers[server] = open_receiver(&traffic, server);
    run(&traffic, number(arguments[5], MOST_RATE), number(arguments[6], MOST_SECONDS));
    return 0;
}
