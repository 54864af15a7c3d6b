/* What is known of the packet in hand, and the two hooks that it may come from. */
#pragma once

#include "maps.h"

/* Always a constant: code that takes a hook is inlined once for each. */
enum hook {
    HOOK_XDP,
    HOOK_TC,
};

enum trait {
    PORTS_HIDDEN = 1 << 0,
    PROTOCOL_HIDDEN = 1 << 1,
    HAS_PORTS = 1 << 2,
    FIRST_FRAGMENT = 1 << 3,
    LATER_FRAGMENT = 1 << 4,
    OPENS_CONNECTION = 1 << 5, /* a SYN with no ACK */
    HAS_API_KEY = 1 << 6,
};

/* A request is one of these too, with only a source and perhaps a key. */
struct packet {
    struct xl_address source;
    union {
        struct xl_address destination;
        struct xl_address api_key;
    };
    __u64 now_ms;
    __u32 bytes; /* from the IP header on; of a merged packet, as its segments had */
    __u32 segments;
    __u32 fragment_id;
    __u32 network_offset;
    __u32 transport_offset;
    __u16 source_port;
    __u16 port;
    __u8 family; /* enum xl_family */
    __u8 protocol;
    __u8 traits; /* enum trait */
    __u8 hop_limit;
    __u8 icmp_type;
    __u8 transport_length; /* of its header */
    __u8 unused[2];
};

/* For use as an index: the verifier must see the bound. */
XL_INLINE enum xl_family family_of(const struct packet *packet)
{
    return packet->family & 1;
}

XL_INLINE bool is_link_local(const struct packet *packet)
{
    return packet->family == XL_IPV6 && packet->source.high >> 54 == 0xfe80 >> 6;
}

XL_INLINE bool load_bytes(void *context, enum hook hook, __u32 offset, void *to, __u32 size)
{
    return (hook == HOOK_XDP ? bpf_xdp_load_bytes(context, offset, to, size)
                             : bpf_skb_load_bytes(context, offset, to, size)) == 0;
}

XL_INLINE bool store_bytes(void *context, enum hook hook, __u32 offset, void *from, __u32 size)
{
    return (hook == HOOK_XDP
                ? bpf_xdp_store_bytes(context, offset, from, size)
                : bpf_skb_store_bytes(context, offset, from, size, BPF_F_RECOMPUTE_CSUM)) == 0;
}

/* Makes a subprogram for each hook out of `name`, an inline function of (context, hook, argument).
 */
#define FOR_BOTH_HOOKS(result_type, name, argument_type)                                           \
    SUBPROGRAM result_type name##_xdp(struct xdp_md *context, argument_type argument)              \
    {                                                                                              \
        return argument ? name(context, HOOK_XDP, argument) : 0;                                   \
    }                                                                                              \
    SUBPROGRAM result_type name##_tc(struct __sk_buff *context, argument_type argument)            \
    {                                                                                              \
        return argument ? name(context, HOOK_TC, argument) : 0;                                    \
    }

#define CALL_FOR_HOOK(name, context, hook, ...)                                                    \
    ((hook) == HOOK_XDP ? name##_xdp(context, __VA_ARGS__) : name##_tc(context, __VA_ARGS__))
