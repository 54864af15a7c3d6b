/* Later fragments show no ports. What their first fragment turned out to be is kept for them. */
#pragma once

#include "packet.h"

/* A first fragment is remembered for 2 to 4 s, or until another takes its place. */
#define FRAGMENT_EPOCH_SHIFT 11
#define DATAGRAM_MASK        3ULL

enum datagram {
    DATAGRAM_UNKNOWN,
    DATAGRAM_CLAIMED, /* a rule admitted it, so `otherwise` is not for its fragments */
    DATAGRAM_REPLY,
};

XL_INLINE __u64 datagram_hash(const struct packet *packet)
{
    const struct xl_key key = {
        .address = {packet->source.high,
                    packet->source.low ^ packet->destination.high ^ packet->destination.low},
        .owner = packet->fragment_id,
    };

    return xl_hash(&setup.geometry.seed, &key);
}

XL_INLINE __u64 datagram_mark(__u64 hash, __u64 epoch)
{
    return (hash & ~DATAGRAM_MASK) + epoch * (DATAGRAM_MASK + 1);
}

SUBPROGRAM int remember_datagram(const struct packet *packet, enum datagram datagram)
{
    if (!packet)
        return 0;

    const __u64 hash = datagram_hash(packet);
    __u64 *memory = element(&xdplimit_frags, (hash >> 32) % XL_FRAGMENTS);

    if (memory)
        WRITE_ONCE(*memory, datagram_mark(hash, packet->now_ms >> FRAGMENT_EPOCH_SHIFT) | datagram);
    return 0;
}

SUBPROGRAM enum datagram recall_datagram(const struct packet *packet)
{
    if (!packet)
        return DATAGRAM_UNKNOWN;

    const __u64 hash = datagram_hash(packet);
    const __u64 epoch = packet->now_ms >> FRAGMENT_EPOCH_SHIFT;
    const __u64 *memory = element(&xdplimit_frags, (hash >> 32) % XL_FRAGMENTS);
    const __u64 remembered = memory ? READ_ONCE(*memory) : 0;
    const __u64 mark = remembered & ~DATAGRAM_MASK;

    if (mark == datagram_mark(hash, epoch) || mark == datagram_mark(hash, epoch - 1))
        return remembered & DATAGRAM_MASK;
    return DATAGRAM_UNKNOWN;
}
