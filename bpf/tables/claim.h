/* Giving a new key a slot in the ledger. xdplimit/priority.h says which entry makes room. */
#pragma once

#include "tables/slots.h"

/* A claim starts again if another CPU claimed a slot in the same group meanwhile. */
#define CLAIM_TRIES 16

/* The lowest ranks so far, each with its place among the candidates. */
struct victims {
    __u64 now_ms;
    __u64 of_new;
    __u64 of_others;
    __u32 new_count;
    __u32 table;
};

SUBPROGRAM int weigh_set(struct victims *victims, __u32 set, __u32 first_place)
{
    const struct xl_priorities *priorities = element(&xdplimit_prio, set);

    NOT_NULL(victims && priorities);

    const __u32 *held = control.held_slots[bounded(victims->table, XL_TABLES)];

    XL_LOOP
    for (__u32 way = 0; way < XL_SET_SLOTS; way++) {
        const union xl_priority priority = {.word = READ_ONCE(priorities->slot[way].word)};
        const __u64 now_ms = READ_ONCE(victims->now_ms);
        const __u64 rank = xl_eviction_rank(
            priority, held[bounded(priority.rule_slot, XL_ALL_SLOTS)],
            victims->table == XL_TABLE_BANS ? XL_RANK_BANS : XL_RANK_PACKETS, now_ms);
        const bool is_new = priority.worth == XL_WORTH_NEW && priority.lapse_ms > now_ms;
        __u64 *least = is_new ? &victims->of_new : &victims->of_others;

        WRITE_ONCE(victims->new_count, READ_ONCE(victims->new_count) + is_new);
        WRITE_ONCE(*least, xl_min(READ_ONCE(*least), rank | ((first_place + way) ^ XL_LAST_WAY)));
    }
    return 0;
}

/* The first free slot of a set, or XL_SET_SLOTS. */
XL_INLINE __u32 first_free(__u32 set)
{
    const union xl_tags *tags = element(&xdplimit_tags, set);

    XL_UNROLL
    for (__u32 word = 0; word < XL_SET_SLOTS / 4; word++) {
        const __u64 free = tags ? xl_equal_lanes(tags->word[word], 0) : 0;

        if (free)
            return word * 4 + lowest_bit(free) / 16;
    }
    return XL_SET_SLOTS;
}

SUBPROGRAM __u32 choose_slot(const struct key *key, __u64 now_ms)
{
    NOT_NULL(key);

    const struct xl_place place = place_of(key);

    const __u32 free = xl_free_slot(place, first_free(place.set[0]), first_free(place.set[1]));

    if (free != XL_NO_SLOT)
        return free;

    struct victims victims = {now_ms, ~0ULL, ~0ULL, 0, key->table};

    weigh_set(&victims, place.set[0], 0);
    weigh_set(&victims, place.set[1], XL_SET_SLOTS);

    const __u32 new_count = key->table == XL_TABLE_BANS ? XL_NEW_ENTRY_SLOTS : victims.new_count;

    return xl_candidate_slot(place, xl_victim_among(victims.of_new, victims.of_others, new_count));
}

XL_INLINE void reset_entry(struct xl_entry *entry, __u64 high, __u64 low, __u32 owner)
{
    WRITE_ONCE(entry->blocked_until_ms, 0);
    entry->address = (struct xl_address){high, low};
    entry->owner = owner;
    entry->refusal_mark = 0;
    xl_usage_clear(&entry->usage);
}

XL_INLINE void note_eviction(const struct key *key, union xl_priority victim, __u32 rule_slot,
                             __u64 now_ms)
{
    const __u64 table = bounded(key->table, XL_TABLES);
    const __u64 loser = bounded(victim.rule_slot, XL_ALL_SLOTS);

    if (victim.lapse_ms > now_ms + XL_RENEWAL_MS && control.forgotten_ms[table][loser] != now_ms)
        control.forgotten_ms[table][loser] = now_ms;
    if (victim.word && loser == rule_slot)
        return;
    __sync_fetch_and_add(&control.held_slots[table][bounded(rule_slot, XL_ALL_SLOTS)], 1);
    if (victim.word)
        __sync_fetch_and_add(&control.held_slots[table][loser], -1);
}

/*
 * The search runs outside the lock, where calls are allowed. `claims` proves that no other CPU has
 * put the same key in, or taken the same victim, since before the search.
 */
SUBPROGRAM bool take_slot(struct key *key, __u32 slot, __u32 rule_slot, __u64 now_ms)
{
    struct xl_entry *entry = entry_at(slot);
    union xl_tags *tags = element(&xdplimit_tags, slot / XL_SET_SLOTS);
    union xl_priority *priority = priority_at(slot);
    __s32 *unsent = unsent_at(slot);
    struct group_lock *group = lock_at(slot);
    union xl_priority victim = {.rule_slot = rule_slot, .lapse_ms = now_ms + XL_RENEWAL_MS};

    NOT_NULL(key && entry && tags && priority && unsent && group);
    /* Three misses at once, and none under the lock. */
    prefetch(entry);
    prefetch(unsent);
    prefetch(priority);
    bpf_spin_lock(&group->lock);

    const bool undisturbed = (__u16)group->claims == key->claims;

    if (undisturbed) {
        WRITE_ONCE(*unsent, 0);
        reset_entry(entry, key->address.high, key->address.low, key->owner);
        victim.word = __sync_lock_test_and_set(&priority->word, victim.word);
        tags->slot[slot % XL_SET_SLOTS] = xl_fingerprint(key->hash);
        key->slot = slot;
        /* Returns the old value, which makes it a full barrier. */
        __sync_lock_test_and_set(&group->claims, group->claims + 1);
    }
    bpf_spin_unlock(&group->lock);
    if (undisturbed)
        note_eviction(key, victim, rule_slot, now_ms);
    return undisturbed;
}

/* Finds the key or puts it in, with nothing spent. Fails only by losing every race. */
SUBPROGRAM bool claim(struct key *key, __u32 rule_slot, __u64 now_ms)
{
    struct group_lock *group = key ? lock_at(place_of(key).set[0] * XL_SET_SLOTS) : NULL;

    XL_LOOP
    for (__u32 tried = 0; key && group && tried < CLAIM_TRIES; tried++) {
        /* An atomic read orders the search after it on any CPU. */
        key->claims = __sync_fetch_and_add(&group->claims, 0);
        if (locate(key) || take_slot(key, choose_slot(key, now_ms), rule_slot, now_ms))
            return true;
    }
    return false;
}
