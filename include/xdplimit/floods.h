/*
 * The log of floods. Samples add to a tally of the present second, so other packets write nothing
 * that CPUs share. The first sample of a later second closes it, and if enough was refused in it,
 * adds it to a flood's record. No packet need come after a flood, so readers close a copy.
 */
#pragma once

#include "xdplimit/verdict.h"

#define XL_FLOODS        256
#define XL_FLOOD_RATE    500 /* packets refused in a second */
#define XL_FLOOD_PAUSE_S 10  /* pulses with less between them are one flood */

/*
 * What a flood's rules let in at first is the measure of what gets in later. It has outgrown them
 * if, in two seconds or more, XL_FLOOD_LEAK more get in than twice the most of its early seconds,
 * or regulars lose 1%.
 */
#define XL_FLOOD_EARLY_S 3
#define XL_FLOOD_LEAK    2000 /* packets a second */

/* A shared limit is a total, a guard or an automatic rule: one that drops for what others sent. */
enum xl_figure {
    /* A flood would hide these from the samples, so each CPU counts them until its next one. */
    XL_REGULARS_DROPPED, /* by shared limits */
    XL_REGULAR_SYNS_DROPPED,
    XL_REGULARS_LIMITED, /* by a limit or a ban of their own */
    XL_HANDSHAKES_BEGUN,
    XL_HANDSHAKES_COMPLETED,
    XL_CHALLENGED,
    XL_ANSWERED,
    XL_COUNTED_FIGURES,

    /* Estimates. */
    XL_PASSED_PACKETS = XL_COUNTED_FIGURES,
    XL_PASSED_BYTES,
    XL_REFUSED_PACKETS, /* dropped, or passed only because the policy observes */
    XL_REFUSED_BYTES,
    XL_DROPPED_PACKETS,
    XL_DROPPED_BYTES,
    XL_DROPPED_SYNS,
    XL_GOT_IN, /* passed, and neither a reply, of a connection nor allowed */
    XL_REGULARS_PASSED,
    XL_STRANGERS_PASSED,
    XL_STRANGERS_DROPPED, /* by shared limits */
    XL_REFUSED_FOR,       /* plus an enum xl_reason */
    XL_FIGURES = XL_REFUSED_FOR + XL_REASONS,
};

/* What refused packets vote on. Addresses are IPv6, with IPv4 as ::ffff:A.B.C.D. */
enum xl_poll {
    XL_POLL_VICTIM,
    XL_POLL_NETWORK, /* the victim's */
    XL_POLL_SOURCE,
    XL_POLL_KIND, /* the protocol, and an enum xl_flood_kind */
    XL_POLL_PORT,
    XL_POLL_SOURCE_PORT,
    XL_POLL_RULE, /* its id */
    XL_POLLS,
};

#define XL_MAPPED_IPV4     (0xffffULL << 32)
#define XL_NETWORK_LENGTH4 24
#define XL_NETWORK_LENGTH6 48

enum xl_flood_kind {
    XL_FLOOD_PLAIN,
    XL_FLOOD_SYNS,
    XL_FLOOD_STRAYS,
    XL_FLOOD_FRAGMENTS,
};

/* Boyer and Moore's majority vote. The value has had at least `lead` of the votes. */
struct xl_vote {
    __u64 high;
    __u64 low;
    __u64 lead;
};

/* Figures are added atomically. Votes are not, and a torn one is soon outvoted. */
struct xl_traffic {
    __u64 figures[XL_FIGURES];
    struct xl_vote votes[XL_POLLS];
    char rule[XL_NAME_SIZE]; /* that leads its poll, and may be gone when this is read */
    __u64 first_utc_ms;      /* of a refusal */
    __u64 last_utc_ms;
};

struct xl_flood {
    struct xl_traffic traffic; /* of its seconds, without the pauses */
    __u64 last_second;
    __u64 peak_packets; /* refused in a second */
    __u64 peak_bytes;
    __u64 early_got_in; /* likewise the most */
    __u32 seconds;
    __u32 pulses;
    __u32 hurting_seconds;
    __u32 leaking_seconds;
};

/* What `notify` has told of the latest flood that it has told of. It outlasts the daemon. */
struct xl_told {
    __u64 id; /* floods count from 1 */
    __u64 peak_bytes;
    __u32 is_outgrown;
    __u32 has_ended;
};

