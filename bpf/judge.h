/* A packet's way: lists, exemptions, bans, guards, rules. */
#pragma once

#include "fragments.h"
#include "quick.h"

XL_INLINE enum xl_reason reason_of(const struct trial *trial)
{
    if (!trial->first)
        return XL_REASON_LIMIT;
    return trial->first == XL_RULE_FRAGMENTS ? XL_REASON_FRAGMENTS : XL_REASON_CONTROL;
}

/* By rules or by a guard. Sets the verdict's reason if the packet is refused. */
XL_INLINE void try_rules(void *context, enum hook hook, const struct xl_policy *policy,
                         const struct packet *packet, struct verdict *verdict, __u64 rules)
{
    struct trial *trial = begin_trial(rules, verdict->first);

    if (!trial)
        return;
    verdict->refuser = first_pass(policy, packet, trial);
    if (!verdict->refuser && trial->new_keys) {
        enum welcome answer = welcome(
            policy,
            reason_of(trial) == XL_REASON_CONTROL ? XL_ALLOW_CONTROL_NEWCOMERS : XL_ALLOW_NEWCOMERS,
            trial->newcomer_hash, trial->new_keys, packet->now_ms);

        if (answer == WELCOME_REFUSED) {
            if (!is_tracked(policy, packet) &&
                !is_established(context, hook, policy, packet, verdict->flow)) {
                verdict->reason = XL_REASON_NEWCOMERS;
                return;
            }
            answer = welcome_retry(policy, packet->now_ms);
        }
        trial->may_track = answer == WELCOME_TRACKED;
    }
    if (!verdict->refuser)
        verdict->refuser = second_pass(policy, packet, trial);
    verdict->slot = trial->visit.slot;
    verdict->untracked |= trial->untracked;
    if (verdict->refuser) {
        verdict->reason = reason_of(trial);
        verdict->refusal = refusal_until(trial->blocked_until_ms, packet->now_ms, verdict->stamp);
        note_refusal(policy, packet, trial, verdict->refuser - 1);
        /* A source that is only ever refused has no charge to renew it. */
        if (trial->blocked_until_ms && guard_pressure(policy, packet->now_ms) != GUARD_CALM)
            acquaint(trial->visit.key.address.high);
    }
}

SUBPROGRAM int try_rules_xdp(struct xdp_md *context, const struct xl_policy *policy,
                             const struct packet *packet, struct verdict *verdict, __u64 rules)
{
    if (policy && packet && verdict)
        try_rules(context, HOOK_XDP, policy, packet, verdict, rules);
    return 0;
}

SUBPROGRAM int try_rules_tc(struct __sk_buff *context, const struct xl_policy *policy,
                            const struct packet *packet, struct verdict *verdict, __u64 rules)
{
    if (policy && packet && verdict)
        try_rules(context, HOOK_TC, policy, packet, verdict, rules);
    return 0;
}

XL_INLINE void try_from(const struct hearing *hearing, __u8 first, __u64 rules,
                        struct verdict *verdict)
{
    verdict->first = first;
    CALL_FOR_HOOK(try_rules, hearing->context, hearing->hook, hearing->policy, hearing->packet,
                  verdict, rules);
}

XL_INLINE void try_guard(const struct hearing *hearing, enum xl_guard guard,
                         struct verdict *verdict)
{
    enum xl_guard_rule rule = XL_RULE_FRAGMENTS;

    if (guard == XL_GUARD_CONTROL)
        rule = is_from_neighbour(hearing->packet) ? XL_RULE_NEIGHBOURS : XL_RULE_CONTROL;
    if (guard_is_on(hearing->policy, guard))
        try_from(hearing, rule, 1, verdict);
}

/* For a packet that allow and deny have left alone. `near` are the rules it matches but for ports.
 */
XL_INLINE void judge_unlisted(const struct hearing *hearing, __u64 near, struct verdict *verdict)
{
    const struct xl_policy *policy = hearing->policy;
    const struct packet *packet = hearing->packet;
    const bool is_later_fragment = unlikely(packet->traits & LATER_FRAGMENT);
    const enum datagram datagram = is_later_fragment ? recall_datagram(packet) : DATAGRAM_UNKNOWN;
    __u64 rules = match_ports(policy, packet, near);

    /* A packet that hides its ports must not get out of `otherwise` by that. */
    if (is_claimed(policy, unlikely(packet->traits & PORTS_HIDDEN)
                               ? rules & ~(policy->with_ports | policy->connections)
                               : rules) ||
        datagram == DATAGRAM_CLAIMED)
        rules &= ~policy->otherwise;

    bool banned = is_banned_by_hand(hearing->control, packet) ||
                  is_banned_by_rules(hearing, rules | policy->banning_all, verdict);
    const bool control = unlikely(is_control(packet));

    if (control) {
        if (!banned && !(rules & policy->enforcing))
            return;
        verdict->refuser = 0;
        rules = 0;
        banned = false;
    } else if (rules || banned) {
        verdict->flow =
            datagram == DATAGRAM_REPLY || (setup.probed && hearing->control->probe.is_reply)
                ? FLOW_REPLY
                : likely_flow(hearing);
    }
    if (unlikely(verdict->flow == FLOW_REPLY)) {
        rules &= policy->replies;
        near &= policy->replies;
        banned = is_banned_by_rules(hearing, rules, verdict);
    }
    verdict->rules = rules;
    if (unlikely(banned)) {
        verdict->reason = XL_REASON_BAN;
        return;
    }
    if (unlikely(control ||
                 (is_later_fragment && (near & policy->with_ports & policy->enforcing)))) {
        try_guard(hearing, control ? XL_GUARD_CONTROL : XL_GUARD_FRAGMENTS, verdict);
        if (verdict->reason != XL_PASSED)
            return;
    }
    if (rules & policy->enforcing) {
        struct precedent *precedent = set_precedent(hearing, verdict);
        const enum ruling ruling = precedent ? judge_quickly(precedent, packet) : NO_RULING;

        if (ruling == NO_RULING)
            try_from(hearing, 0, rules & policy->enforcing, verdict);
        else
            record_ruling(verdict, precedent, ruling);
    }
    if (unlikely(packet->traits & FIRST_FRAGMENT) && verdict->reason == XL_PASSED) {
        if (verdict->flow == FLOW_REPLY)
            remember_datagram(packet, DATAGRAM_REPLY);
        else if (is_claimed(policy, rules) && !(packet->traits & PORTS_HIDDEN))
            remember_datagram(packet, DATAGRAM_CLAIMED);
    }
}

XL_INLINE void judge(const struct hearing *hearing, struct verdict *verdict)
{
    __u32 listed = 0;
    const __u64 near = match_addresses(hearing->policy, hearing->packet, &listed);

    if (likely(!listed))
        judge_unlisted(hearing, near, verdict);
    else if (!(listed & XL_LISTED_ALLOW))
        verdict->reason = XL_REASON_DENY;
}
