/*
 * Refused first packets, remembered so that their retries get in. Each bucket is first in, first
 * out, so the filter ages by fill. A fingerprint depends on the epoch, so it ages by time too, and
 * nothing ever has to be cleared. A bucket mistakes one first packet in 4096 for a retry. A write
 * that another CPU overwrites costs a client one more try.
 */
#pragma once

#include "acquaintances.h"

/* A first packet is remembered for 8 to 16 s. */
#define EPOCH_SHIFT 13

/*
 * A resolver may wait 5 s to try again, and a bucket still holds 95% of its fingerprints after four
 * more on average. A flood that would age the lines faster than that, and gets a second ahead,
 * spreads into the overflow.
 */
#define LONGEST_RETRY_US    5000000ULL
#define PUSHES_SURVIVED     4
#define OVERFLOW_AHEAD_US   1000000
#define OVERFLOW_WRITTEN_MS 1000
#define OVERFLOW_READ_MS    (OVERFLOW_WRITTEN_MS + (2 << EPOCH_SHIFT))
#define PACKETS_A_SAMPLE    256

enum overflow {
    OVERFLOW_UNUSED,
    OVERFLOW_READ,
    OVERFLOW_WRITTEN,
};

/* How first packets are kept for the time being. */
struct filter_phase {
    __u64 epoch;    /* in each lane, as a Gray code: it differs from the last in one bit */
    __u64 compared; /* all bits but that one, so that the last epoch's fingerprints match too */
    enum overflow overflow;
};

/* Where to look for a key's first packet, and what for. */
struct first_packets {
    struct xl_filter_bucket *written; /* takes it if it is not found */
    struct xl_filter_bucket *other;   /* may hold it too; or NULL */
    __u64 pattern;
    __u64 compared; /* the bits of each lane that count */
};

XL_INLINE struct xl_filter_bucket *bucket_in_line(__u32 first_bucket, __u64 hash)
{
    return element(&xdplimit_filter,
                   first_bucket + XL_LINE_BUCKETS - 1 - (hash >> 16) % XL_FIRST_PACKET_BUCKETS);
}

/* NULL for the share of the addresses that keeps the lines' buckets as busy as the overflow's. */
XL_INLINE struct xl_filter_bucket *bucket_in_overflow(__u64 hash)
{
    const __u32 first = setup.filter_lines * XL_LINE_BUCKETS;
    const __u64 overflow = setup.geometry.filter_buckets + setup.geometry.sources - first;
    const __u64 in_lines = (__u64)setup.filter_lines * XL_FIRST_PACKET_BUCKETS;

    if ((__u32)hash * (overflow + in_lines) >> 32 >= overflow)
        return NULL;
    return element(&xdplimit_filter, first + ((hash >> 32) * overflow >> 32));
}

/* For one first packet in PACKETS_A_SAMPLE, so that CPUs seldom write the load. */
SUBPROGRAM int sample_load(__u64 now_ms)
{
    struct xl_control *control = element(&xdplimit_ctl, 0);
    const __u64 step_us = PACKETS_A_SAMPLE * LONGEST_RETRY_US /
                          (PUSHES_SURVIVED * XL_FIRST_PACKET_BUCKETS) / setup.filter_lines;

    if (!control)
        return 0;

    struct xl_filter_load *load = &control->filter_load;
    const __u64 now_us = now_ms * 1000;
    const __u64 busy_until_us = xl_max(READ_ONCE(load->busy_until_us), now_us) + step_us;

    if (busy_until_us <= now_us + OVERFLOW_AHEAD_US)
        WRITE_ONCE(load->busy_until_us, busy_until_us);
    else if (READ_ONCE(load->overflowed_ms) != now_ms)
        WRITE_ONCE(load->overflowed_ms, now_ms);
    return 0;
}

XL_INLINE void find_phase(struct filter_phase *phase, const struct xl_control *control,
                          __u64 now_ms)
{
    const __u64 overflowed_ms = READ_ONCE(control->filter_load.overflowed_ms);
    const __u64 epoch = now_ms >> EPOCH_SHIFT;

    phase->epoch = xl_lanes_of(epoch ^ epoch >> 1);
    phase->compared = ~xl_lanes_of(epoch & -epoch);
    if (!overflowed_ms || now_ms >= overflowed_ms + OVERFLOW_READ_MS)
        phase->overflow = OVERFLOW_UNUSED;
    else
        phase->overflow =
            now_ms < overflowed_ms + OVERFLOW_WRITTEN_MS ? OVERFLOW_WRITTEN : OVERFLOW_READ;
}

/* `hash` is that of a key's address. Reads nothing of the filter yet. */
XL_INLINE bool find_first_packets(struct first_packets *found, const struct filter_phase *phase,
                                  __u32 first_bucket, __u64 hash)
{
    found->written = bucket_in_line(first_bucket, hash);
    found->other = NULL;
    if (unlikely(phase->overflow != OVERFLOW_UNUSED)) {
        found->other = bucket_in_overflow(hash);
        if (found->other && phase->overflow == OVERFLOW_WRITTEN) {
            struct xl_filter_bucket *in_line = found->written;

            found->written = found->other;
            found->other = in_line;
        }
    }
    found->pattern = xl_lanes_of(hash) ^ phase->epoch;
    found->compared = phase->compared;
    return found->written;
}

XL_INLINE bool is_among(const struct xl_filter_bucket *bucket, const struct first_packets *sought)
{
    return xl_equal_lanes((READ_ONCE(bucket->word[0]) ^ sought->pattern) & sought->compared, 0) |
           xl_equal_lanes((READ_ONCE(bucket->word[1]) ^ sought->pattern) & sought->compared, 0);
}

/* As xl_zero_lanes(). The top bits must be left out of `compared`, so it errs twice as often. */
XL_INLINE __u64 similar_lanes(const struct xl_filter_bucket *bucket,
                              const struct first_packets *sought)
{
    return xl_zero_lanes((READ_ONCE(bucket->word[0]) ^ sought->pattern) & sought->compared) |
           xl_zero_lanes((READ_ONCE(bucket->word[1]) ^ sought->pattern) & sought->compared);
}

XL_INLINE void remember(const struct first_packets *first, __u64 hash, __u64 now_ms)
{
    struct xl_filter_bucket *bucket = first->written;
    const __u64 newer = READ_ONCE(bucket->word[0]);

    WRITE_ONCE(bucket->word[1], READ_ONCE(bucket->word[1]) << 16 | newer >> 48);
    WRITE_ONCE(bucket->word[0], newer << 16 | (__u16)first->pattern);
    if (unlikely(hash % PACKETS_A_SAMPLE == 0))
        sample_load(now_ms);
}

/* Remembers the key if this is its first packet. */
SUBPROGRAM bool is_retry(__u64 hash, __u64 now_ms)
{
    const struct xl_control *control = element(&xdplimit_ctl, 0);
    struct filter_phase phase;
    struct first_packets first;

    if (!control)
        return false;
    find_phase(&phase, control, now_ms);
    if (!find_first_packets(&first, &phase, xl_filter_line(hash, setup.filter_lines), hash))
        return false;
    if (is_among(first.written, &first) || (first.other && is_among(first.other, &first)))
        return true;
    remember(&first, hash, now_ms);
    return false;
}
