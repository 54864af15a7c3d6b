#include "lab/flood.h"

#include "lab/clock.h"

static void fill_batch(struct flood_lane *lane, struct datagram batch[BATCH_FRAMES])
{
    const struct traffic *traffic = &lane->flood->traffic;
    /* A copy, so that the lanes do not fight over a cache line at every frame. */
    struct sources sources = lane->sources;

    for (size_t i = 0; i < BATCH_FRAMES; i++)
        batch[i] = (struct datagram){
            .ipv6 = traffic->ipv6,
            .source = traffic->twice && i % 2 ? batch[i - 1].source : sources_next(&sources),
            .port = traffic->ephemeral ? EPHEMERAL_PORT : SERVICE_PORT,
            .payload.mark = (uint8_t)lane->flood->phase.mark,
        };
    lane->sources = sources;
}

static void *send_phase(void *argument)
{
    struct flood_lane *lane = argument;
    const struct flood *flood = lane->flood;
    const double interval = flood->traffic.pace ? (double)BATCH_FRAMES / flood->traffic.pace : 0;
    const double end = clock_seconds() + flood->phase.seconds;
    struct datagram batch[BATCH_FRAMES];

    for (uint64_t tried = 0;; tried += BATCH_FRAMES) {
        const double now = clock_seconds();

        if (now >= end && tried * flood->lane_count >= flood->phase.frames)
            return NULL;
        fill_batch(lane, batch);
        lane->sent += frame_send(lane->fd, batch, BATCH_FRAMES);
        napi_drain(lane->receiver);
        /* Spins: a CPU that sleeps wakes with cold caches. */
        while (clock_seconds() < now + interval)
            ;
    }
}

void flood_prepare(struct flood *flood, const struct traffic *traffic, const struct lab *lab,
                   const struct napi *napi)
{
    *flood = (struct flood){.traffic = *traffic, .lane_count = traffic->two_cpus ? LANES : 1};
    for (unsigned i = 0; i < flood->lane_count; i++)
        flood->lanes[i] = (struct flood_lane){
            .flood = flood,
            .receiver = &napi->threads[i],
            .fd = lab->sender_fds[i],
            .sources = sources_start(traffic->pool, traffic->sources, i),
        };
}

enum result flood_start(struct flood *flood, struct phase phase)
{
    flood->phase = phase;
    for (; flood->running < flood->lane_count; flood->running++) {
        struct flood_lane *lane = &flood->lanes[flood->running];

        lane->sent = 0;
        TRY(napi_start_sender(lane->receiver, send_phase, lane, &lane->sender));
    }
    return RESULT_OK;
}

uint64_t flood_finish(struct flood *flood)
{
    uint64_t sent = 0;

    while (flood->running) {
        const struct flood_lane *lane = &flood->lanes[--flood->running];

        pthread_join(lane->sender, NULL);
        sent += lane->sent;
    }
    return sent;
}