struct xl_flood_log {
    __u64 next_second; /* whoever exchanges it closes `open`, and then sets `second` */
    __u64 second;      /* of `open`, on the limiter's clock */
    __u64 last_second;
    __u64 count;
    struct xl_traffic open;
    struct xl_traffic last;
    __u64 figures[XL_FIGURES]; /* of all closed seconds */
    __u64 flood_seconds;
    struct xl_told told;
    __u64 watched_ms;                  /* when `serve` last looked for something to tell */
    struct xl_flood floods[XL_FLOODS]; /* each at its id, modulo their number */
};

XL_INLINE void xl_vote(struct xl_vote *vote, __u64 high, __u64 low, __u64 weight)
{
    const __u64 lead = vote->lead;

    if (!((vote->high ^ high) | (vote->low ^ low)))
        vote->lead = lead + weight;
    else if (lead >= weight)
        vote->lead = lead - weight;
    else
        *vote = (struct xl_vote){high, low, weight - lead};
}

XL_INLINE bool xl_flood_is_over(const struct xl_flood *flood, __u64 second)
{
    return second > flood->last_second + XL_FLOOD_PAUSE_S;
}

/* For the figures of one second: regulars lose one packet in a hundred, and more than a few. */
XL_INLINE bool xl_regulars_are_hurt(const __u64 *figures)
{
    return figures[XL_REGULARS_DROPPED] >= 5 + figures[XL_REGULARS_PASSED] / 100;
}

XL_INLINE void xl_traffic_add(struct xl_traffic *sum, const struct xl_traffic *more)
{
    XL_LOOP
    for (__u32 figure = 0; figure < XL_FIGURES; figure++)
        sum->figures[figure] += more->figures[figure];
    XL_LOOP
    for (__u32 poll = 0; poll < XL_POLLS; poll++)
        xl_vote(&sum->votes[poll], more->votes[poll].high, more->votes[poll].low,
                more->votes[poll].lead);
    if (more->votes[XL_POLL_RULE].lead &&
        sum->votes[XL_POLL_RULE].low == more->votes[XL_POLL_RULE].low)
        __builtin_memcpy(sum->rule, more->rule, sizeof(sum->rule));
    sum->first_utc_ms = sum->first_utc_ms ?: more->first_utc_ms;
    sum->last_utc_ms = more->last_utc_ms;
}

/* Moves `open` to `last`, while other CPUs may add to it. */
XL_INLINE void xl_close_second(struct xl_flood_log *log)
{
    __u64 *open = (__u64 *)&log->open, *last = (__u64 *)&log->last;

    XL_LOOP
    for (__u32 word = 0; word < sizeof(log->open) / sizeof(__u64); word++)
        last[word] = __sync_lock_test_and_set(&open[word], 0);
    XL_LOOP
    for (__u32 figure = 0; figure < XL_FIGURES; figure++)
        log->figures[figure] += log->last.figures[figure];
    log->last_second = log->second;
}

/* Returns the flood that the second just closed belongs to, or a null pointer. */
XL_INLINE struct xl_flood *xl_flood_of_second(struct xl_flood_log *log)
{
    struct xl_flood *flood = &log->floods[log->count % XL_FLOODS];

    if (log->last.figures[XL_REFUSED_PACKETS] < XL_FLOOD_RATE)
        return 0;
    log->flood_seconds++;
    if (log->count && !xl_flood_is_over(flood, log->last_second))
        return flood;
    flood = &log->floods[++log->count % XL_FLOODS];
    __builtin_memset(flood, 0, sizeof(*flood));
    return flood;
}

XL_INLINE void xl_flood_add(struct xl_flood *flood, const struct xl_traffic *traffic, __u64 second)
{
    const __u64 *figures = traffic->figures;

    xl_traffic_add(&flood->traffic, traffic);
    flood->pulses += !flood->seconds || second > flood->last_second + 1;
    flood->last_second = second;
    flood->peak_packets = xl_max(flood->peak_packets, figures[XL_REFUSED_PACKETS]);
    flood->peak_bytes = xl_max(flood->peak_bytes, figures[XL_REFUSED_BYTES]);
    flood->hurting_seconds += xl_regulars_are_hurt(figures);
    if (++flood->seconds <= XL_FLOOD_EARLY_S)
        flood->early_got_in = xl_max(flood->early_got_in, figures[XL_GOT_IN]);
    flood->leaking_seconds += figures[XL_GOT_IN] > 2 * flood->early_got_in + XL_FLOOD_LEAK;
}
