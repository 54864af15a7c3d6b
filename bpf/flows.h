/* Whose connection is it? Conntrack knows where it runs; elsewhere the sockets tell. */
#pragma once

#include "parse.h"
#include "verdict.h"

/*
 * A lookup costs more than all the rest. So a port outside the ephemeral range gets only this many
 * fruitless ones a second on each CPU, unless one has borne fruit within the last minute.
 */
#define PORT_MISSES     64
#define PORT_WINDOW_MS  1000
#define PORT_TRUSTED_MS 60000
#define PORT_TRUSTED    (~0U)

/* As in 6.1. Later kernels have more fields, and still take this size. */
struct bpf_ct_opts {
    __s32 netns_id;
    __s32 error;
    __u8 l4proto;
    __u8 dir;
    __u8 reserved[2];
};

#define CONNTRACK_DIRECTION_REPLY 1

/* Never read. The loader matches it to the kernel's only if it is a complete type. */
struct nf_conn {
    __u8 opaque;
};

extern struct nf_conn *bpf_xdp_ct_lookup(struct xdp_md *, struct bpf_sock_tuple *, __u32,
                                         struct bpf_ct_opts *, __u32)
__ksym __weak;
extern struct nf_conn *bpf_skb_ct_lookup(struct __sk_buff *, struct bpf_sock_tuple *, __u32,
                                         struct bpf_ct_opts *, __u32)
__ksym __weak;
extern void bpf_ct_release(struct nf_conn *) __ksym __weak;

XL_INLINE void write_ipv6(__be32 word[4], const struct xl_address *address)
{
    word[0] = bpf_htonl(address->high >> 32);
    word[1] = bpf_htonl((__u32)address->high);
    word[2] = bpf_htonl(address->low >> 32);
    word[3] = bpf_htonl((__u32)address->low);
}

/* Returns the size of the tuple. */
XL_INLINE __u32 write_tuple(struct bpf_sock_tuple *tuple, const struct packet *packet,
                            __u16 source_port)
{
    if (packet->family == XL_IPV4) {
        tuple->ipv4.saddr = bpf_htonl(packet->source.high >> 32);
        tuple->ipv4.daddr = bpf_htonl(packet->destination.high >> 32);
        tuple->ipv4.sport = bpf_htons(source_port);
        tuple->ipv4.dport = bpf_htons(packet->port);
        return sizeof(tuple->ipv4);
    }
    write_ipv6(tuple->ipv6.saddr, &packet->source);
    write_ipv6(tuple->ipv6.daddr, &packet->destination);
    tuple->ipv6.sport = bpf_htons(source_port);
    tuple->ipv6.dport = bpf_htons(packet->port);
    return sizeof(tuple->ipv6);
}

XL_INLINE enum flow ask_conntrack(void *context, enum hook hook, const struct packet *packet)
{
    struct bpf_ct_opts options = {.netns_id = BPF_F_CURRENT_NETNS, .l4proto = packet->protocol};
    struct bpf_sock_tuple tuple = {};
    const __u32 size = write_tuple(&tuple, packet, packet->source_port);
    struct nf_conn *connection =
        hook == HOOK_XDP ? bpf_xdp_ct_lookup(context, &tuple, size, &options, sizeof(options))
                         : bpf_skb_ct_lookup(context, &tuple, size, &options, sizeof(options));

    if (!connection)
        return FLOW_NONE;
    bpf_ct_release(connection);
    return READ_ONCE(options.dir) == CONNTRACK_DIRECTION_REPLY ? FLOW_REPLY : FLOW_INBOUND;
}

