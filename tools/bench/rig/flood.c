#include "rig/flood.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "lab/clock.h"

enum {
    FIRST_EPHEMERAL_PORT = 32768,
    EPHEMERAL_PORTS = 28232,
    NTP_PORT = 123,
    MONLIST_BYTES = 440,
    ADJACENT_BLOCK = 0x2d210000,
};

static const uint8_t tcp_flags[] = {
    [PACKET_SYN] = TH_SYN,
    [PACKET_ACK] = TH_ACK,
    [PACKET_RST] = TH_RST,
    [PACKET_SYN_ACK] = TH_SYN | TH_ACK,
};

static struct prefix next_source(struct flood_lane *lane)
{
    const struct traffic *traffic = &lane->flood->traffic;

    if (traffic->adjacent) {
        /* An odd factor visits all 65,536, in no order that a prefetcher follows. */
        const uint16_t nth = (uint16_t)(lane->serial * 40503U);
        const uint32_t network = nth >> 8, host = nth & 255;

        lane->source = ADJACENT_BLOCK + (network << (traffic->family == XL_IPV4 ? 8 : 16) | host);
    } else if (!traffic->twice || lane->serial % 2 == 0) {
        lane->source = sources_next(&lane->sources);
    }
    return source_address(traffic->family, lane->source);
}

static struct frame next_frame(void *context)
{
    struct flood_lane *lane = context;
    const struct flood *flood = lane->flood;
    const bool is_ipv4 = flood->traffic.family == XL_IPV4;
    struct frame frame = UDP(next_source(lane), flood->traffic.port);
    const uint32_t noise =
        scatter(lane->serial / (flood->traffic.twice ? 2 : 1) * LANES + lane->index);

    lane->serial++;
    frame.hop_limit = flood->phase.mark;
    frame.source_port =
        FIRST_EPHEMERAL_PORT + (flood->traffic.one_flow ? 0 : (noise >> 16) % EPHEMERAL_PORTS);
    switch (flood->traffic.packet) {
    case PACKET_UDP:
        frame.payload = flood->traffic.payload.iov_base;
        frame.payload_size = (uint16_t)flood->traffic.payload.iov_len;
        break;
    case PACKET_UDP_ANY_PORT:
        frame.port = 1 + noise % UINT16_MAX;
        break;
    case PACKET_SYN:
    case PACKET_ACK:
    case PACKET_RST:
    case PACKET_SYN_ACK:
        frame.protocol = IPPROTO_TCP;
        frame.tcp_flags = tcp_flags[flood->traffic.packet];
        frame.sequence = scatter(noise);
        frame.acknowledgment = frame.tcp_flags & TH_ACK ? noise : 0;
        break;
    case PACKET_PING:
        frame.protocol = IPPROTO_ICMP;
        frame.icmp_type = is_ipv4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST;
        break;
    case PACKET_NTP_ANSWER:
        frame.source_port = NTP_PORT;
        frame.payload_size = MONLIST_BYTES;
        break;
    case PACKET_ICMP_ERROR:
        frame.protocol = IPPROTO_ICMP;
        frame.icmp_type = is_ipv4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH;
        frame.icmp_code = is_ipv4 ? ICMP_PORT_UNREACH : ICMP6_DST_UNREACH_NOPORT;
        frame.payload = flood->quoted.bytes;
        frame.payload_size = (uint16_t)flood->quoted.size;
        break;
    }
    return frame;
}

static bool after_batch(void *context, uint64_t built)
{
    const struct flood_lane *lane = context;
    const struct flood *flood = lane->flood;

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
    return NULL;
}

void flood_prepare(struct flood *flood, const struct traffic *traffic)
{
    const bool is_ipv4 = traffic->family == XL_IPV4;
    const struct frame never_sent =
        UDP(ip(is_ipv4 ? SERVER4 : SERVER6), 53, .to = is_ipv4 ? CLIENT4 : CLIENT6);

    napi_find();
    napi_find_peers();
    *flood = (struct flood){.traffic = *traffic, .lane_count = traffic->two_cpus ? LANES : 1};
    frame_build(&never_sent, false, &flood->quoted);
    for (unsigned i = 0; i < flood->lane_count; i++)
        flood->lanes[i] = (struct flood_lane){
            .flood = flood,
            .index = i,
            .sources = sources_start(traffic->pool, traffic->sources, i),
        };
}

void flood_begin(struct flood *flood, struct phase phase)
{
    flood->phase = phase;
    flood->end = clock_seconds() + phase.seconds;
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
