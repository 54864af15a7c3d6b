/* Bans: by hand, in a hash map that commands keep, and by rules, in the ledger's table of bans. */
#pragma once

#include "events.h"
#include "newcomers.h"

/* The latest end of any ban is raised this much too far, so that CPUs seldom write it. */
#define END_MARGIN_MS 1000
#define EXTEND_TRIES  4

SUBPROGRAM bool is_prefix_banned(const struct packet *packet, __u32 length)
{
    if (!packet)
        return false;

    const struct xl_address mask = xl_netmask(length);
    const struct xl_hand_ban_key key = {
        .address = {packet->source.high & mask.high, packet->source.low & mask.low},
        .family = packet->family,
        .prefix_length = length,
    };
    const struct xl_hand_ban *ban = bpf_map_lookup_elem(&xdplimit_bans, &key);

    return ban && ban->end_ms > packet->now_ms;
}

/* One lookup for each prefix length in use, so a ban that has ended never hides a wider one. */
SUBPROGRAM bool is_banned_at_lengths(const struct packet *packet, __u64 lengths, __u32 first)
{
    FOR_EACH_BIT(length, lengths)
        if (is_prefix_banned(packet, first + length))
            return true;
    return false;
}

XL_INLINE bool is_banned_by_hand(const struct xl_control *control, const struct packet *packet)
{
    if (likely(control->hand_bans_end_ms <= packet->now_ms))
        return false;

    const __u16 mark = xl_ban_mark(family_of(packet), packet->source.high);

    if (!(control->hand_ban_marks[mark / 64] >> mark % 64 & 1))
        return false;

    const __u64 *lengths = control->hand_ban_lengths[family_of(packet)];

    return (lengths[0] && is_banned_at_lengths(packet, lengths[0], 0)) ||
           (lengths[1] && is_banned_at_lengths(packet, lengths[1], 64)) ||
           (lengths[2] && is_prefix_banned(packet, 128));
}

XL_INLINE bool is_in_force(const struct xl_entry *ban, __u16 length, __u64 now_ms)
{
    return now_ms < READ_ONCE(ban->blocked_until_ms) && ban->revision == length;
}

SUBPROGRAM bool is_banned_by(const struct packet *packet, const struct xl_rule *rule)
{
    const struct xl_control *control = element(&xdplimit_ctl, 0);
    struct visit visit;

    if (!packet || !rule || !control ||
        control->rule_bans_end_ms[rule->slot % XL_RULE_SLOTS] <= packet->now_ms)
        return false;
    aim(&visit, XL_TABLE_BANS, packet, rule, key_owner(packet, rule, rule->id));

    const struct xl_entry *ban = find(&visit);

    return ban && is_in_force(ban, key_length(packet, rule), packet->now_ms);
}

/* One more than the number of the first of `rules` that has banned the source, or 0. */
SUBPROGRAM __u32 find_banning_rule(const struct xl_policy *policy, const struct packet *packet,
                                   __u64 rules)
{
    if (!policy)
        return 0;
    FOR_EACH_BIT(number, rules)
        if (is_banned_by(packet, &policy->rules[number]))
            return number + 1;
    return 0;
}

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

/* Returns whether the ban is new. */
SUBPROGRAM bool impose_ban(const struct packet *packet, const struct xl_rule *rule,
                           __u64 duration_ms, __u32 to_share)
{
    struct xl_control *control = element(&xdplimit_ctl, 0);
    struct xl_stats *stats = element(&xdplimit_stats, 0);
    struct visit visit;

    if (!packet || !rule || !control || !stats)
        return false;

    const __u64 end_ms = duration_ms == XL_FOREVER ? XL_FOREVER : packet->now_ms + duration_ms;
    const __u16 length = key_length(packet, rule);

    aim(&visit, XL_TABLE_BANS, packet, rule, key_owner(packet, rule, rule->id));
    if (!claim(&visit, packet->now_ms, xl_held_until(end_ms))) {
        stats->bans_missed++;
        return false;
    }

    const __u64 utc_ms = clock_utc(packet->now_ms);
    struct xl_entry *ban = entry_at(visit.slot);
    struct xl_standing *standing = standing_of(visit.slot);
    struct group_lock *group = lock_of(visit.slot);

    if (!ban || !standing || !group)
        return false;
    extend(&control->rule_bans_end_ms[rule->slot % XL_RULE_SLOTS], end_ms);
    extend(&control->bans_end_ms, end_ms);
    bpf_spin_lock(&group->lock);

    const bool is_new = holds(ban, &visit.key) && !is_in_force(ban, length, packet->now_ms);

    if (is_new) {
        standing->held_until = xl_held_until(end_ms);
        ban->usage.at_ms = utc_ms;
        ban->revision = length;
        WRITE_ONCE(ban->blocked_until_ms, end_ms);
    }
    bpf_spin_unlock(&group->lock);
    if (is_new && to_share)
        add_unsent(visit.slot, 1);
    return is_new;
}

/* Counts a refusal toward the rule's ban. Returns whether it was the last that the rule allows. */
SUBPROGRAM bool strike(const struct xl_policy *policy, const struct xl_rule *rule,
                       const struct packet *packet)
{
    struct visit visit;

    if (!policy || !rule || !packet)
        return false;
    if (rule->strikes.amount <= packet->segments)
        return true;

    const struct bill bill = {.now_ms = packet->now_ms, .cost = packet->segments};

    aim(&visit, key_table(packet, rule), packet, rule,
        key_owner(packet, rule, rule->ledger_id) | XL_KEY_STRIKES);
    if (!locate(&visit)) {
        /* Under a limit of 0, no guard has yet asked whether the source is real. */
        if (!FOR_REQUESTS && !rule->limit.amount &&
            !may_track(policy, XL_ALLOW_BYSTANDERS, packet->now_ms))
            return false;
        if (!claim(&visit, packet->now_ms, xl_held_until(packet->now_ms + rule->limit.period_ms)))
            return false;
    }
    if (charge_entry(&visit, &rule->strikes, &bill) < OUTCOME_LAST_ADMITTED)
        return false;
    refund_entry(&visit, &rule->strikes, 0);
    return true;
}

XL_INLINE void punish(const struct xl_policy *policy, const struct xl_rule *rule,
                      const struct packet *packet)
{
    if (strike(policy, rule, packet) && impose_ban(packet, rule, rule->ban_ms, rule->sharing))
        log_event(policy, rule, packet, XL_EVENT_BAN, rule->ban_ms);
}
