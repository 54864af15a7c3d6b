/*
 * Which sources the ledger may hold under some rule, told by one lookup however many rules there
 * are. Only a key in the ledger adds one, so they outlast the entries. A hit is a hint, which the
 * ledger must confirm.
 */
#pragma once

#include "table.h"

/* A key that goes on being charged renews its fingerprint every 4 s. */
#define RENEWAL_SHIFT (12 - XL_SEEN_SHIFT)

/* An address's line in the filter. */
struct line {
    struct xl_filter_bucket *head;
    struct xl_filter_bucket *tail;
    __u32 first_bucket;
};

XL_INLINE __u64 filter_hash(__u64 high, __u64 low)
{
    return xl_filter_hash(&setup.geometry.seed, high, low);
}

/* Reads nothing of it yet. */
XL_INLINE bool find_line(struct line *line, __u64 hash)
{
    line->first_bucket = xl_filter_line(&setup.filter, hash);
    line->head = element(&xdplimit_filter, line->first_bucket);
    if (!line->head)
        return false;
    line->tail = element(&xdplimit_filter, line->first_bucket + 1);
    return line->tail;
}

/* The print in each lane. Masked last, to share a multiplication with first_packet_pattern(). */
XL_INLINE __u64 acquaintance_pattern(__u64 hash)
{
    return xl_lanes_of(hash) & xl_lanes_of(xl_acquaintance_print(~0ULL));
}

/* As xl_zero_lanes(). */
XL_INLINE __u64 acquainted_lanes(const struct line *line, __u64 pattern)
{
    return xl_zero_lanes(READ_ONCE(line->head->word[0]) ^ pattern) |
           xl_zero_lanes(READ_ONCE(line->head->word[1]) ^ pattern) |
           xl_zero_lanes(READ_ONCE(line->tail->word[0]) ^ pattern);
}

/* In both of these, `address` is the first 64 bits of a key. */
XL_INLINE bool is_acquaintance(__u64 address)
{
    const __u64 hash = filter_hash(address, 0);
    struct line line;

    return find_line(&line, hash) &&
           xl_any_zero(acquainted_lanes(&line, acquaintance_pattern(hash)));
}

SUBPROGRAM int acquaint(__u64 address)
{
    const __u64 hash = filter_hash(address, 0);
    struct line line;

    if (find_line(&line, hash))
        xl_acquaint((__u64 *const[]){&line.head->word[0], &line.head->word[1], &line.tail->word[0]},
                    hash);
    return 0;
}
