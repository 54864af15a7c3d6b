/* SipHash-2-4, for what must stay secret from someone who sees its results. */
#pragma once

#include "xdplimit/base.h"

struct xl_siphash {
    __u64 v[4];
};

XL_INLINE __u64 xl_rotated(__u64 word, __u32 bits)
{
    return word << bits | word >> (64 - bits);
}

XL_INLINE void xl_sip_rounds(struct xl_siphash *state, __u32 rounds)
{
    __u64 *v = state->v;

    XL_UNROLL
    for (__u32 half = 0; half < 2 * rounds; half++) {
        const __u32 a = half % 2 * 2, b = 2 - a;

        v[a] += v[1];
        v[b] += v[3];
        v[1] = xl_rotated(v[1], half % 2 ? 17 : 13) ^ v[a];
        v[3] = xl_rotated(v[3], half % 2 ? 21 : 16) ^ v[b];
        v[a] = xl_rotated(v[a], 32);
    }
}

XL_INLINE struct xl_siphash xl_siphash_start(__u64 k0, __u64 k1)
{
    return (struct xl_siphash){{k0 ^ 0x736f6d6570736575ULL, k1 ^ 0x646f72616e646f6dULL,
                                k0 ^ 0x6c7967656e657261ULL, k1 ^ 0x7465646279746573ULL}};
}

/* The message is its words in little-endian order. */
XL_INLINE void xl_siphash_add(struct xl_siphash *state, __u64 word)
{
    state->v[3] ^= word;
    xl_sip_rounds(state, 2);
    state->v[0] ^= word;
}

/* For a message of `words` words and then the four bytes of `tail`. */
XL_INLINE __u64 xl_siphash_end(struct xl_siphash *state, __u32 words, __u32 tail)
{
    xl_siphash_add(state, (words * 8ULL + sizeof(tail)) << 56 | tail);
    state->v[2] ^= 0xff;
    xl_sip_rounds(state, 4);
    return state->v[0] ^ state->v[1] ^ state->v[2] ^ state->v[3];
}
