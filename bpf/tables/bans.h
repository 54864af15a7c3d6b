/* The bans by rules, which have a table of the ledger to themselves. */
#pragma once

#include "lib/clock.h"
#include "tables/claim.h"

XL_INLINE struct key *make_ban_key(struct packet *packet, const struct xl_rule *rule)
{
    struct key *key = &packet->other_key;

    /* A ban's owner stays when the rule's prefix length changes, so nothing may be kept. */
    key->owner = 0;
    key->table = XL_TABLE_BANS;
    make_key(key, packet, rule, rule->id, 0);
    return key;
}

XL_INLINE bool is_in_force(const struct xl_entry *entry, const struct key *key, __u64 now_ms)
{
    return now_ms < READ_ONCE(entry->ban.end_ms) && entry->ban.prefix_length == key_length(key);
}

/* Returns whether the ban is new. */
SUBPROGRAM bool impose_ban(const struct packet *packet, const struct xl_rule *rule, struct key *key,
                           __u64 end_ms, __u64 start_utc_ms)
{
    struct xl_stats *stats = element(&xdplimit_stats, 0);

    NOT_NULL(packet && rule && key && stats);
    if (!claim(key, rule->slot, packet->now_ms)) {
        stats->bans_missed++;
        return false;
    }

    struct xl_entry *entry = entry_at(key->slot);
    struct group_lock *group = lock_at(key->slot);

    if (!entry || !group)
        return false;
    extend(&control.rule_bans_end_ms[rule->slot % XL_RULE_SLOTS], end_ms);
    extend(&control.bans_end_ms, end_ms);
    bpf_spin_lock(&group->lock);

    const bool is_new = holds(entry, key) && !is_in_force(entry, key, packet->now_ms);

    if (is_new) {
        entry->refusal_mark = false;
        entry->ban.start_utc_ms = start_utc_ms;
        entry->ban.prefix_length = key_length(key);
        WRITE_ONCE(entry->ban.end_ms, end_ms);
    }
    bpf_spin_unlock(&group->lock);
    if (!is_new)
        return false;
    set_priority(key->slot, XL_WORTH_NEW, end_ms);
    __sync_fetch_and_add(&control.rule_bans_serial, 1);
    return true;
}
