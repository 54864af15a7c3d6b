/* Finding a key's slot in the ledger: see xdplimit/ledger.h. */
#pragma once

#include "tables/keys.h"

/* More false tags than this in one set will not happen: each has a chance of 2^-12. */
#define TAG_MATCHES 3

#define LEDGER_SETS                                                                                \
    (setup.geometry.tables[XL_TABLE_BANS].first_set + setup.geometry.tables[XL_TABLE_BANS].sets)

XL_INLINE struct xl_entry *entry_at(__u32 slot)
{
    return slot == XL_NO_SLOT ? NULL : element(&xdplimit_ledger, xl_entry_index(slot, LEDGER_SETS));
}

XL_INLINE union xl_priority *priority_at(__u32 slot)
{
    struct xl_priorities *priorities = element(&xdplimit_prio, slot / XL_SET_SLOTS);

    return priorities ? &priorities->slot[slot % XL_SET_SLOTS] : NULL;
}

XL_INLINE __s32 *unsent_at(__u32 slot)
{
    struct xl_unsent *unsent = element(&xdplimit_unsent, slot / XL_SET_SLOTS);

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
    return element(&xdplimit_locks,
                   slot < XL_TOTAL_SLOTS ? slot : XL_TOTAL_SLOTS + slot / XL_GROUP_SLOTS);
}

XL_INLINE struct xl_place place_of(const struct key *key)
{
    const volatile struct xl_extent *extent =
        &setup.geometry.tables[bounded(key->table, XL_TABLE_BANS + 1)];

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

XL_INLINE bool locate_in_set(struct key *key, __u32 set, __u64 pattern)
{
    const union xl_tags *tags = element(&xdplimit_tags, set);

    if (!tags)
        return false;

    /* Bit 16 * lane + word stands for slot 4 * word + lane. */
    __u64 matches = xl_equal_lanes(tags->word[0], pattern) >> 15 |
                    xl_equal_lanes(tags->word[1], pattern) >> 14 |
                    xl_equal_lanes(tags->word[2], pattern) >> 13 |
                    xl_equal_lanes(tags->word[3], pattern) >> 12;

    XL_LOOP
    for (__u32 tried = 0; tried < TAG_MATCHES && matches; tried++, matches &= matches - 1) {
        const __u32 bit = lowest_bit(matches);

        key->slot = set * XL_SET_SLOTS + bit % 4 * 4 + bit / 16;

        const struct xl_entry *entry = entry_at(key->slot);

        if (likely(entry && holds(entry, key)))
            return true;
    }
    return false;
}

/*
 * Sets the key's slot, and returns whether it has one. Takes no lock and writes nothing shared, so
 * the slot may go to another key at any time.
 */
SUBPROGRAM bool locate(struct key *key)
{
    NOT_NULL(key);

    const struct xl_place place = place_of(key);
    const __u64 pattern = xl_lanes_of(place.tag);

    if (locate_in_set(key, place.set[0], pattern) || locate_in_set(key, place.set[1], pattern))
        return true;
    key->slot = XL_NO_SLOT;
    return false;
}

XL_INLINE struct xl_entry *locate_entry(struct key *key)
{
    return locate(key) ? entry_at(key->slot) : NULL;
}

/* Sets the key's slot. That of a total may be another rule's until its first charge. */
XL_INLINE struct xl_entry *locate_budget(const struct xl_rule *rule, struct key *key)
{
    if (!rule->per_total)
        return locate_entry(key);

    struct xl_entry *total = entry_at(rule->slot);

    key->slot = rule->slot;
    return total && total->owner == rule->ledger_id << XL_KEY_ID_SHIFT ? total : NULL;
}

/* Its blocked_until_ms, unless that was worked out under another limit. */
XL_INLINE __u64 blocked_of(const struct xl_entry *entry, const struct xl_rule *rule)
{
    return entry && entry->revision == rule->revision ? READ_ONCE(entry->blocked_until_ms) : 0;
}

XL_INLINE bool is_blocked(__u64 blocked, __u64 now_ms, bool is_reserving)
{
    return now_ms < blocked % XL_NOTED && (is_reserving || !(blocked & XL_RESERVED));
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
