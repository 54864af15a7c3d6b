/* Finding a key's slot in the ledger's tables. */
#pragma once

#include "keys.h"

/* More false tags than this in one set will not happen: each has a chance of 2^-12. */
#define TAG_MATCHES 3

#define PACKET_SETS (setup.geometry.tables[XL_TABLE_REQUESTS].first_set)

#define SET_ELEMENT(array, set) element(&xdplimit_##array, set)

XL_INLINE struct xl_entry *entry_at(__u32 slot)
{
    if (slot / XL_SET_SLOTS < PACKET_SETS)
        return element(&xdplimit_ledger, xl_entry_index(slot, PACKET_SETS));
    return NULL;
}

XL_INLINE union xl_priority *priority_at(__u32 slot)
{
    struct xl_priorities *priorities = SET_ELEMENT(prio, slot / XL_SET_SLOTS);

    return priorities ? &priorities->slot[slot % XL_SET_SLOTS] : NULL;
}

XL_INLINE __s32 *unsent_at(__u32 slot)
{
    struct xl_unsent *unsent = SET_ELEMENT(unsent, slot / XL_SET_SLOTS);

    return unsent ? &unsent->slot[slot % XL_SET_SLOTS] : NULL;
}

XL_INLINE void add_unsent(__u32 slot, __s32 amount)
{
    __s32 *unsent = unsent_at(slot);

    if (unsent)
        __sync_fetch_and_add(unsent, amount);
}

XL_INLINE struct group_lock *lock_at(__u32 slot)
{
    const __u32 index = slot < XL_TOTAL_SLOTS ? slot : XL_TOTAL_SLOTS + slot / XL_GROUP_SLOTS;

    return element(&xdplimit_locks, index);
}

XL_INLINE struct xl_place place_of(const struct key *key)
{
    const volatile struct xl_extent *extent =
        &setup.geometry.tables[bounded(key->table, XL_TABLES)];

    return xl_place_of(key->hash, extent->first_set, extent->sets);
}

/* A total has no address, and is the same for both families. */
XL_INLINE bool holds(const struct xl_entry *entry, const struct key *key)
{
    if (key->slot < XL_TOTAL_SLOTS)
        return entry->owner == (key->owner & ~XL_KEY_KIND_MASK);
    return !((entry->address.high ^ key->address.high) | (entry->address.low ^ key->address.low) |
             (entry->owner ^ key->owner));
}

XL_INLINE struct xl_entry *find_in_set(struct key *key, __u32 set, __u64 pattern)
{
    const union xl_tags *tags = SET_ELEMENT(tags, set);

    if (!tags)
        return NULL;

    /* Bit 16 * lane + word stands for slot 4 * word + lane. */
    __u64 matches = xl_equal_lanes(tags->word[0], pattern) >> 15 |
                    xl_equal_lanes(tags->word[1], pattern) >> 14 |
                    xl_equal_lanes(tags->word[2], pattern) >> 13 |
                    xl_equal_lanes(tags->word[3], pattern) >> 12;

    XL_LOOP
    for (__u32 tried = 0; tried < TAG_MATCHES && matches; tried++, matches &= matches - 1) {
        const __u32 bit = lowest_bit(matches);

        key->slot = set * XL_SET_SLOTS + bit % 4 * 4 + bit / 16;

        struct xl_entry *entry = entry_at(key->slot);

        if (likely(entry && holds(entry, key)))
            return entry;
    }
    return NULL;
}

/*
 * Sets the key's slot, and returns whether it has one. Takes no lock and writes nothing shared, so
 * the slot may go to another key at any time.
 */
SUBPROGRAM bool locate(struct key *key)
{
    if (!key)
        return false;

    const struct xl_place place = place_of(key);
    const __u64 pattern = xl_lanes_of(place.tag);

    if (find_in_set(key, place.set[0], pattern) || find_in_set(key, place.set[1], pattern))
        return true;
    key->slot = XL_NO_SLOT;
    return false;
}

XL_INLINE struct xl_entry *find(struct key *key)
{
    return locate(key) ? entry_at(key->slot) : NULL;
}

/* The rule's slot stays, so that a race with another key's claim cannot miscount held_slots. */
XL_INLINE void set_priority(__u32 slot, __u32 worth, __u64 lapse_ms)
{
    union xl_priority *place = priority_at(slot);

    if (!place)
        return;

    const union xl_priority before = {.word = READ_ONCE(place->word)};
    const union xl_priority after = {.rule_slot = before.rule_slot,
                                     .worth = worth,
                                     .lapse_ms = xl_min(lapse_ms, XL_LATEST_LAPSE_MS)};

    if (before.word && before.word != after.word)
        __sync_val_compare_and_swap(&place->word, before.word, after.word);
}

/* Sets the key's slot. A total is always there, though it may have been another rule's. */
XL_INLINE struct xl_entry *find_budget(const struct xl_rule *rule, struct key *key)
{
    if (!rule->per_total)
        return find(key);
    key->slot = rule->slot;

    struct xl_entry *total = entry_at(rule->slot);

    return total && holds(total, key) ? total : NULL;
}

XL_INLINE bool is_blocked(const struct xl_entry *entry, const struct xl_rule *rule, __u64 now_ms,
                          bool is_reserving)
{
    const __u64 word = READ_ONCE(entry->blocked_until_ms);

    return now_ms < word % XL_NOTED && entry->revision == rule->revision &&
           (is_reserving || !(word & XL_RESERVED));
}

/* For an entry that is blocked. */
XL_INLINE void recall_refusal(struct packet *packet, const struct xl_entry *entry)
{
    const __u64 word = READ_ONCE(entry->blocked_until_ms);

    packet->refused_until_ms = word & XL_RESERVED ? 0 : word % XL_NOTED;
    packet->is_noted = !!(word & XL_NOTED);
}
