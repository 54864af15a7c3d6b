/*
 * The per-source counters. An update of `sources` costs more than all the rest of a drop, so each
 * CPU paces them, and past that pace counts in its memos, which commands add in.
 */
#pragma once

#include "keys.h"
#include "memos.h"

/* Both paces are 2,500 a second. A source that finds no room is counted from a later packet on. */
#define PACE_US          400
#define UPDATE_BURST_US  (4096 * PACE_US)
#define NEW_KEY_BURST_US (16384 * PACE_US)

enum tally {
    TALLY_PASSED,
    TALLY_DROPPED,
    TALLY_OBSERVED,
};

/* What to add to one source's counters. */
struct posting {
    struct xl_source_key key;
    __u64 seen_ms;
    __u32 counts[3]; /* by enum tally */
    __u32 urgent;    /* exempt from the pace of new keys */
};

XL_INLINE bool take_pace(__u64 *spent_until_us, __u64 burst_us, __u64 now_ms)
{
    if (*spent_until_us >= now_ms * 1000 + burst_us)
        return false;
    *spent_until_us = xl_max(*spent_until_us, now_ms * 1000) + PACE_US;
    return true;
}

/* Returns whether `sources` took it. */
XL_INLINE bool post(const struct posting *posting, __u64 now_ms)
{
    static const struct xl_source_counters none;
    struct xl_cpu *cpu = element(&xdplimit_cpu, 0);

    if (!cpu)
        return false;

    const struct xl_source_key *key = &posting->key;
    struct xl_source_counters *counters = bpf_map_lookup_elem(&xdplimit_source, key);

    if (!counters &&
        (posting->urgent || take_pace(&cpu->new_keys_until_us, NEW_KEY_BURST_US, now_ms))) {
        bpf_map_update_elem(&xdplimit_source, key, &none, BPF_NOEXIST);
        counters = bpf_map_lookup_elem(&xdplimit_source, key);
    }
    if (!counters)
        return false;
    counters->passed += posting->counts[TALLY_PASSED];
    counters->dropped += posting->counts[TALLY_DROPPED];
    counters->observed += posting->counts[TALLY_OBSERVED];
    counters->seen_ms = xl_max(counters->seen_ms, posting->seen_ms);
    return true;
}

XL_INLINE void write_address(struct xl_source_key *key, __u64 high, __u64 low)
{
    const __be64 words[2] = {bpf_cpu_to_be64(high), bpf_cpu_to_be64(low)};

    __builtin_memcpy(key->address, words, sizeof(words));
}

SUBPROGRAM int post_memo(struct xl_memo *memo, __u64 now_ms)
{
    if (!memo)
        return 0;

    struct posting posting = {
        .key = {.rule_id = xl_memo_rule_id(memo->name),
                .kind = xl_memo_family(memo->name),
                .prefix_length = xl_memo_prefix_length(memo->name)},
        .seen_ms = xl_memo_seen_ms(memo, now_ms),
        .counts = {memo->passed, memo->dropped},
        .urgent = (memo->passed | memo->dropped) >= XL_MEMO_MOST_COUNTED,
    };

    write_address(&posting.key, memo->address, 0);
    if (post(&posting, now_ms) || posting.urgent) {
        memo->passed = 0;
        memo->dropped = 0;
    }
    return 0;
}

/* Returns whether the memo was due. */
XL_INLINE bool post_memo_if_due(struct xl_memo *memo, bool is_full, __u64 now_ms)
{
    struct xl_cpu *cpu = element(&xdplimit_cpu, 0);

    if (!cpu || !(is_full || take_pace(&cpu->updates_until_us, UPDATE_BURST_US, now_ms)))
        return false;
    post_memo(memo, now_ms);
    return true;
}

/* For a packet that fits_memo(). Returns whether the memo is full. */
XL_INLINE bool count_in_memo(struct xl_memo *memo, const struct packet *packet, enum tally tally)
{
    const __u32 count = (tally == TALLY_PASSED ? memo->passed : memo->dropped) + packet->segments;

    if (tally == TALLY_PASSED)
        memo->passed = count;
    else
        memo->dropped = count;
    memo->seen_ms = packet->now_ms;
    return count >= XL_MEMO_MOST_COUNTED;
}

XL_INLINE bool fits_memo(const struct packet *packet)
{
    return packet->segments <= XL_MEMO_MOST_COUNTED;
}

/* Whom to count a packet for, and what its verdict has taught. */
struct source {
    struct xl_address address;
    __u64 refusal; /* as in a memo */
    __u32 slot;
    __u32 rule_id;
    __u8 kind; /* enum xl_key_kind */
    __u8 prefix_length;
    __u8 unused[6];
};

XL_INLINE __u32 memo_name_of(const struct source *source)
{
    return xl_memo_name(source->rule_id, source->kind, source->prefix_length);
}

/* For a source that has none. Fails if all the memos open to it are in use. */
SUBPROGRAM bool make_memo(const struct source *source, __u64 now_ms)
{
    if (!source)
        return false;

    const __u32 home = memo_home(first_memo_line(), source->address.high, memo_name_of(source));
    struct xl_memo *memo = idle_memo(home, now_ms);

    if (!memo)
        memo = idle_memo(memo_neighbour(home), now_ms);
    if (!memo)
        return false;
    /* One packet is all that a forged source leaves, and is not worth an update. */
    if (memo->passed + memo->dropped > 1)
        post_memo(memo, now_ms);
    *memo = (struct xl_memo){.address = source->address.high, .name = memo_name_of(source)};
    return true;
}

/* Returns whether the source has a memo. */
SUBPROGRAM bool count_by_memo(const struct packet *packet, const struct source *source,
                              enum tally tally)
{
    if (!packet || !source)
        return false;

    struct xl_memo *memo = find_memo(first_memo_line(), source->address.high, memo_name_of(source));

    if (!memo)
        return false;
    memo->refusal = source->refusal;
    memo->slot = source->slot;
    post_memo_if_due(memo, count_in_memo(memo, packet, tally), packet->now_ms);
    return true;
}

SUBPROGRAM int count_by_posting(const struct packet *packet, const struct source *source,
                                enum tally tally)
{
    if (!packet || !source)
        return 0;

    struct posting posting = {
        .key = {.rule_id = source->rule_id,
                .kind = source->kind,
                .prefix_length = source->prefix_length},
        .seen_ms = packet->now_ms,
        .counts = {tally == TALLY_PASSED ? packet->segments : 0,
                   tally == TALLY_DROPPED ? packet->segments : 0,
                   tally == TALLY_OBSERVED ? packet->segments : 0},
    };

    write_address(&posting.key, source->address.high, source->address.low);
    return post(&posting, packet->now_ms);
}

/* A request runs where a packet may interrupt it, so it must leave the memos alone. */
XL_INLINE void count_source(const struct packet *packet, const struct source *source,
                            enum tally tally)
{
    const bool suits_memo = !FOR_REQUESTS && tally != TALLY_OBSERVED &&
                            source->prefix_length <= 64 && fits_memo(packet);

    if (suits_memo && count_by_memo(packet, source, tally))
        return;
    if (suits_memo && make_memo(source, packet->now_ms))
        count_by_memo(packet, source, tally);
    else
        count_by_posting(packet, source, tally);
}
