#include "rig/flood.h"

#include "lab/clock.h"

enum {
    ADJACENT_BLOCK = 0x2d210000,
    CARPET_DESTINATIONS = 256,
};

/* So many frames in a row have the same source and the same noise. */
static uint32_t frames_alike(const struct traffic *traffic)
{
    return traffic->packet == PACKET_DNS_FRAGMENT ? ANSWER_FRAGMENTS : traffic->twice ? 2 : 1;
}

static struct prefix next_source(struct flood_lane *lane)
{
    const struct traffic *traffic = &lane->flood->traffic;

    if (traffic->adjacent) {
        /* An odd factor visits all 65,536, in no order that a prefetcher follows. */
        const uint16_t nth = (uint16_t)(lane->serial * 40503U);
        const uint32_t network = nth >> 8, host = nth & 255;

        lane->source = ADJACENT_BLOCK + ((lane->flood->renewals << 8 | network)
                                             << (traffic->family == XL_IPV4 ? 8 : 16) |
                                         host);
    } else if (lane->serial % frames_alike(traffic) == 0) {
        lane->source = sources_next(&lane->sources);
    }
    return source_address(traffic->family, lane->source);
}

/* In the server's /24, or in the /64s after its own. */
static struct prefix carpet_destination(const struct flood_lane *lane, uint32_t noise)
{
    const struct sender *sender = relay_sender(lane->index);
    const bool is_ipv4 = lane->flood->traffic.family == XL_IPV4;
    struct prefix to = is_ipv4 ? sender->to_ipv4 : sender->to_ipv6;

    to.address.high ^= (uint64_t)(scatter(noise) % CARPET_DESTINATIONS) << (is_ipv4 ? 32 : 0);
    return to;
}

static struct frame next_frame(void *context)
{
    struct flood_lane *lane = context;
    const struct traffic *traffic = &lane->flood->traffic;
    const uint32_t alike = frames_alike(traffic);
    const struct packet_order order = {
        .packet = traffic->packet,
        .noise = scatter(lane->serial / alike * LANES + lane->index),
        .nth = traffic->packet == PACKET_SEGMENT ? lane->serial / traffic->sources
                                                 : lane->serial % alike,
        .payload = traffic->payload,
    };
    struct frame frame = UDP(next_source(lane), traffic->port);

    lane->serial++;
    frame.hop_limit = lane->flood->phase.mark;
    frame.to_address = traffic->is_carpet ? carpet_destination(lane, order.noise) : traffic->to;
    /* A flow keeps to one CPU. */
    frame.source_port = FIRST_EPHEMERAL_PORT +
                        (traffic->one_flow ? lane->index : (order.noise >> 16) % EPHEMERAL_PORTS);
    packet_shape(&frame, order, &lane->quoted);
    return frame;
}

/* Sending takes longer than receiving, so lanes that ran free would seldom meet at a budget. */
static void await_other_lanes(struct flood_lane *lane, uint64_t built)
{
    lane->built = built;
    for (unsigned i = 0; i < lane->flood->lane_count; i++)
        while (lane->flood->lanes[i].built < built)
            continue;
}

static bool after_batch(void *context, uint64_t built)
{
    struct flood_lane *lane = context;
    const struct flood *flood = lane->flood;

    if (flood->in_step)
        await_other_lanes(lane, built);
    napi_drain(lane->index);
    return clock_seconds() < flood->end || built * flood->lane_count < flood->phase.frames;
}

static void *send_phase(void *context)
{
    struct flood_lane *lane = context;

    lane->sent = flooder_run(&(struct flooder){
        .sender = relay_sender(lane->index),
        .batch = MOST_BATCH,
        .pace = lane->flood->traffic.pace,
        .spins = true,
        .next_frame = next_frame,
        .after_batch = after_batch,
        .context = lane,
    });
    lane->built = UINT64_MAX;
    return NULL;
}

static void start_sources(struct flood *flood)
{
    const struct traffic *traffic = &flood->traffic;

    for (unsigned i = 0; i < LANES; i++) {
        struct sources *sources = &flood->lanes[i].sources;

        *sources = sources_start(traffic->pool, traffic->sources, i);
        sources_skip_cycles(sources, flood->renewals * LANES + (traffic->lanes_apart ? i : 0));
    }
}

void flood_prepare(struct flood *flood, const struct traffic *traffic)
{
    napi_find();
    napi_find_peers();
    *flood = (struct flood){.traffic = *traffic, .lane_count = traffic->two_cpus ? LANES : 1};
    for (unsigned i = 0; i < LANES; i++)
        flood->lanes[i] = (struct flood_lane){.flood = flood, .index = i};
    start_sources(flood);
}

void flood_renew_sources(struct flood *flood)
{
    flood->renewals++;
    start_sources(flood);
}

void flood_begin(struct flood *flood, struct phase phase)
{
    flood->phase = phase;
    flood->end = clock_seconds() + phase.seconds;
    for (unsigned i = 0; i < flood->lane_count; i++)
        flood->lanes[i].built = 0;
    for (unsigned i = 0; i < flood->lane_count; i++)
        flood->lanes[i].sender = napi_start_sender(i, send_phase, &flood->lanes[i]);
}

uint64_t flood_finish(struct flood *flood)
{
    uint64_t sent = 0;

    for (unsigned i = 0; i < flood->lane_count; i++) {
        pthread_join(flood->lanes[i].sender, NULL);
        sent += flood->lanes[i].sent;
    }
    return sent;
}
