/* The stage that drops banned sources: those in the hash map of bans by hand, and those of rules.
 */
#pragma once

#include "proofs.h"
#include "table.h"

/* One lookup for each prefix length in use, so a ban that has ended never hides a wider one. */
SUBPROGRAM bool is_banned_at_lengths(const struct packet *packet, __u64 lengths, __u32 first)
{
    const struct xl_control *control = element(&xdplimit_ctl, 0);

    if (!packet || !control)
        return false;
    FOR_EACH_BIT(bit, lengths) {
        const __u64 mask = ~(~0ULL >> bit);
        const struct xl_hand_ban_key key = {
            .address = {packet->source.high & (first ? ~0ULL : mask),
                        packet->source.low & (first == 64 ? mask : -(__u64)(first >> 7))},
            .family = packet->family,
            .prefix_length = first + bit,
        };
        const __u32 mark = xl_ban_mark(key.address.high, key.address.low, key.prefix_length);
        const struct xl_hand_ban *ban = control->hand_ban_marks[mark / 64] >> mark % 64 & 1
                                            ? bpf_map_lookup_elem(&xdplimit_bans, &key)
                                            : NULL;

        if (ban && ban->end_ms > packet->now_ms)
            return true;
    }
    return false;
}

XL_INLINE bool is_banned_by_hand(const struct packet *packet, const struct xl_control *control)
{
    const __u64 *lengths = control->hand_ban_lengths[bounded(packet->family, XL_FAMILIES)];

    return (lengths[0] && is_banned_at_lengths(packet, lengths[0], 0)) ||
           (lengths[1] && is_banned_at_lengths(packet, lengths[1], 64)) ||
           (lengths[2] && is_banned_at_lengths(packet, lengths[2], 128));
}

XL_INLINE struct key *make_ban_key(struct packet *packet, const struct xl_rule *rule)
{
    make_key(&packet->other_key, packet, rule, rule->id, 0);
    packet->other_key.table = XL_TABLE_BANS;
    return &packet->other_key;
}

XL_INLINE bool is_in_force(const struct xl_entry *entry, const struct key *key, __u64 now_ms)
{
    return now_ms < READ_ONCE(entry->ban.end_ms) && entry->ban.prefix_length == key_length(key);
}

/*
 * Packets show no key. So a request rule's ban leaves them alone at an address that a listed key
 * has come from of late, and refuses only the requests that have none.
 */
XL_INLINE __u64 customer_hash(const struct packet *packet)
{
    return filter_hash(packet) * XL_GOLDEN_RATIO;
}

SUBPROGRAM bool is_customer(const struct packet *packet)
{
    return packet && find_flow(packet, customer_hash(packet), XL_FLOW_PROOF);
}

/* One more than the number of the first of `rules` that has banned the source, or 0. */
SUBPROGRAM __u32 find_banning_rule(struct packet *packet, const struct xl_policy *policy,
                                   __u64 rules)
{
    const struct xl_control *control = element(&xdplimit_ctl, 0);

    if (!packet || !policy || !control)
        return 0;
    FOR_EACH_BIT(number, rules) {
        const struct xl_rule *rule = &policy->rules[number];

        if (control->rule_bans_end_ms[rule->slot % XL_RULE_SLOTS] <= packet->now_ms)
            continue;

        struct key *key = make_ban_key(packet, rule);
        struct xl_entry *entry = find(key);

        if (!entry || !is_in_force(entry, key, packet->now_ms) ||
            (!FOR_REQUESTS && rule->unit == XL_REQUESTS && is_customer(packet)))
            continue;
        /* A source that goes on knocking is no forgery, so its ban is the last to make room. */
        if (unlikely(!entry->refusal_mark)) {
            entry->refusal_mark = true;
            set_priority(key->slot, XL_WORTH_REFUSED, entry->ban.end_ms);
        }
        return number + 1;
    }
    return 0;
}

/* A reply meets only the bans of rules that say `replies`. */
XL_INLINE bool check_bans(struct packet *packet, const struct xl_policy *policy,
                          const struct xl_control *control)
{
    const bool is_reply = packet->ip.traits & IS_REPLY;

    if (unlikely(control->hand_bans_end_ms > packet->now_ms) && !is_reply &&
        is_banned_by_hand(packet, control))
        return refuse(packet, XL_REASON_BAN, 0);
    if (likely(control->bans_end_ms <= packet->now_ms))
        return true;

    const __u64 rules = is_reply
                            ? packet->verdict.rules & policy->banning
                            : xl_banning_rules(policy, packet->verdict.rules,
                                               FOR_REQUESTS && (packet->ip.traits & HAS_API_KEY));
    const __u32 refuser = rules ? find_banning_rule(packet, policy, rules) : 0;

    return !refuser || refuse(packet, XL_REASON_BAN, refuser);
}
