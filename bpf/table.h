/* Finding and claiming slots in the ledger's tables. */
#pragma once

#include "maps.h"

/* More false tags than this in two sets will not happen: each has a chance of 2^-11. */
#define TAG_MATCHES 4

/* A claim starts again if another CPU claimed a slot in the same group meanwhile. */
#define CLAIM_TRIES 8

/* Entries that are held may fill this many of a key's 32 slots; the rest stay open to new keys. */
#define MOST_HELD 24

/* A key, and where it was found. */
struct visit {
    struct xl_key key;
    __u64 hash;
    __u32 slot;
    __u16 table;  /* enum xl_table */
    __u16 claims; /* of its group, when a claim began */
};

XL_INLINE struct xl_entry *entry_at(__u32 slot)
{
    const volatile struct xl_extent *tables = setup.geometry.tables;
    const __u32 packet_sets = tables[XL_TABLE_REQUESTS].first_set;

    if (slot / XL_SET_SLOTS < packet_sets)
        return element(&xdplimit_ledger, xl_entry_index(slot, packet_sets));
    if (!FOR_REQUESTS || slot == XL_NO_SLOT)
        return NULL;
    return element(&xdplimit_rq_ledger,
                   xl_entry_index(slot - packet_sets * XL_SET_SLOTS,
                                  tables[XL_TABLE_REQUESTS].sets + tables[XL_TABLE_API_KEYS].sets));
}

XL_INLINE union xl_tags *tags_of(__u32 set)
{
    return LEDGER_ELEMENT(tags, XL_SET_SLOTS, set);
}

XL_INLINE __s32 *unsent_of(__u32 slot)
{
    struct xl_unsent *unsent = LEDGER_ELEMENT(unsent, XL_SET_SLOTS, slot / XL_SET_SLOTS);

    return unsent ? &unsent->slot[slot % XL_SET_SLOTS] : NULL;
}

XL_INLINE void add_unsent(__u32 slot, __s32 amount)
{
    __s32 *unsent = unsent_of(slot);

    if (unsent)
        __sync_fetch_and_add(unsent, amount);
}

/* Bit 16 * lane + word stands for slot 4 * word + lane. */
XL_INLINE __u64 equal_tags(const union xl_tags *tags, __u64 pattern)
{
    return xl_equal_lanes(tags->word[0], pattern) >> 15 |
           xl_equal_lanes(tags->word[1], pattern) >> 14 |
           xl_equal_lanes(tags->word[2], pattern) >> 13 |
           xl_equal_lanes(tags->word[3], pattern) >> 12;
}

XL_INLINE struct xl_place place_of(const struct visit *visit)
{
    const volatile struct xl_extent *extent = &setup.geometry.tables[visit->table % XL_TABLES];

    return xl_place_of(visit->hash, extent->first_set, extent->sets);
}

XL_INLINE bool holds(const struct xl_entry *entry, const struct xl_key *key)
{
    return !((entry->address.high ^ key->address.high) | (entry->address.low ^ key->address.low) |
             (entry->owner ^ key->owner));
}

/* Takes no lock and writes nothing shared. The entry may go to another key at any time. */
XL_INLINE struct xl_entry *find(struct visit *visit)
{
    const struct xl_place place = place_of(visit);
    const union xl_tags *first = tags_of(place.set[0]);
    const union xl_tags *second = tags_of(place.set[1]);
    const __u64 pattern = xl_lanes_of(place.tag);

    visit->slot = XL_NO_SLOT;
    if (!first || !second)
        return NULL;

    __u64 matches = equal_tags(first, pattern) | equal_tags(second, pattern) << 4;

    XL_LOOP
    for (__u32 tried = 0; tried < TAG_MATCHES && matches; tried++, matches &= matches - 1) {
        const __u32 bit = lowest_bit(matches);
        const __u32 set = place.set[0] ^ ((place.set[0] ^ place.set[1]) & -(bit >> 2 & 1));
        const __u32 slot = set * XL_SET_SLOTS + bit % 4 * 4 + bit / 16;
        struct xl_entry *entry = entry_at(slot);

        if (entry && holds(entry, &visit->key)) {
            visit->slot = slot;
            return entry;
        }
    }
    return NULL;
}

SUBPROGRAM bool locate(struct visit *visit)
{
    return visit && find(visit);
}

XL_INLINE struct xl_standing *standing_of(__u32 slot)
{
    struct xl_standings *standings = LEDGER_ELEMENT(stand, XL_SET_SLOTS, slot / XL_SET_SLOTS);

    return standings ? &standings->slot[slot % XL_SET_SLOTS] : NULL;
}

XL_INLINE struct group_lock *lock_of(__u32 slot)
{
    return LEDGER_ELEMENT(locks, XL_GROUP_SLOTS, slot / XL_GROUP_SLOTS);
}

/* The best victims so far, each as its merit << 8 | its place among the 32 slots; 0 for none. */
struct victims {
    __u64 now_ms;
    __u64 unheld;
    __u64 held;
    __u64 held_count;
};

