/* Taking samples of packets and their verdicts: see xdplimit/samples.h. */
#pragma once

#include "lib/clock.h"
#include "lib/parse.h"
#include "stages/floods.h"

XL_INLINE bool is_expected(const struct packet *packet)
{
    return (packet->ip.traits & IS_REPLY) || (packet->found & (IS_CONNECTED | IS_ALLOWED));
}

/* TCP that was refused before its connection was looked for may well have one. */
XL_INLINE bool is_unsolicited(const struct packet *packet)
{
    return !is_expected(packet) &&
           (packet->ip.protocol == IPPROTO_UDP || (packet->ip.traits & OPENS_CONNECTION) ||
            (packet->found & IS_STRAY));
}

/* The programs keep no payload that a rule could not match, and only what is unsolicited. */
SUBPROGRAM int copy_frame(struct hook_context *context, const struct packet *packet,
                          struct xl_sample *sample)
{
    NOT_NULL(packet && sample);

    const struct headers *ip = &packet->ip;
    __be16 type = ip->family == XL_IPV4 ? bpf_htons(ETH_P_IP) : bpf_htons(ETH_P_IPV6);

    sample->transport = sample->payload = 0;
    sample->end = XL_SAMPLE_NETWORK;
    if (setup.framing != XL_FRAMING_ETHERNET || !load_bytes(context, 0, sample->bytes, ETH_HLEN))
        __builtin_memset(sample->bytes, 0, ETH_HLEN);
    if (ip->traits & IS_NOT_IP)
        return 0;
    __builtin_memcpy(sample->bytes + offsetof(struct ethhdr, h_proto), &type, sizeof(type));

    __u64 size = ip->transport_offset - ip->network_offset;

    if (size > ip->bytes)
        size = sizeof(struct iphdr);
    if (!(ip->traits & LATER_FRAGMENT) && (ip->traits & (HAS_PORTS | HAS_ICMP_TYPE))) {
        sample->transport = xl_min(XL_SAMPLE_NETWORK + size, XL_SAMPLE_BYTES);
        size += xl_max(ip->transport_length, UDP_HEADER_SIZE);
        if (is_unsolicited(packet)) {
            sample->payload = xl_min(XL_SAMPLE_NETWORK + size, XL_SAMPLE_BYTES);
            size += XL_PAYLOAD_REACH;
        }
    }
    size = xl_min(xl_min(size, ip->bytes), xl_excess(bytes_in_hand(context), ip->network_offset));
    size = xl_min(size, XL_SAMPLE_BYTES - XL_SAMPLE_NETWORK);
    /* In this form, Linux 6.1 sees that it is not 0. */
    size = bounded(size - 1, XL_SAMPLE_BYTES - XL_SAMPLE_NETWORK);
    barrier_var(size);
    size++;
    barrier_var(size);
    if (load_bytes(context, ip->network_offset, sample->bytes + XL_SAMPLE_NETWORK, size))
        sample->end += size;
    return 0;
}

XL_INLINE __u8 marks_of(const struct packet *packet, const struct xl_policy *policy)
{
    const __u32 traits = packet->ip.traits;

    return !!(traits & HAS_PORTS) * XL_SAMPLE_HAS_PORTS |
           !!(traits & FIRST_FRAGMENT) * XL_SAMPLE_FIRST_FRAGMENT |
           !!(traits & LATER_FRAGMENT) * XL_SAMPLE_LATER_FRAGMENT |
           !!(traits & IS_REPLY) * XL_SAMPLE_REPLY |
           !!(packet->found & IS_CONNECTED) * XL_SAMPLE_CONNECTED |
           !!(packet->found & ESTABLISHES) * XL_SAMPLE_ESTABLISHES |
           !!(packet->found & IS_ALLOWED) * XL_SAMPLE_ALLOWED |
           (packet->verdict.reason != XL_PASSED && !policy->observe) * XL_SAMPLE_DROPPED;
}

/* Fills in all but the serial and the weight. */
SUBPROGRAM int describe(struct hook_context *context, struct packet *packet,
                        const struct xl_policy *policy, struct xl_sample *sample)
{
    NOT_NULL(packet && policy && sample);
    /* This keeps the offset of TAI up to date. */
    sample->utc_us = clock_utc(packet) * 1000;
    if (!setup.probed)
        sample->utc_us = bpf_ktime_get_tai_ns() / 1000 - control.clock.tai_offset_s * 1000000LL;
    sample->marks = marks_of(packet, policy);
    sample->reason = packet->verdict.reason;
    sample->link = link_of(packet);
    sample->rules = packet->verdict.rules;
    sample->generation = policy->generation;
    sample->refuser_id =
        packet->verdict.refuser ? rule_at(policy, packet->verdict.refuser - 1)->id : 0;
    sample->length = xl_min(packet->ip.bytes / packet->segments, 0xffff);
    sample->segments = packet->segments;
    sample->source_port = packet->ip.source_port;
    sample->port = packet->ip.port;
    sample->protocol = packet->ip.protocol;
    return copy_frame(context, packet, sample);
}

