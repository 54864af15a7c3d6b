#include "traffic/flows.h"

#include <string.h>

#include "util/memory.h"
#include "xdplimit/flow.h"
#include "xdplimit/headers.h"

/* What the programs' parser needs, where no verifier runs. */
struct hook_context {
    const uint8_t *data;
    const uint8_t *data_end;
    uint32_t length;
};

struct packet {
    struct headers ip;
    uint8_t ppp_protocol_size;
};

#define SUBPROGRAM static
#define NOT_NULL(pointers)
#define READ_ONCE(place)      (place)
#define bounded(index, count) (index)
#define likely(condition)     (condition)
#define unlikely(condition)   (condition)

#include "xdplimit/parse.h"

XL_INLINE __u32 frame_length(struct hook_context *context)
{
    return context->length;
}

XL_INLINE bool has_ethernet(void)
{
    return true;
}

XL_INLINE __u32 outer_length(const struct hook_context *context __attribute__((unused)))
{
    return 0;
}

enum {
    PLACES = 1 << 20,
    OPENING_PLACES = 1 << 16,
    FIRST_EPHEMERAL_PORT = 32768, /* Linux's default */
};

/* The tables hold hashes, and are apart so that a flood in one evicts nothing from the others. */
struct flows {
    struct xl_seed seed;
    uint64_t opened[PLACES];    /* by the capturing host */
    uint64_t inbound[PLACES];   /* UDP that the peer began */
    uint64_t connected[PLACES]; /* TCP that the other end takes part in, or whose SYN has passed */
    uint64_t opening[OPENING_PLACES]; /* the latter, until they send more */
};

struct flows *flows_new(struct xl_seed seed)
{
    struct flows *flows = allocate(1, sizeof(*flows));

    flows->seed = seed;
    return flows;
}

static struct headers parse_frame(const struct frame *frame)
{
    struct hook_context context = {frame->bytes, frame->bytes + frame->size, frame->wire_size};
    struct packet packet = {0};
    const __be16 type = parse_link(&context, &packet);
    const uint16_t start = packet.ip.network_offset;
    _Alignas(uint32_t) uint8_t bytes[FRAME_MOST_BYTES]; /* unlike BPF, C wants it aligned */

    if (!is_ip(type))
        return packet.ip;
    memcpy(bytes, frame->bytes + start, frame->size - start);
    context = (struct hook_context){bytes, bytes + frame->size - start, frame->wire_size - start};
    parse_ip(&context, &packet.ip, 0, type);
    packet.ip.transport_offset += start;
    return packet.ip;
}

/* To the parser, a transport header that is cut anywhere hides its ports. */
static struct headers complete_headers(struct frame *frame)
{
    const struct headers ip = parse_frame(frame);
    const bool is_tcp = ip.protocol == IPPROTO_TCP;
    const uint32_t matched_end =
        ip.transport_offset +
        (is_tcp ? offsetof(struct transport, window) : offsetof(struct transport, sequence));
    const uint32_t end = ip.transport_offset + (is_tcp ? TCP_HEADER_SIZE : UDP_HEADER_SIZE);

    if (!(ip.traits & IS_CUT) || frame->size < matched_end || frame->size >= end ||
        end > xl_min(frame->wire_size, FRAME_MOST_BYTES))
        return ip;
    memset(frame->bytes + frame->size, 0, end - frame->size);
    frame->size = end;
    return parse_frame(frame);
}

static bool has_protocol(const struct headers *ip, uint8_t protocol)
{
    return ip->protocol == protocol && (ip->traits & HAS_PORTS);
}

static bool holds_connection(const struct headers *ip)
{
    return has_protocol(ip, IPPROTO_TCP) && !(ip->tcp_flags & (TCP_SYN | TCP_RST));
}

/* Returns the flow of the packets that come back. Those belong to any connection that it holds. */
static uint64_t note_sender(struct flows *flows, const struct headers *ip)
{
    const uint64_t flow = xl_flow_hash(&flows->seed, &ip->destination, &ip->source, ip->port,
                                       ip->source_port, ip->protocol);

    if (holds_connection(ip))
        flows->connected[flow % PLACES] = flow;
    return flow;
}

void flows_note_outgoing(struct flows *flows, struct frame *frame)
{
    const struct headers ip = complete_headers(frame);
    const uint64_t flow = note_sender(flows, &ip);

    /* A capture may begin with a service's answer, so UDP must look like a client's as well. */
    const bool is_query = has_protocol(&ip, IPPROTO_UDP) &&
                          ip.source_port >= FIRST_EPHEMERAL_PORT &&
                          ip.port < FIRST_EPHEMERAL_PORT && flows->inbound[flow % PLACES] != flow;

    if ((ip.traits & OPENS_CONNECTION) || is_query)
        flows->opened[flow % PLACES] = flow;
}

/* For TCP that opens nothing, and UDP. */
static uint8_t follow(struct flows *flows, const struct headers *ip, uint64_t flow)
{
    uint64_t *opening = &flows->opening[flow % OPENING_PLACES];
    uint8_t marks = flows->connected[flow % PLACES] == flow ? XL_SAMPLE_CONNECTED : 0;

    if (marks && *opening == flow && holds_connection(ip)) {
        marks |= XL_SAMPLE_ESTABLISHES;
        *opening = 0;
    }
    if (flows->opened[flow % PLACES] == flow)
        return marks | XL_SAMPLE_REPLY;
    /* An Ethernet capture does not say which way a frame went. */
    note_sender(flows, ip);
    if (ip->protocol == IPPROTO_UDP && ip->port >= FIRST_EPHEMERAL_PORT)
        flows->inbound[flow % PLACES] = flow;
    return marks;
}

struct arrival flows_note_incoming(struct flows *flows, struct frame *frame)
{
    const struct headers ip = complete_headers(frame);
    struct arrival arrival = {
        .flow = xl_flow_hash(&flows->seed, &ip.source, &ip.destination, ip.source_port, ip.port,
                             ip.protocol),
        .is_cut = (ip.traits & IS_CUT) || frame->size == ETH_HLEN,
        .is_tcp = has_protocol(&ip, IPPROTO_TCP),
        .is_syn = ip.traits & OPENS_CONNECTION,
    };

    /* Samples are too sparse to follow flows by, but say what the program knew. */
    if (frame->remark.weight)
        arrival.marks = frame->remark.marks;
    else if ((ip.traits & (HAS_PORTS | MAY_BE_REPLY)) == (HAS_PORTS | MAY_BE_REPLY))
        arrival.marks = follow(flows, &ip, arrival.flow);
    return arrival;
}

void flows_note_passed(struct flows *flows, struct arrival arrival)
{
    if (arrival.is_syn)
        flows->connected[arrival.flow % PLACES] = flows->opening[arrival.flow % OPENING_PLACES] =
            arrival.flow;
}
