/* The stage that drops sources that are banned by hand or by a rule. */
#pragma once

#include "stages/control_traffic.h"
#include "tables/bans.h"

/* One lookup for each prefix length in use, so a ban that has ended never hides a wider one. */
SUBPROGRAM bool is_banned_at_lengths(const struct packet *packet, __u64 lengths, __u32 first)
{
    NOT_NULL(packet);
    FOR_EACH_BIT(bit, lengths) {
        const __u64 mask = ~(~0ULL >> bit);
        const struct xl_hand_ban_key key = {
            .address = {packet->source.high & (first ? ~0ULL : mask),
                        packet->source.low & (first == 64 ? mask : -(__u64)(first >> 7))},
            .family = packet->family,
            .prefix_length = first + bit,
        };
        const __u32 mark = xl_ban_mark(key.address.high, key.address.low, key.prefix_length);
        const struct xl_hand_ban *ban = control.hand_ban_marks[mark / 64] >> mark % 64 & 1
                                            ? bpf_map_lookup_elem(&xdplimit_bans, &key)
                                            : NULL;

        if (ban && ban->end_ms > packet->now_ms)
            return true;
    }
    return false;
}

XL_INLINE bool is_banned_by_hand(const struct packet *packet)
{
    const __u64 *lengths = control.hand_ban_lengths[bounded(packet->family, XL_FAMILIES)];

    return (lengths[0] && is_banned_at_lengths(packet, lengths[0], 0)) ||
           (lengths[1] && is_banned_at_lengths(packet, lengths[1], 64)) ||
           (lengths[2] && is_banned_at_lengths(packet, lengths[2], 128));
}

/*
 * Packets show no key. So a request rule's ban leaves them alone at an address that a listed key
 * has come from of late, and refuses only the requests that have none.
 */
XL_INLINE bool is_customer(const struct packet *packet)
{
    return find_in(&xdplimit_customers, packet, xl_customer_hash(packet->source_hash));
}

/* Returns whether the rule has banned the source. */
SUBPROGRAM bool meet_ban(struct packet *packet, const struct xl_rule *rule)
{
    NOT_NULL(packet && rule);

    struct key *key = make_ban_key(packet, rule);
    struct xl_entry *entry = locate_entry(key);

    if (!entry || !is_in_force(entry, key, packet->now_ms) ||
        (rule->unit == XL_REQUESTS && is_customer(packet)))
        return false;
    /* A source that goes on knocking is no forgery, so its ban is the last to make room. */
    if (unlikely(!entry->refusal_mark)) {
        entry->refusal_mark = true;
        set_priority(key->slot, XL_WORTH_REFUSED, entry->ban.end_ms);
    }
    return true;
}

/* Returns one more than the number of the first of `rules` that has banned the source, or 0. */
SUBPROGRAM __u32 meet_bans(struct packet *packet, const struct xl_policy *policy, __u64 rules)
{
    NOT_NULL(packet && policy);
    FOR_EACH_BIT(number, rules) {
        const struct xl_rule *rule = &policy->rules[number];

        if (control.rule_bans_end_ms[rule->slot % XL_RULE_SLOTS] > packet->now_ms &&
            meet_ban(packet, rule))
            return number + 1;
    }
    return 0;
}

/* A reply meets only the bans of rules that say `replies`. */
XL_INLINE bool check_bans(struct packet *packet, const struct xl_policy *policy)
{
    const bool is_reply = packet->ip.traits & IS_REPLY;
    __u32 refuser = 0;

    if (likely(control.hand_bans_end_ms <= packet->now_ms) || is_reply ||
        !is_banned_by_hand(packet)) {
        if (likely(control.bans_end_ms <= packet->now_ms))
            return true;

        const __u64 rules =
            (packet->verdict.rules | (is_reply ? 0 : policy->banning_all)) & policy->banning;

        refuser = rules ? meet_bans(packet, policy, rules) : 0;
        if (!refuser)
            return true;
    }
    packet->found |= IS_BANNED;
    return is_control_traffic(&packet->ip) || refuse(packet, XL_REASON_BAN, refuser);
}