/* Offers a sample of what has passed to the band of the present load. */
SUBPROGRAM int keep_as_calm(const struct xl_sample *sample, enum xl_stream stream, __u64 second)
{
    struct xl_sampler *sampler = element(&xdplimit_pacer, 0);

    NOT_NULL(sample && sampler);

    const __u64 unsolicited = xl_stream_rate(&sampler->streams[XL_STREAM_UNSOLICITED], second);
    const __u64 expected = xl_stream_rate(&sampler->streams[XL_STREAM_EXPECTED], second);
    const __u64 load = unsolicited + xl_stream_rate(&sampler->streams[XL_STREAM_DROPPED], second);
    const __u64 band = bounded(xl_calm_band(load), XL_CALM_BANDS);
    const __u64 number = __sync_fetch_and_add(&sampler->offered[band], 1);
    const __u64 place =
        number < XL_CALM_SLOTS
            ? number
            : bpf_get_prandom_u32() %
                  xl_calm_population(number + 1, unsolicited + expected / XL_EXPECTED_SHARE);
    struct xl_sample *kept =
        place < XL_CALM_SLOTS
            ? element(&xdplimit_samples, XL_FIRST_CALM_SLOT + (__u32)(band * XL_CALM_SLOTS + place))
            : NULL;

    if (!kept)
        return 0;
    __sync_lock_test_and_set(&kept->serial, 0);
    XL_UNROLL
    for (__u32 word = 1; word < sizeof(*kept) / sizeof(__u32); word++)
        WRITE_ONCE(((__u32 *)kept)[word], READ_ONCE(((const __u32 *)sample)[word]));
    kept->rate = stream == XL_STREAM_EXPECTED ? expected : unsolicited;
    kept->load = xl_min(load, ~0U);
    __sync_lock_test_and_set(&kept->serial, xl_serial_of(number));
    return 0;
}

/* Done for each tick and each sample, so that other packets read nothing that CPUs write. */
XL_INLINE void weigh_samples(struct packet *packet, const struct xl_policy *policy,
                             const struct xl_sampler *sampler)
{
    XL_UNROLL
    for (__u32 stream = 0; stream < XL_STREAMS; stream++) {
        const __u32 shift =
            xl_weight_shift(READ_ONCE(sampler->streams[stream].debt_until_ms), packet->now_ms);

        packet->cpu.weight_shifts[stream] = shift;
        packet->cpu.sample_chances[stream] = policy->samples * CERTAIN >> shift;
    }
}

SUBPROGRAM int take_sample(struct hook_context *context, struct packet *packet,
                           const struct xl_policy *policy, enum xl_stream stream)
{
    struct xl_sampler *sampler = element(&xdplimit_pacer, 0);

    NOT_NULL(packet && policy && sampler);

    struct xl_stream_state *state = &sampler->streams[bounded(stream, XL_STREAMS)];
    const __u32 shift = packet->cpu.weight_shifts[bounded(stream, XL_STREAMS)];
    const __u64 second = packet->now_ms / 1000;

    if (state->debt_until_ms < packet->now_ms)
        WRITE_ONCE(state->debt_until_ms, packet->now_ms);
    __sync_fetch_and_add(&state->debt_until_ms, xl_sample_cost_ms(stream));
    if (state->second < second) {
        state->packets[1] = state->second + 1 == second ? state->packets[0] : 0;
        state->packets[0] = 0;
        state->second = second;
    }
    state->packets[0] += packet->segments << shift % 32;
    packet->cpu.random += bpf_get_prandom_u32();
    weigh_samples(packet, policy, sampler);

    const __u64 number = __sync_fetch_and_add(&state->taken, 1);
    struct xl_sample *sample = element(&xdplimit_samples, xl_ring_slot(stream, number));

    if (!sample)
        return 0;
    __sync_lock_test_and_set(&sample->serial, 0);
    sample->weight_shift = shift;
    describe(context, packet, policy, sample);
    __sync_lock_test_and_set(&sample->serial, xl_serial_of(number));
    tally_sample(packet, policy, stream, shift);
    if (packet->verdict.reason == XL_PASSED &&
        (stream == XL_STREAM_UNSOLICITED || bpf_get_prandom_u32() % XL_EXPECTED_SHARE == 0))
        keep_as_calm(sample, stream, packet->now_ms / 1000);
    return 0;
}

/* After the verdict, and before a reply overwrites the frame. */
XL_INLINE void sample_packet(struct hook_context *context, struct packet *packet,
                             const struct xl_policy *policy, enum xl_stream stream)
{
    if (unlikely(draw_lot(packet, packet->cpu.sample_chances[stream])))
        take_sample(context, packet, policy, stream);
}
