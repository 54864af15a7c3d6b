/*
 * Which entry a full table forgets. Each slot has a priority in an array of its own, so that a new
 * key weighs its 32 candidates from four cache lines. In this order go:
 *
 *   1. entries whose spending has lapsed;
 *   2. of the rest, those of the rule that holds most slots;
 *   3. of those, the one of least worth, and then the one that lapses first.
 *
 * Among requests the worth counts before the rule, as a quota is long and a new address is cheap.
 */
#pragma once

#include "xdplimit/ledger.h"

/* A busy entry's priority is rewritten this often, and so errs by this much on the safe side. */
#define XL_RENEWAL_SHIFT 10
#define XL_RENEWAL_MS    (1 << XL_RENEWAL_SHIFT)

#define XL_LATEST_LAPSE_MS ((1ULL << 48) - 1)

/* Between these, the worth grows with what was spent. */
enum xl_worth {
    XL_WORTH_NEW,           /* one packet, or a ban that nothing has run into */
    XL_WORTH_REFUSED = 127, /* it has refused a packet, or has no room for a request */
};

/* 0 for a free slot. */
union xl_priority {
    struct {
        __u64 rule_slot : 8;
        __u64 worth : 8;
        __u64 lapse_ms : 48;
    };
    __u64 word;
};

struct xl_priorities {
    union xl_priority slot[XL_SET_SLOTS];
};

/* Exact below 16, and one more for each doubling. */
XL_INLINE __u32 xl_worth_of(__u64 spent)
{
    __u32 worth = 0;

    XL_UNROLL
    for (__u32 shift = 32; shift; shift /= 2) {
        const __u32 halvings = (spent >> shift >= 8) * shift;

        spent >>= halvings;
        worth += halvings;
    }
    return worth ? 15 + worth : (__u32)spent;
}

/* Under a small limit each of the first packets matters. Else a priority waits for a doubling. */
XL_INLINE bool xl_is_renewed_by_each(const struct xl_limit *limit, __u64 spent)
{
    return spent < (limit->capacity <= 64 ? 16 : 4);
}

/* Whether a priority must be rewritten before its second is over. */
XL_INLINE bool xl_is_worth_more(const struct xl_limit *limit, __u64 spent, __u64 before)
{
    return spent > before && (xl_is_renewed_by_each(limit, spent) || (spent ^ before) > before);
}

/* When all that was spent is back, even if it grows as far as its worth allows. */
XL_INLINE __u64 xl_lapse_of(const struct xl_usage *usage, const struct xl_limit *limit,
                            __u64 now_ms)
{
    const __u64 tokens = usage->spent + !!usage->spent_part;
    /* The last of a window's debt counts for a whole period. */
    const __u64 owed = limit->algorithm == XL_BUCKET
                           ? (xl_is_renewed_by_each(limit, usage->spent) ? tokens : 2 * tokens)
                           : limit->amount + (usage->debt ? usage->debt + limit->amount : 0);
    const __u64 amount = limit->amount ?: 1;
    const __u64 sixteenths = owed / amount * 16 + owed % amount * 16 / amount + !!(owed % amount);

    return xl_min(now_ms + xl_debt_of(sixteenths) * (__u64)limit->period_ms / 16 + XL_RENEWAL_MS,
                  XL_LATEST_LAPSE_MS);
}

#define XL_RANK_PLACE_BITS 5
#define XL_RANK_TIME_BITS  27
#define XL_RANK_RULE_BITS  25
#define XL_RANK_RULE_SHIFT 39

enum xl_ranking {
    XL_RANK_PACKETS,
    XL_RANK_BANS,     /* of equals the newest goes, so that forged packets lift no older one */
    XL_RANK_REQUESTS, /* of equals the last place goes, so that a crowd only replaces itself */
};

/*
 * For a slot in use: the lowest goes first. The last XL_RANK_PLACE_BITS are 0. `held` is how many
 * slots its rule has.
 */
XL_INLINE __u64 xl_eviction_rank(union xl_priority priority, __u32 held, enum xl_ranking ranking,
                                 __u64 now_ms)
{
    const __u64 latest = (1 << XL_RANK_TIME_BITS) - 1;
    const __u64 lapse_ms = priority.lapse_ms;

    if (lapse_ms <= now_ms)
        return (latest + 1 - xl_min((now_ms - lapse_ms) >> 2, latest - 1)) << XL_RANK_PLACE_BITS;

    const __u64 fewness = ~held % (1 << XL_RANK_RULE_BITS), worth = priority.worth % 128;

    if (ranking == XL_RANK_REQUESTS)
        return (worth << XL_RANK_RULE_BITS | fewness) << 32;

    const __u64 left = xl_min((lapse_ms - now_ms) >> 5, latest);

    return fewness << XL_RANK_RULE_SHIFT | worth << 32 |
           (ranking == XL_RANK_BANS ? latest - left : left) << XL_RANK_PLACE_BITS;
}

/* A key's first set takes it while less full than this, so that most searches read one set. */
#define XL_PREFERRED_SLOTS 8

/* Of a key's 32 candidates, this many stay with new entries, or none could last to a second use. */
#define XL_NEW_ENTRY_SLOTS 8

/* Sets fill from their first slot, so of equals the last one is the newest. */
#define XL_LAST_WAY (XL_SET_SLOTS - 1)

/* A key's candidates are the slots of its first set, and then those of its second. */
XL_INLINE __u32 xl_candidate_slot(struct xl_place place, __u32 candidate)
{
    return (candidate & XL_SET_SLOTS ? place.set[1] : place.set[0]) * XL_SET_SLOTS +
           candidate % XL_SET_SLOTS;
}

/* Given the first free way of each set, or XL_SET_SLOTS. XL_NO_SLOT if both are full. */
XL_INLINE __u32 xl_free_slot(struct xl_place place, __u32 first, __u32 second)
{
    if (first >= XL_PREFERRED_SLOTS && second < first)
        return place.set[1] * XL_SET_SLOTS + second;
    return first < XL_SET_SLOTS ? place.set[0] * XL_SET_SLOTS + first : XL_NO_SLOT;
}

/*
 * The candidate that goes. Given are the lowest `rank | (candidate ^ XL_LAST_WAY)` of the entries
 * that are new and of the others, and how many are new.
 */
XL_INLINE __u32 xl_victim_among(__u64 of_new, __u64 of_others, __u32 new_count)
{
    const bool spares_new =
        new_count < XL_NEW_ENTRY_SLOTS && !((of_new ^ of_others) >> XL_RANK_RULE_SHIFT);

    return ((spares_new ? of_others : xl_min(of_new, of_others)) ^ XL_LAST_WAY) %
           (1 << XL_RANK_PLACE_BITS);
}
