/* From a rule's refusals to its ban. */
#pragma once

#include "bans.h"
#include "rules.h"

/* The latest end of any ban is raised this much too far, so that CPUs seldom write it. */
#define END_MARGIN_MS 1000
#define EXTEND_TRIES  4

/* A short ban must not overwrite a long one's end. Too late an end only costs lookups. */
XL_INLINE void extend(__u64 *latest_ms, __u64 end_ms)
{
    XL_LOOP
    for (__u32 tried = 0; tried < EXTEND_TRIES; tried++) {
        const __u64 was_ms = READ_ONCE(*latest_ms);
        const __u64 next_ms = xl_max(end_ms, end_ms + END_MARGIN_MS);

        if (was_ms >= end_ms || __sync_val_compare_and_swap(latest_ms, was_ms, next_ms) == was_ms)
            return;
    }
    WRITE_ONCE(*latest_ms, XL_FOREVER);
}

/* Bans other_key, and sets its slot. Returns whether the ban is new. */
SUBPROGRAM bool impose_ban(struct packet *packet, const struct xl_rule *rule, __u64 end_ms,
                           __u64 start_utc_ms)
{
    struct xl_control *control = element(&xdplimit_ctl, 0);
    struct xl_stats *stats = element(&xdplimit_stats, 0);

    if (!packet || !rule || !control || !stats)
        return false;

    struct key *key = &packet->other_key;

    if (!claim(key, rule->slot, packet->now_ms)) {
        stats->bans_missed++;
        return false;
    }

    struct xl_entry *entry = entry_at(key->slot);
    struct group_lock *group = lock_at(key->slot);

    if (!entry || !group)
        return false;
    extend(&control->rule_bans_end_ms[rule->slot % XL_RULE_SLOTS], end_ms);
    extend(&control->bans_end_ms, end_ms);
    bpf_spin_lock(&group->lock);

    const bool is_new = holds(entry, key) && !is_in_force(entry, key, packet->now_ms);

    if (is_new) {
        entry->refusal_mark = false;
        entry->ban.start_utc_ms = start_utc_ms;
        entry->ban.prefix_length = key_length(key);
        WRITE_ONCE(entry->ban.end_ms, end_ms);
    }
    bpf_spin_unlock(&group->lock);
    if (is_new)
        set_priority(key->slot, XL_WORTH_NEW, end_ms);
    return is_new;
}

/* Counts a refusal toward the rule's ban. Returns whether it was the last that the rule allows. */
SUBPROGRAM bool strike(struct packet *packet, const struct xl_policy *policy,
                       const struct xl_rule *rule)
{
    if (!packet || !policy || !rule)
        return false;

    struct key *key = &packet->other_key;

    make_key(key, packet, rule, rule->ledger_id, XL_KEY_STRIKES);
    /* Under a limit of 0, the guard has yet to ask whether the source is real. */
    if (!locate(key) && !rule->limit.amount && !admit_newcomer(packet, policy, 1))
        return false;
    if (rule->strikes.amount <= packet->segments)
        return true;
    packet->refused_until_ms = 0;
    if (charge(packet, rule, key, packet->segments) && !packet->refused_until_ms)
        return false;
    refund(rule, key, 0);
    return true;
}

/* The bans of a temporary rule end with it. */
XL_INLINE __u64 ban_term_ms(const struct packet *packet, const struct xl_rule *rule)
{
    return rule->end_ms == XL_FOREVER ? rule->ban_ms
                                      : xl_min(rule->ban_ms, rule->end_ms - packet->now_ms);
}

/* For a refusal by a rule that bans, once it has been counted. */
XL_INLINE void punish(struct packet *packet, const struct xl_policy *policy, __u32 number)
{
    const struct xl_rule *rule = rule_at(policy, number);

    if (!strike(packet, policy, rule))
        return;
    make_ban_key(packet, rule);
    if (!impose_ban(packet, rule,
                    xl_min(xl_max(packet->now_ms + rule->ban_ms, rule->ban_ms), rule->end_ms),
                    clock_utc(packet)))
        return;
    if (rule->sharing != XL_LOCAL)
        add_unsent(packet->other_key.slot, 1);
    log_event(packet, policy, number, XL_EVENT_BAN, ban_term_ms(packet, rule));
}
