#include "flood.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <stdatomic.h>

#include "assertions.h"
#include "lab/flooder.h"
#include "machine.h"
#include "traffic.h"
#include "util/memory.h"

#define BATCH   32
#define PAYLOAD 32

/* Rounds sent flat out, for the race at the start; later ones leave commands some CPU time. */
#define SPRINT_ROUNDS 256

struct lane {
    pthread_t thread;
    enum link link;
    struct sender sender;
    struct frame frame;
    int receiver;
    atomic_uint rounds;
    struct flood_totals totals;
};

static struct lane lanes[LINK_COUNT];
static atomic_uint lanes_ready;
static atomic_bool stopping;

static void count_arrivals(struct lane *lane)
{
    struct sockaddr_in from = {0};
    socklen_t size = sizeof(from);

    while (recvfrom(lane->receiver, NULL, 0, 0, (struct sockaddr *)&from, &size) >= 0) {
        if (from.sin_addr.s_addr == inet_addr(FLOODER))
            lane->totals.flooder_delivered++;
        else
            lane->totals.bystander_delivered++;
    }
}

static struct frame next_frame(void *context)
{
    return ((const struct lane *)context)->frame;
}

static bool end_round(void *context, uint64_t built __attribute__((unused)))
{
    struct lane *lane = context;

    MUST(sender_send(&lane->sender, UDP(ip(BYSTANDER), SERVICE_PORT, .payload_size = PAYLOAD)));
    lab_settle(lane->link);
    count_arrivals(lane);
    if (++lane->rounds > SPRINT_ROUNDS)
        usleep(scaled(300, 10000));
    REQUIRE(lane->rounds < BYSTANDER_MOST / LINK_COUNT, "the flood has gone on for too long");
    return !stopping;
}

static void *drive(void *argument)
{
    struct lane *lane = argument;

    MUST(pin_to_cpu(lane->link));
    /* Spins, so that both threads are on their CPUs when the first packets leave. */
    for (lanes_ready++; lanes_ready < LINK_COUNT;)
        ;
    lane->totals.flooder_sent = flooder_run(&(struct flooder){
        .sender = &lane->sender,
        .batch = BATCH,
        .next_frame = next_frame,
        .after_batch = end_round,
        .context = lane,
    });
    return NULL;
}

void flood_start(void)
{
    static const char *const wires[LINK_COUNT] = {"wire", "wire2"};

    require_feature(pin_to_cpu(1), "a second CPU");
    lanes_ready = 0;
    stopping = false;
    for (enum link link = 0; link < LINK_COUNT; link++) {
        const struct link_end target = lab_server_end(link);

        lanes[link] = (struct lane){
            .link = link,
            .receiver = udp_open(ON_SERVER(target.ipv4, SERVICE_PORT)),
            .sender = sender_open(HOST_PEER, wires[link], target),
            .frame = UDP(ip(FLOODER), SERVICE_PORT, .payload_size = PAYLOAD),
        };
    }
    for (enum link link = 0; link < LINK_COUNT; link++)
        cr_assert(pthread_create(&lanes[link].thread, NULL, drive, &lanes[link]) == 0);
}

void flood_await(unsigned packets)
{
    const unsigned starts[LINK_COUNT] = {lanes[LINK_FIRST].rounds, lanes[LINK_SECOND].rounds};

    for (enum link link = 0; link < LINK_COUNT; link++) {
        while (lanes[link].rounds <= starts[link] + packets / BATCH)
            usleep(1000);
    }
}

struct flood_totals flood_stop(void)
{
    struct flood_totals sum = {0};

    stopping = true;
    for (struct lane *lane = lanes; lane < lanes + LINK_COUNT; lane++) {
        cr_assert(pthread_join(lane->thread, NULL) == 0);
        sum.flooder_sent += lane->totals.flooder_sent;
        sum.flooder_delivered += lane->totals.flooder_delivered;
        sum.bystander_sent += lane->rounds;
        sum.bystander_delivered += lane->totals.bystander_delivered;
        close(lane->sender.fd);
        close(lane->receiver);
    }
    return sum;
}
