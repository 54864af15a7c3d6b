/* The vocabulary that the kernel side and the user side share. Enum values are stored: append only.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#define XL_INLINE static inline __attribute__((always_inline, unused))

/* Stands before a loop that must stay one: unrolled, it would cost the verifier more. */
#ifdef __clang__
#define XL_LOOP   _Pragma("clang loop unroll(disable)")
#define XL_UNROLL _Pragma("clang loop unroll(full)")
#else
#define XL_LOOP
#define XL_UNROLL
#endif

/* Has what is in memory read again. That costs no more than a copy on the scarce BPF stack. */
#define XL_REREAD() __asm__ volatile("" ::: "memory")

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "xdplimit needs a little-endian machine: its tables pack their lanes in that order"
#endif

#define XL_BIG_ENDIAN(word) __builtin_bswap64(word)

#define XL_MAX_RULES 64
#define XL_NAME_SIZE 32

/* Time is in milliseconds. The longest period fits 32 bits, which the algorithms rely on. */
#define XL_NS_PER_MS     1000000
#define XL_MIN_PERIOD_MS 100ULL
#define XL_MAX_PERIOD_MS (31ULL * 24 * 3600 * 1000)
#define XL_FOREVER       (~0ULL)

/* The period that stands for a calendar month of UTC. No month is longer, and no other period. */
#define XL_MONTH_MS (XL_MAX_PERIOD_MS + 1)

/* Of one request. */
#define XL_MAX_COST 1000000000

/* The largest N and burst: a terabit a second for 31 days fits. */
#define XL_MAX_AMOUNT 1000000000000000000ULL

enum xl_family {
    XL_IPV4,
    XL_IPV6,
    XL_FAMILIES,
};

/* What a rule's key length goes by. All neighbours share fe80::/64, so that prefix names nobody. */
enum xl_scope {
    XL_SCOPE_IPV4 = XL_IPV4,
    XL_SCOPE_IPV6 = XL_IPV6,
    XL_SCOPE_LINK_LOCAL,
    XL_SCOPES,
};

enum xl_unit {
    XL_PACKETS,
    XL_BYTES,
    XL_CONNECTIONS,
    XL_REQUESTS,
    XL_OPEN, /* TCP connections at one time, with no rate */
};

enum xl_algorithm {
    XL_SLIDING,
    XL_FIXED,
    XL_ANCHORED,
    XL_BUCKET,
    XL_LEAKY, /* kept as a bucket: see xl_leaky_limit_of() */
};

/* What a request is counted under. One with no listed API key, or no subject, goes by its address.
 */
enum xl_keying {
    XL_BY_ADDRESS,
    XL_BY_KEY,
    XL_BY_CUSTOMER,
    XL_BY_SUBJECT,
};

enum xl_sharing {
    XL_LOCAL,
    XL_SHARED,
    XL_SHARED_STRICT,
};

enum xl_action {
    XL_DROP,
    XL_REJECT,
    XL_OBSERVE,
    XL_TRUNCATE,
};

enum xl_guard {
    XL_GUARD_CONTROL,
    XL_GUARD_FRAGMENTS,
    XL_GUARD_NEWCOMERS,
    XL_GUARD_SYN,
    XL_GUARD_STRAYS,
    XL_GUARD_CHALLENGES,
    XL_GUARDS,
};

/* In host byte order and left-aligned: an IPv4 address is the top 32 bits of `high`. */
struct xl_address {
    __u64 high;
    __u64 low;
};

XL_INLINE __u64 xl_min(__u64 a, __u64 b)
{
    return a < b ? a : b;
}

/*
 * These three have no branch, for numbers below 2^63. In a row of branches, the verifier would walk
 * every path. The first is 1 if a < b, and otherwise 0.
 */
XL_INLINE __u64 xl_bit_below(__u64 a, __u64 b)
{
    __u64 difference = a - b;

    /* Or the compiler makes a branch of it again. */
    __asm__("" : "+r"(difference));
    difference >>= 63;
    __asm__("" : "+r"(difference));
    return difference;
}

/* All ones in place of 1. Later verifiers walk two paths where this is masked with a constant. */
XL_INLINE __u64 xl_mask_below(__u64 a, __u64 b)
{
    __s64 difference = (__s64)(a - b);

    __asm__("" : "+r"(difference));
    difference >>= 63;
    __asm__("" : "+r"(difference));
    return (__u64)difference;
}

XL_INLINE __u64 xl_lesser(__u64 a, __u64 b)
{
    return b + ((a - b) & xl_mask_below(a, b));
}

XL_INLINE __u64 xl_max(__u64 a, __u64 b)
{
    return a > b ? a : b;
}

/* a - b, or 0. */
XL_INLINE __u64 xl_excess(__u64 a, __u64 b)
{
    return a > b ? a - b : 0;
}

XL_INLINE struct xl_address xl_netmask(__u32 length)
{
    return (struct xl_address){
        .high = length >= 64 ? ~0ULL : ~(~0ULL >> length),
        .low = length >= 128 ? ~0ULL : (length <= 64 ? 0 : ~(~0ULL >> (length - 64))),
    };
}

XL_INLINE struct xl_address xl_masked(struct xl_address address, struct xl_address mask)
{
    return (struct xl_address){address.high & mask.high, address.low & mask.low};
}

XL_INLINE bool xl_address_below(struct xl_address a, struct xl_address b)
{
    return a.high < b.high || (a.high == b.high && a.low < b.low);
}

XL_INLINE enum xl_scope xl_scope_of(enum xl_family family, __u64 high)
{
    return family == XL_IPV6 && high >> 54 == 0xfe80 >> 6 ? XL_SCOPE_LINK_LOCAL
                                                          : (enum xl_scope)family;
}

/* Maps the top half of a hash onto [0, count), in order. */
XL_INLINE __u32 xl_scale(__u64 hash, __u32 count)
{
    return (__u32)((hash >> 32) * count >> 32);
}
