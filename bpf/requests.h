/* Requests, and what other servers have done: the same lists, bans and ledger as for packets. */
#pragma once

#include "verdict.h"
#include "xdplimit/ask.h"

XL_INLINE void judge_request(struct hearing *hearing, const struct xl_ask *ask,
                             struct verdict *verdict)
{
    const struct xl_policy *policy = hearing->policy;
    const struct packet *packet = hearing->packet;
    const struct listing from =
        look_up(policy, &policy->sources[family_of(packet)], &packet->source);
    __u64 rules = ask->rules & policy->requests &
                  (((from.rules | ask->key_rules) ^ policy->not_from) | ~policy->with_from);

    if (from.listed) {
        verdict->reason = from.listed & XL_LISTED_ALLOW ? XL_PASSED : XL_REASON_DENY;
        return;
    }
    if (is_claimed(policy, rules))
        rules &= ~policy->otherwise;
    verdict->rules = rules;
    if (is_banned_by_hand(hearing->control, packet) ||
        is_banned_by_rules(hearing, rules | policy->banning_all, verdict)) {
        verdict->reason = XL_REASON_BAN;
        return;
    }

    /* A request took a handshake, so its source is no forgery and needs no guard. */
    struct trial *trial = begin_trial(rules & policy->enforcing, 0);

    if (!trial)
        return;
    verdict->refuser = first_pass(policy, packet, trial);
    if (!verdict->refuser)
        verdict->refuser = second_pass(policy, packet, trial);
    if (verdict->refuser) {
        verdict->reason = XL_REASON_LIMIT;
        note_refusal(policy, packet, trial, verdict->refuser - 1);
    }
}

XL_INLINE void count_request(const struct hearing *hearing, const struct verdict *verdict)
{
    struct xl_stats *stats = hearing->stats;
    const struct xl_policy *policy = hearing->policy;

    if (verdict->reason == XL_PASSED) {
        stats->requests_admitted++;
        count_admission(hearing, verdict);
        return;
    }
    count_refusal(hearing, verdict);
    if (policy->observe) {
        stats->requests_admitted++;
        return;
    }
    stats->requests_refused++;
    if (verdict->reason == XL_REASON_LIMIT && rule_at(policy, verdict->refuser - 1)->ban_ms)
        punish(policy, rule_at(policy, verdict->refuser - 1), hearing->packet);
}

SUBPROGRAM int spend(const struct xl_rule *rule, const struct packet *packet, __u32 amount)
{
    struct visit visit = {};

    if (!rule || !packet || !rule->limit.amount)
        return 0;

    const struct bill bill = {packet->now_ms, amount, rule->revision, .imposed = true};

    revisit(rule, packet, &visit);
    if (visit.slot != XL_NO_SLOT || claim(&visit, packet->now_ms, 0))
        charge_entry(&visit, &rule->limit, &bill);
    return 0;
}

XL_INLINE void answer(struct hearing *hearing, const struct xl_ask *ask, struct verdict *verdict)
{
    const struct xl_policy *policy = hearing->policy;
    const struct packet *packet = hearing->packet;
    const struct xl_rule *rule = rule_at(policy, ask->rule);

    if (ask->question == XL_ASK_SPEND) {
        spend(rule, packet, xl_debt_of(ask->amount));
        return;
    }
    if (ask->question == XL_ASK_BAN) {
        if (impose_ban(packet, rule, ask->amount, false))
            log_event(policy, rule, packet, XL_EVENT_BAN, ask->amount);
        return;
    }
    if (ask->question == XL_ASK_REQUEST) {
        judge_request(hearing, ask, verdict);
        if (verdict->reason == XL_PASSED && (verdict->rules & ask->provisional))
            return;
    } else {
        verdict->rules = ask->rules;
    }
    if (ask->question == XL_ASK_OVERRULE) {
        refund_rules(policy, packet, ask->rules & policy->enforcing);
        verdict->reason = XL_REASON_LIMIT;
        verdict->refuser = ask->rule + 1;
    }
    count_request(hearing, verdict);
}
