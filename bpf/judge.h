/* A packet's way: lists, exemptions, bans, guards, rules. It changes nothing but the ledger. */
#pragma once

#include "control_traffic.h"
#include "flows.h"
#include "fragments.h"
#include "verdict.h"

XL_INLINE bool guard_is_on(const struct xl_policy *policy, enum xl_guard guard)
{
    return policy->guards >> guard & 1;
}

/* Sets the verdict's reason if the packet is refused: by the newcomers guard, or else `reason`. */
XL_INLINE void try_rules(const struct hearing *hearing, struct trial *trial, enum xl_reason reason,
                         struct verdict *verdict)
{
    const struct xl_policy *policy = hearing->policy;
    const struct packet *packet = hearing->packet;

    verdict->refuser = first_pass(policy, packet, trial);
    if (verdict->refuser) {
        verdict->reason = reason;
        note_refusal(policy, packet, trial, verdict->refuser - 1);
        return;
    }
    trial->may_track = true;
    if (trial->newcomer_hash) {
        enum welcome answer = welcome(
            policy, reason == XL_REASON_CONTROL ? XL_ALLOW_CONTROL_NEWCOMERS : XL_ALLOW_NEWCOMERS,
            trial->newcomer_hash, packet->now_ms);

        if (answer == WELCOME_REFUSED) {
            if (!is_established(hearing->context, hearing->hook, policy, packet, hearing->flow)) {
                verdict->reason = XL_REASON_NEWCOMERS;
                return;
            }
            answer = welcome_retry(policy, packet->now_ms);
        }
        trial->may_track = answer == WELCOME_TRACKED;
    }
    verdict->refuser = second_pass(policy, packet, trial);
    verdict->untracked |= trial->untracked;
    if (verdict->refuser) {
        verdict->reason = reason;
        note_refusal(policy, packet, trial, verdict->refuser - 1);
    }
}

XL_INLINE void try_guard(const struct hearing *hearing, enum xl_guard guard,
                         struct verdict *verdict)
{
    const struct packet *packet = hearing->packet;
    struct trial trial = {.rules = 1, .first = XL_RULE_FRAGMENTS};

    if (guard == XL_GUARD_CONTROL)
        trial.first = is_from_neighbour(packet) ? XL_RULE_NEIGHBOURS : XL_RULE_CONTROL;
    if (guard_is_on(hearing->policy, guard))
        try_rules(hearing, &trial,
                  guard == XL_GUARD_CONTROL ? XL_REASON_CONTROL : XL_REASON_FRAGMENTS, verdict);
}

/* For a packet that allow and deny have left alone. `near` are the rules it matches but for ports.
 */
XL_INLINE void judge_unlisted(struct hearing *hearing, __u64 near, struct verdict *verdict)
{
    const struct xl_policy *policy = hearing->policy;
    const struct packet *packet = hearing->packet;
    const bool is_later_fragment = packet->traits & LATER_FRAGMENT;
    const enum datagram datagram = is_later_fragment ? recall_datagram(packet) : DATAGRAM_UNKNOWN;
    __u64 rules = match_ports(policy, packet, near);

    /* A packet that hides its ports must not get out of `otherwise` by that. */
    if (is_claimed(policy, packet->traits & PORTS_HIDDEN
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
        hearing->flow = datagram == DATAGRAM_REPLY
                            ? FLOW_REPLY
                            : likely_flow(hearing->context, hearing->hook, policy, packet);
    }
    if (hearing->flow == FLOW_REPLY) {
        rules &= policy->replies;
        near &= policy->replies;
        banned = is_banned_by_rules(hearing, rules, verdict);
    }
    verdict->rules = rules;
    if (banned) {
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
        struct trial trial = {.rules = rules & policy->enforcing};

        try_rules(hearing, &trial, XL_REASON_LIMIT, verdict);
    }
    if (unlikely(packet->traits & FIRST_FRAGMENT) && verdict->reason == XL_PASSED) {
        if (hearing->flow == FLOW_REPLY)
            remember_datagram(packet, DATAGRAM_REPLY);
        else if (is_claimed(policy, rules) && !(packet->traits & PORTS_HIDDEN))
            remember_datagram(packet, DATAGRAM_CLAIMED);
    }
}

XL_INLINE struct verdict judge(struct hearing *hearing)
{
    struct verdict verdict = {};
    __u32 listed = 0;
    const __u64 near = match_addresses(hearing->policy, hearing->packet, &listed);

    if (likely(!listed))
        judge_unlisted(hearing, near, &verdict);
    else if (!(listed & XL_LISTED_ALLOW))
        verdict.reason = XL_REASON_DENY;
    return verdict;
}
