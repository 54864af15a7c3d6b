/*
 * How code is written for the verifier. Each entry file defines HOOK, and the rest is compiled once
 * for each, so that neither hook pays for what only the other needs.
 *
 * On Linux 6.1 a chain of calls may have 8 frames, and 512 bytes of stack with each frame rounded
 * up to 32. tools/vm-test wants 128 of them free, so stages call few subprograms that call others.
 *
 * Beware of passing structs by value: when it inlines the call, clang 14 copies them byte by byte.
 */
#pragma once

#include <linux/bpf.h>
#include <stddef.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "xdplimit/base.h"

#define HOOK_XDP 1
#define HOOK_TC  2

#if HOOK == HOOK_TC
#define hook_context __sk_buff
#else
#define hook_context xdp_md
#endif

/* libbpf has these from 1.6 on. */
#ifndef likely
#define likely(condition)   __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#endif

#define READ_ONCE(place)         (*(const volatile typeof(place) *)&(place))
#define WRITE_ONCE(place, value) (*(volatile typeof(place) *)&(place) = (value))

/*
 * A global function, which the verifier checks once and alone. A call costs several nanoseconds
 * where returns are hardened against speculation, so what a refused flood runs is inline. It is
 * weak so that the compiler passes even the arguments that it does not use, which the verifier
 * demands.
 */
#define SUBPROGRAM __attribute__((noinline, weak))

/* The verifier takes a subprogram's pointers, and the elements of arrays, to be possibly null. */
#define NOT_NULL(pointers)                                                                         \
    if (unlikely(!(pointers)))                                                                     \
    return 0

/* Or the compiler keeps pointers to its fields from stage to stage, on the scarce stack. */
#define FORGET_FIELDS(pointer) barrier_var(pointer)

/* BPF has no such instruction, but the CPU runs on past a load whose value nothing uses. */
XL_INLINE void prefetch(const void *line)
{
    if (line)
        (void)READ_ONCE(*(const __u32 *)line);
}

/* An index that the verifier can see is below `count`, though the compiler knew that already. */
XL_INLINE __u64 bounded(__u64 index, __u64 count)
{
    barrier_var(index);
    if (!(count & (count - 1)))
        return index % count;
    return likely(index < count) ? index : 0;
}

/* The number of the lowest bit that is set. BPF has no instruction for it. */
XL_INLINE __u32 lowest_bit(__u64 bits)
{
    static const __u8 by_de_bruijn_window[64] = {
        0,  1,  48, 2,  57, 49, 28, 3,  61, 58, 50, 42, 38, 29, 17, 4,  62, 55, 59, 36, 53, 51,
        43, 22, 45, 39, 33, 30, 24, 18, 12, 5,  63, 47, 56, 27, 60, 41, 37, 16, 54, 35, 52, 21,
        44, 32, 23, 11, 46, 26, 40, 15, 34, 20, 31, 10, 25, 14, 19, 9,  13, 8,  7,  6,
    };

    return bounded(by_de_bruijn_window[(bits & -bits) * 0x03f79d71b4cb0a89ULL >> 58], 64);
}

/*
 * Runs with `bit` as the number of each of the lowest `most` bits of the variable `bits`, and takes
 * them out of it. The verifier walks the body that many times, for each way in which it is reached.
 */
#define TAKE_BITS(bit, bits, most)                                                                 \
    XL_LOOP for (__u64 steps = 0, (bit) = 0;                                                       \
                 (bits) && steps < (most) && ((bit) = lowest_bit(bits), true);                     \
                 (bits) &= (bits)-1, steps++)

/* For a short body, near the start of a subprogram. */
#define FOR_EACH_BIT(bit, bits)                                                                    \
    XL_LOOP for (__u64 left = (bits), steps = 0, (bit) = 0;                                        \
                 left && steps < 64 && ((bit) = lowest_bit(left), true);                           \
                 left &= left - 1, steps++)

/*
 * A long body stands in a subprogram that takes one batch of rules and returns the rest. Few
 * packets match more than a batch, so that costs them one call, and not one for each rule.
 */
#define BATCH 4

#define IN_BATCHES(subprogram, packet, policy, rules, ...)                                         \
    XL_LOOP for (__u64 rest = (rules), batches = 0; rest && batches < 64 / BATCH; batches++)       \
        rest = subprogram(packet, policy, rest, ##__VA_ARGS__)