/* The state of the socket that would get the packet if it came from `source_port`, or 0. */
XL_INLINE __u32 socket_state(void *context, const struct packet *packet, __u16 source_port)
{
    struct bpf_sock_tuple tuple = {};
    const __u32 size = write_tuple(&tuple, packet, source_port);
    __u32 state = 0;

    /* The verifier wants each kind of socket read by instructions of its own. */
    if (packet->protocol == IPPROTO_TCP) {
        struct bpf_sock *socket = bpf_skc_lookup_tcp(context, &tuple, size, BPF_F_CURRENT_NETNS, 0);

        if (socket) {
            state = socket->state;
            asm volatile("%0 += 0" : "+r"(state));
            bpf_sk_release(socket);
        }
    } else {
        struct bpf_sock *socket = bpf_sk_lookup_udp(context, &tuple, size, BPF_F_CURRENT_NETNS, 0);

        if (socket) {
            state = socket->state;
            asm volatile("%0 |= 0" : "+r"(state));
            bpf_sk_release(socket);
        }
    }
    return state;
}

XL_INLINE enum flow ask_sockets(void *context, const struct packet *packet)
{
    const __u32 state = socket_state(context, packet, packet->source_port);

    /* CLOSE is the state of a UDP socket that is not connected. */
    if (!state || state == BPF_TCP_LISTEN || state == BPF_TCP_CLOSE)
        return FLOW_NONE;

    /* An accepted connection looks the same, but has a listener: what port 0 would reach. */
    return socket_state(context, packet, 0) ? FLOW_INBOUND : FLOW_REPLY;
}

XL_INLINE enum flow find_flow(void *context, enum hook hook, const struct packet *packet)
{
    const enum flow tracked = setup.conntrack ? ask_conntrack(context, hook, packet) : FLOW_NONE;

    return tracked != FLOW_NONE ? tracked : ask_sockets(context, packet);
}

FOR_BOTH_HOOKS(enum flow, find_flow, const struct packet *)

XL_INLINE bool may_have_flow(const struct packet *packet)
{
    return setup.sockets && (packet->traits & (HAS_PORTS | OPENS_CONNECTION)) == HAS_PORTS &&
           (packet->protocol == IPPROTO_TCP || packet->protocol == IPPROTO_UDP);
}

XL_INLINE struct xl_port_watch *watch_port(struct xl_cpu *cpu, const struct packet *packet)
{
    const __u32 port = (__u32)packet->protocol << 16 | packet->port;
    struct xl_port_watch *watch = &cpu->ports[port * 0x9e3779b1U >> 24];

    barrier_var(watch);
    if (unlikely(watch->port != port || packet->now_ms >= watch->window_end_ms))
        *watch = (struct xl_port_watch){port, 0, packet->now_ms + PORT_WINDOW_MS};
    return watch;
}

/* Whether likely_flow() makes no lookup for such a packet during this tick. */
XL_INLINE bool skips_lookup(const struct hearing *hearing)
{
    const struct packet *packet = hearing->packet;

    return !may_have_flow(packet) || (packet->port < hearing->policy->first_ephemeral_port &&
                                      watch_port(hearing->cpu, packet)->misses == PORT_MISSES);
}

/* Finds replies; may miss other flows. */
XL_INLINE enum flow likely_flow(const struct hearing *hearing)
{
    const struct packet *packet = hearing->packet;
    struct xl_port_watch *watch = NULL;

    if (!may_have_flow(packet))
        return FLOW_NONE;
    if (likely(packet->port < hearing->policy->first_ephemeral_port)) {
        watch = watch_port(hearing->cpu, packet);
        if (likely(watch->misses == PORT_MISSES))
            return FLOW_NONE;
    }

    const enum flow flow = CALL_FOR_HOOK(find_flow, hearing->context, hearing->hook, packet);

    if (watch && flow == FLOW_REPLY) {
        watch->misses = PORT_TRUSTED;
        watch->window_end_ms = packet->now_ms + PORT_TRUSTED_MS;
    } else if (watch && watch->misses != PORT_TRUSTED) {
        watch->misses++;
    }
    return flow;
}

/* `flow` is what likely_flow() found. TCP is worth a lookup that it may have skipped. */
XL_INLINE bool is_established(void *context, enum hook hook, const struct xl_policy *policy,
                              const struct packet *packet, enum flow flow)
{
    return flow != FLOW_NONE ||
           (packet->protocol == IPPROTO_TCP && packet->port < policy->first_ephemeral_port &&
            may_have_flow(packet) && CALL_FOR_HOOK(find_flow, context, hook, packet) != FLOW_NONE);
}
