/* The way of a plain packet that has a precedent: straight from its headers to bpf/quick.h. */
#pragma once

#include "quick.h"

XL_INLINE bool matches_alike(const struct precedent *precedent, const struct packet *packet)
{
    const struct xl_policy *policy = policy_of(precedent);
    __u32 listed = 0;

    if (!policy)
        return false;

    __u64 rules = match_ports(policy, packet, match_addresses(policy, packet, &listed));

    if (is_claimed(policy, rules))
        rules &= ~policy->otherwise;
    return !listed && rules == precedent->rules;
}

/* Takes no pointer to the packet, which would force all of that out of the registers. */
SUBPROGRAM bool is_banned_under(const struct precedent *precedent, __u64 high, __u64 low)
{
    const struct xl_control *control = element(&xdplimit_ctl, 0);
    const struct xl_policy *policy = policy_of(precedent);
    struct packet packet;

    if (!precedent || !policy || !control)
        return true;
    recall_packet(&packet, precedent, high, low);
    return is_banned_by_hand(control, &packet) ||
           banning_rule(control, policy, &packet, precedent->rules | policy->banning_all);
}

/* Parses the packet, which has only its time so far. NULL if it must be judged in full. */
XL_INLINE struct precedent *find_precedent(void *context, enum hook hook,
                                           const struct xl_control *control, struct packet *packet)
{
    const __u64 now_ms = packet->now_ms;
    const __u64 moment = moment_of(now_ms, stamp_of(control, READ_ONCE(control->generation)));

    if (unlikely(!parse_if_plain(context, hook, packet) || !fits_memo(packet)) ||
        (setup.probed && control->probe.is_reply))
        return NULL;

    const __u32 kind = kind_of(packet);
    struct precedent *precedent = element(&xdplimit_prec, precedent_place(kind));

    if (unlikely(!precedent || precedent->kind != kind || precedent->moment != moment))
        return NULL;
    if (unlikely(precedent->varies) && !matches_alike(precedent, packet))
        return NULL;
    if (unlikely(control->hand_bans_end_ms > now_ms || control->bans_end_ms > now_ms) &&
        is_banned_under(precedent, packet->source.high, packet->source.low))
        return NULL;
    return precedent;
}
