/*
 * Samples of the traffic. Each packet is taken with a chance of one in a power of two, which the
 * sample records, so sums of weights estimate counts without bias. The chance follows a leaky
 * bucket of time: each sample adds to a debt, and the chance halves with each step of that debt.
 * So a stream yields its usual rate and one bounded burst, under any traffic on any number of CPUs.
 *
 * Calm traffic is kept in reservoirs (Vitter's algorithm R), one for each band of load. A flood
 * raises the load and so fills another: however long it lasts, it displaces nothing below it.
 */
#pragma once

#include "xdplimit/policy.h"

/* Each has a chance and a ring of its own, so that a flood in one leaves the others their detail.
 */
enum xl_stream {
    XL_STREAM_UNSOLICITED, /* passed, and could be a forger's */
    XL_STREAM_EXPECTED,    /* passed as a reply, as part of a connection, or by an allow */
    XL_STREAM_DROPPED,
    XL_STREAMS,
};

#define XL_FREE_DEBT_MS      512
#define XL_DEBT_STEP_SHIFT   7
#define XL_MOST_WEIGHT_SHIFT 24

/* A ring holds 10 s, and the burst with which a flood of 16 million a second begins. */
#define XL_RING_MS 12288

#define XL_CALM_BANDS     8
#define XL_CALM_SLOTS     2240          /* of each band */
#define XL_CALM_SECONDS   (4ULL * 3600) /* in which a band is replaced about once */
#define XL_QUIETEST_BAND  256 /* packets a second; each further band reaches four times as far */
#define XL_EXPECTED_SHARE 4   /* one in so many of that stream's samples is offered to a band */

#define XL_FIRST_CALM_SLOT (2 * XL_RING_MS)
#define XL_SAMPLE_SLOTS    (XL_FIRST_CALM_SLOT + XL_CALM_BANDS * XL_CALM_SLOTS)
#define XL_SAMPLE_BYTES    151
#define XL_SAMPLE_NETWORK  14 /* where the IP header starts */

enum xl_sample_mark {
    XL_SAMPLE_HAS_PORTS = 1 << 0, /* a later fragment may have those of its first */
    XL_SAMPLE_FIRST_FRAGMENT = 1 << 1,
    XL_SAMPLE_LATER_FRAGMENT = 1 << 2,
    XL_SAMPLE_REPLY = 1 << 3,
    XL_SAMPLE_CONNECTED = 1 << 4,
    XL_SAMPLE_ALLOWED = 1 << 5,
    XL_SAMPLE_DROPPED = 1 << 6,
    XL_SAMPLE_ESTABLISHES = 1 << 7, /* it ends the handshake of a connection that a peer opened */
};

/* Its writer clears `serial`, fills it, and then sets that to xl_serial_of() its number. */
struct xl_sample {
    __u32 serial;
    __u8 weight_shift;
    __u8 marks;  /* enum xl_sample_mark */
    __u8 reason; /* enum xl_reason; if it was not dropped, what it would have been */
    __u8 link;
    __u64 utc_us;
    union {
        __u64 rules; /* that applied to it */
        struct {
            __u32 rate; /* these two in a band instead: packets a second in its stream, */
            __u32 load; /* and in all but the expected one */
        };
    };
    __u32 refuser_id; /* or 0 */
    __u16 length;     /* IP bytes of each segment */
    __u16 segments;
    __u16 source_port;
    __u16 port;
    __u8 generation; /* the low bits of that which numbers `rules` */
    __u8 protocol;
    __u8 transport; /* these three are offsets in `bytes`, or 0 where there is none */
    __u8 payload;
    __u8 end;
    __u8 bytes[XL_SAMPLE_BYTES]; /* an Ethernet frame, with no tags or session header */
};

/* Counts are written without a lock, and are estimates in any case. */
struct xl_stream_state {
    __u64 debt_until_ms;
    __u64 taken;
    __u64 second;
    __u32 packets[2]; /* in that second, and in the one before */
    __u64 rest_of_line[4];
};

struct xl_sampler {
    struct xl_stream_state streams[XL_STREAMS];
    __u64 offered[XL_CALM_BANDS];
    __u64 defended_ms; /* when `serve` last looked for a flood */
};

/* What one sample adds to the debt. */
XL_INLINE __u32 xl_sample_cost_ms(enum xl_stream stream)
{
    return stream == XL_STREAM_UNSOLICITED ? 1 : 2;
}

XL_INLINE __u32 xl_ring_slots(enum xl_stream stream)
{
    return XL_RING_MS / xl_sample_cost_ms(stream);
}

XL_INLINE __u32 xl_ring_slot(enum xl_stream stream, __u64 number)
{
    const __u32 first = stream == XL_STREAM_UNSOLICITED ? 0 : (stream + 1) * (XL_RING_MS / 2);

    return first + number % xl_ring_slots(stream);
}

XL_INLINE __u32 xl_serial_of(__u64 number)
{
    return (__u32)number << 1 | 1;
}

XL_INLINE __u32 xl_weight_shift(__u64 debt_until_ms, __u64 now_ms)
{
    return xl_min(xl_excess(debt_until_ms, now_ms + XL_FREE_DEBT_MS) >> XL_DEBT_STEP_SHIFT,
                  XL_MOST_WEIGHT_SHIFT);
}

/* The greater of this second's packets so far and the last one's. */
XL_INLINE __u32 xl_stream_rate(const struct xl_stream_state *state, __u64 second)
{
    if (state->second + 1 < second)
        return 0;
    return xl_max(state->packets[0], state->second < second ? 0 : state->packets[1]);
}

XL_INLINE __u32 xl_calm_band(__u64 load)
{
    __u32 band = 0;

    XL_UNROLL
    for (__u32 step = 0; step < XL_CALM_BANDS - 1; step++)
        band += (((__u64)XL_QUIETEST_BAND << 2 * step) - 1 - load) >> 63;
    return band;
}

/* How many offers a band's slots stand for. Past this horizon, the new push out the old. */
XL_INLINE __u64 xl_calm_population(__u64 offered, __u64 offers_a_second)
{
    return xl_min(offered, xl_max(xl_min(offers_a_second, 1000) * XL_CALM_SECONDS, XL_CALM_SLOTS));
}

_Static_assert(sizeof(struct xl_sample) == 192, "samples are stored, and fill whole cache lines");
_Static_assert(sizeof(struct xl_sample) * XL_SAMPLE_SLOTS < 8 << 20, "within their 8 MiB");