/* Best is a free slot in the emptier set, then the entry seen least recently. */
SUBPROGRAM int weigh_set(struct victims *victims, __u32 set, __u32 first_place)
{
    const union xl_tags *tags = tags_of(set);
    const struct xl_standings *standings = LEDGER_ELEMENT(stand, XL_SET_SLOTS, set);

    if (!victims || !tags || !standings)
        return 0;
    XL_LOOP
    for (__u64 way = 0; way < XL_SET_SLOTS; way++) {
        const struct xl_standing *standing = &standings->slot[way];
        const __u64 now_ms = READ_ONCE(victims->now_ms);
        __u64 *best = &victims->unheld;
        __u64 merit;

        if (!tags->slot[way]) {
            merit = ~way;
        } else if (standing->held_until > now_ms >> XL_HELD_SHIFT) {
            merit = ~standing->held_until + 1ULL;
            best = &victims->held;
            WRITE_ONCE(victims->held_count, READ_ONCE(victims->held_count) + 1);
        } else {
            /* Another CPU's clock may be a little ahead. */
            merit = (__u32)(now_ms >> XL_SEEN_SHIFT) + 256 - standing->seen + 1ULL;
        }
        WRITE_ONCE(*best, xl_max(READ_ONCE(*best), merit << 8 | (first_place + way)));
    }
    return 0;
}

/* A ban is never given up before its end. */
SUBPROGRAM __u32 choose_victim(const struct visit *visit, __u64 now_ms)
{
    if (!visit)
        return XL_NO_SLOT;

    const struct xl_place place = place_of(visit);
    struct victims victims = {.now_ms = now_ms};

    weigh_set(&victims, place.set[0], 0);
    weigh_set(&victims, place.set[1], XL_SET_SLOTS);

    const bool crowded = visit->table != XL_TABLE_BANS && victims.held_count > MOST_HELD;
    const __u64 best = crowded ? victims.held : victims.unheld;

    if (!best)
        return XL_NO_SLOT;
    return (best & XL_SET_SLOTS ? place.set[1] : place.set[0]) * XL_SET_SLOTS + best % XL_SET_SLOTS;
}

XL_INLINE void reset_entry(struct xl_entry *entry, const struct xl_key *key)
{
    WRITE_ONCE(entry->blocked_until_ms, 0);
    entry->address = key->address;
    entry->owner = key->owner;
    entry->held = false;
    xl_usage_clear(&entry->usage);
}

/* Reads what choosing a victim will, so that the CPU waits for memory once. */
XL_INLINE void warm_standings(const struct visit *visit)
{
    const struct xl_place place = place_of(visit);

    for (__u32 choice = 0; choice < 2; choice++) {
        const struct xl_standings *standings =
            LEDGER_ELEMENT(stand, XL_SET_SLOTS, place.set[choice]);

        if (standings) {
            (void)READ_ONCE(standings->slot[0].seen);
            (void)READ_ONCE(standings->slot[XL_SET_SLOTS - 1].seen);
        }
    }
}

/* Looks for the key. An atomic read of `claims` orders the search after it on any CPU. */
SUBPROGRAM bool begin_claim(struct visit *visit)
{
    struct group_lock *group = visit ? lock_of(place_of(visit).set[0] * XL_SET_SLOTS) : NULL;

    if (!visit)
        return false;
    warm_standings(visit);
    visit->claims = group ? __sync_fetch_and_add(&group->claims, 0) : 0;
    return locate(visit);
}

/*
 * The search runs outside the lock, where calls are allowed. `claims` proves that no other CPU has
 * put the same key in, or taken the same victim, since before the search.
 */
SUBPROGRAM bool take_slot(struct visit *visit, __u32 slot, __u64 now_ms, __u32 held_until)
{
    struct xl_entry *entry = entry_at(slot);
    union xl_tags *tags = tags_of(slot / XL_SET_SLOTS);
    struct xl_standing *standing = standing_of(slot);
    __s32 *unsent = unsent_of(slot);
    struct group_lock *group = lock_of(slot);

    if (!visit || !entry || !tags || !standing || !unsent || !group)
        return false;
    /* Two misses at once, and neither under the lock. */
    (void)READ_ONCE(entry->owner);
    (void)READ_ONCE(*unsent);
    bpf_spin_lock(&group->lock);

    const bool undisturbed = (__u16)group->claims == visit->claims;

    if (undisturbed) {
        WRITE_ONCE(*unsent, 0);
        reset_entry(entry, &visit->key);
        *standing = (struct xl_standing){(__u32)(now_ms >> XL_SEEN_SHIFT), held_until};
        tags->slot[slot % XL_SET_SLOTS] = place_of(visit).tag;
        visit->slot = slot;
        /* Returns the old value, which makes it a full barrier. */
        __sync_lock_test_and_set(&group->claims, group->claims + 1);
    }
    bpf_spin_unlock(&group->lock);
    return undisturbed;
}

/* Finds the key or puts it in, with nothing spent. */
XL_INLINE bool claim(struct visit *visit, __u64 now_ms, __u32 held_until)
{
    XL_LOOP
    for (__u32 tried = 0; tried < CLAIM_TRIES; tried++) {
        if (begin_claim(visit))
            return true;

        const __u32 victim = choose_victim(visit, now_ms);

        if (victim == XL_NO_SLOT)
            break;
        if (take_slot(visit, victim, now_ms, held_until))
            return true;
    }
    return false;
}
