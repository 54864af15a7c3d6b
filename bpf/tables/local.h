/* Which addresses and stations are this side's, and how it answers: see xdplimit/local.h. */
#pragma once

#include "lib/clock.h"
#include "lib/parse.h"

/* A mark is written again when this many flow times of it are gone. */
#define LOCAL_RENEWAL 16

XL_INLINE __u64 address_mark(const struct xl_address *address, enum xl_local_kind kind)
{
    return xl_local_mark(&setup.geometry.seed, address->high, address->low, kind, setup.netns);
}

XL_INLINE __u64 station_of(const __u16 words[3])
{
    return words[0] | (__u32)words[1] << 16 | (__u64)words[2] << 32;
}

XL_INLINE __u64 station_mark(const struct packet *packet, __u64 station)
{
    return xl_local_mark(&setup.geometry.seed, station, 0, XL_LOCAL_STATION, link_of(packet));
}

XL_INLINE struct xl_flow_bucket *mark_bucket(__u64 mark)
{
    return element(&xdplimit_local, xl_local_bucket_of(mark));
}

XL_INLINE bool is_marked(__u64 mark, __u32 now)
{
    struct xl_flow_bucket *bucket = mark_bucket(mark);

    return bucket && xl_flow_find(bucket, mark, now);
}

SUBPROGRAM int set_mark(__u64 mark, __u32 now)
{
    struct xl_flow_bucket *bucket = mark_bucket(mark);

    if (bucket && !xl_flow_find(bucket, mark, now + XL_LOCAL_LIFETIME - LOCAL_RENEWAL))
        xl_flow_put(bucket, (union xl_flow){.fingerprint = mark, .end = now + XL_LOCAL_LIFETIME});
    return 0;
}

XL_INLINE bool is_own(const struct packet *packet, const struct xl_address *address)
{
    return is_marked(address_mark(address, XL_LOCAL_OWN), flow_time(packet));
}

/* The destination of an Ethernet frame, and then its source; or NULL. */
XL_INLINE const __u16 *stations_of(const struct hook_context *context)
{
    const __u16 *stations = (void *)(long)context->data;

    return setup.framing == XL_FRAMING_ETHERNET &&
                   (void *)(stations + ETH_ALEN) <= (void *)(long)context->data_end
               ? stations
               : NULL;
}

/* For an incoming frame that is not IP, as the ARP with which a guest tells that it has moved. */
SUBPROGRAM int forget_station(struct hook_context *context, const struct packet *packet)
{
    const __u16 *stations = stations_of(context);

    if (!packet || !stations)
        return 0;

    const __u64 mark = station_mark(packet, station_of(stations + 3));
    struct xl_flow_bucket *bucket = mark_bucket(mark);
    union xl_flow *place = bucket ? xl_flow_place(bucket, mark) : NULL;

    if (place)
        WRITE_ONCE(place->word, 0);
    return 0;
}

XL_INLINE __u64 path_key(const struct packet *packet, __u64 sender)
{
    return hash_of(packet->ip.destination.high, packet->ip.destination.low ^ sender,
                   link_of(packet));
}

XL_INLINE struct xl_return_path *path_place(__u64 key)
{
    return element(&xdplimit_paths, xl_scale(key, XL_RETURN_PATHS));
}

/* For a packet that completes a handshake, so that no forger can turn replies on a neighbour. */
SUBPROGRAM int learn_return_path(struct hook_context *context, const struct packet *packet,
                                 const struct xl_next_hop *hop)
{
    const __u16 *stations = stations_of(context);

    if (!packet || !hop || !stations)
        return 0;

    const __u64 sender = station_of(stations + 3), key = path_key(packet, sender);
    struct xl_return_path *path = path_place(key);

    if (!path)
        return 0;
    if (station_of(hop->station) == sender && !hop->vlan) {
        if (path->key == key)
            WRITE_ONCE(path->key, 0);
    } else if (path->key != key || station_of(path->hop.station) != station_of(hop->station) ||
               path->hop.vlan != hop->vlan) {
        *path = (struct xl_return_path){key, *hop};
    }
    return 0;
}
