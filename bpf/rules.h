/*
 * Judging a packet by a set of rules, in two passes. The first only reads, so a packet that any
 * rule is known to refuse is charged to none and takes no lock. The second charges each rule; if it
 * loses a race for the last of a budget, it takes back the charges made before.
 */
#pragma once

#include "bans.h"

/* An entry can go to another key between being found and being charged. */
#define CHARGE_TRIES 3

/* A trial of one packet. Rule numbers are `first` plus the number of a bit in `rules`. */
struct trial {
    struct visit visit; /* for the rule numbered `visited` */
    __u64 rules;
    __u64 newcomer_hash;    /* of the source, to 64 bits at least however wide the keys are */
    __u64 blocked_until_ms; /* of the entry that refused in the first pass */
    __u8 first;
    __u8 visited;
    __u8 may_track;
    __u8 untracked; /* a rule let the packet by with no entry */
    __u8 observed;  /* an observing rule would have refused */
    __u8 new_keys;  /* how many the ledger lacks, and the guard has yet to let in */
    __u8 unused;
    __u8 is_news; /* the visited entry has refused for the first time since a charge */
};

/* Off the stack, of which 6.1 allows little. Each program has its own, and never interrupts itself.
 */
MAP(xdplimit_trial, PERCPU_ARRAY, 0, __u32, struct trial, 1);

XL_INLINE struct trial *begin_trial(__u64 rules, __u8 first)
{
    struct trial *trial = element(&xdplimit_trial, 0);

    if (trial)
        *trial = (struct trial){.rules = rules, .first = first, .may_track = true};
    return trial;
}

XL_INLINE const struct xl_rule *rule_at(const struct xl_policy *policy, __u64 number)
{
    barrier_var(number);
    return &policy->rules[number < XL_ALL_RULES ? number : 0];
}

XL_INLINE __u32 cost_of(const struct packet *packet, const struct xl_rule *rule)
{
    return rule->unit == XL_BYTES ? packet->bytes : packet->segments;
}

XL_INLINE struct bill bill_for(const struct packet *packet, const struct xl_rule *rule)
{
    return (struct bill){packet->now_ms, cost_of(packet, rule), rule->revision,
                         .may_credit = !FOR_REQUESTS};
}

XL_INLINE struct xl_entry *visit_rule(struct visit *visit, const struct xl_rule *rule,
                                      const struct packet *packet)
{
    if (rule->per_total) {
        aim_fixed(visit, rule->slot, rule->ledger_id);

        struct xl_entry *total = entry_at(rule->slot);

        return total && holds(total, &visit->key) ? total : NULL;
    }
    aim(visit, key_table(packet, rule), packet, rule, key_owner(packet, rule, rule->ledger_id));
    return find(visit);
}

/*
 * At the first refusal after a charge. The entry is held for a period past its block, by when what
 * it has spent no longer counts. Returns whether it was not held before.
 */
SUBPROGRAM bool hold_offender(const struct xl_rule *rule, const struct packet *packet, __u32 slot)
{
    struct xl_entry *entry = entry_at(slot);
    struct xl_standing *standing = standing_of(slot);

    if (!rule || !packet || !entry || !standing)
        return false;

    /* Another CPU may have put credit there since the refusal. */
    const __s64 word = (__s64)READ_ONCE(entry->blocked_until_ms);
    const __u32 until =
        xl_held_until((word > 0 ? (__u64)word : packet->now_ms) + rule->limit.period_ms);
    const __u32 was_until = __sync_lock_test_and_set(&standing->held_until, until);

    WRITE_ONCE(entry->held, true);
    return was_until <= packet->now_ms >> XL_HELD_SHIFT;
}

/* Follows a refusal. Apart from the passes, because 6.1 allows a chain of calls little stack. */
XL_INLINE void note_refusal(const struct xl_policy *policy, const struct packet *packet,
                            const struct trial *trial, __u32 number)
{
    const struct xl_rule *rule = rule_at(policy, number);

    if (unlikely(trial->is_news) && hold_offender(rule, packet, trial->visit.slot))
        log_event(policy, rule, packet,
                  policy->observe || rule->action == XL_OBSERVE ? XL_EVENT_OBSERVED
                                                                : XL_EVENT_REFUSAL,
                  0);
}

/* Whether the guard has let in a key that has no entry yet. */
XL_INLINE bool is_paid_for(const struct visit *visit)
{
    return !FOR_REQUESTS && has_deferred_charge(visit);
}

/* Whether the rule is known to have no room. */
SUBPROGRAM bool refuses(const struct xl_policy *policy, const struct packet *packet,
                        struct trial *trial, __u32 number)
{
    if (!policy || !packet || !trial)
        return false;

    const struct xl_rule *rule = rule_at(policy, number);

    if (unlikely(!rule->limit.amount))
        return true;

    const struct xl_entry *entry = visit_rule(&trial->visit, rule, packet);

    trial->visited = number;
    if (!entry) {
        if (!rule->per_total && !is_paid_for(&trial->visit) && !trial->new_keys++)
            trial->newcomer_hash = filter_hash(packet->source.high, trial->visit.key.address.low);
        return false;
    }

    const __u64 until_ms = READ_ONCE(entry->blocked_until_ms);

    if ((__s64)until_ms <= (__s64)packet->now_ms || entry->revision != rule->revision)
        return false;
    trial->blocked_until_ms = until_ms;
    trial->is_news = !READ_ONCE(entry->held);
    return true;
}

SUBPROGRAM int revisit(const struct xl_rule *rule, const struct packet *packet, struct visit *visit)
{
    if (rule && packet && visit)
        visit_rule(visit, rule, packet);
    return 0;
}

SUBPROGRAM bool is_tracked_by(const struct xl_rule *rule, const struct packet *packet)
{
    struct visit visit = {};

    if (!rule || !packet || rule->per_total ||
        key_length(packet, rule) < (packet->family == XL_IPV4 ? 32 : 64))
        return false;
    revisit(rule, packet, &visit);
    return visit.slot != XL_NO_SLOT;
}

/* Whether any rule has an entry for the source itself, not just for its network. */
SUBPROGRAM bool is_tracked(const struct xl_policy *policy, const struct packet *packet)
{
    if (!policy || !packet || !is_acquaintance(packet->source.high))
        return false;
    FOR_EACH_BIT(number, policy->all & ~policy->requests)
        if (is_tracked_by(&policy->rules[number], packet))
            return true;
    return false;
}

/* Returns whether the rule admits the packet. */
SUBPROGRAM bool charge_rule(const struct xl_policy *policy, const struct packet *packet,
                            struct trial *trial, __u32 number)
{
    if (!policy || !packet || !trial)
        return true;

    const struct xl_rule *rule = rule_at(policy, number);
    const struct bill bill = bill_for(packet, rule);
    struct visit *visit = &trial->visit;

    if (trial->visited != number)
        revisit(rule, packet, visit);
    trial->visited = number;
    XL_LOOP
    for (__u32 tried = 0; tried < CHARGE_TRIES; tried++) {
        if (visit->slot == XL_NO_SLOT &&
            !((trial->may_track || is_paid_for(visit)) && claim(visit, packet->now_ms, 0)))
            break;

        struct xl_entry *entry = entry_at(visit->slot);
        const bool on_credit = entry && holds(entry, &visit->key) &&
                               take_credit(entry, bill.revision, bill.now_ms, bill.cost);
        const enum outcome outcome =
            on_credit ? OUTCOME_ADMITTED : charge_entry(visit, &rule->limit, &bill);

        if (outcome == OUTCOME_REFUSED)
            trial->is_news = true;
        else if (unlikely(rule->sharing == XL_SHARED) && outcome != OUTCOME_GONE)
            add_unsent(visit->slot, (__s32)bill.cost);
        if (outcome != OUTCOME_GONE)
            return outcome != OUTCOME_REFUSED;
        visit->slot = XL_NO_SLOT;
    }
    trial->untracked = true;
    return true;
}

SUBPROGRAM int refund_rule(const struct xl_policy *policy, const struct packet *packet,
                           __u32 number)
{
    struct visit visit = {};

    if (!policy || !packet)
        return 0;

    const struct xl_rule *rule = rule_at(policy, number);

    revisit(rule, packet, &visit);
    if (rule->sharing == XL_SHARED)
        add_unsent(visit.slot, -(__s32)cost_of(packet, rule));
    return refund_entry(&visit, &rule->limit, cost_of(packet, rule));
}

SUBPROGRAM int refund_rules(const struct xl_policy *policy, const struct packet *packet,
                            __u64 rules)
{
    FOR_EACH_BIT(number, rules)
        refund_rule(policy, packet, number);
    return 0;
}

/* Both passes return one more than the number of the rule that refuses, or 0. */
XL_INLINE __u32 first_pass(const struct xl_policy *policy, const struct packet *packet,
                           struct trial *trial)
{
    FOR_EACH_BIT(bit, trial->rules)
        if (refuses(policy, packet, trial, trial->first + bit))
            return trial->first + bit + 1;
    return 0;
}

XL_INLINE __u32 second_pass(const struct xl_policy *policy, const struct packet *packet,
                            struct trial *trial)
{
    FOR_EACH_BIT(bit, trial->rules) {
        if (!charge_rule(policy, packet, trial, trial->first + bit)) {
            refund_rules(policy, packet, trial->rules & ~left);
            return trial->first + bit + 1;
        }
    }
    return 0;
}

/* `slot` matters only for a lone rule. */
SUBPROGRAM int count_rules_passed(const struct xl_policy *policy, const struct packet *packet,
                                  __u64 rules, __u32 slot)
{
    if (!policy)
        return 0;
    FOR_EACH_BIT(number, rules)
        count_rule(packet, &policy->rules[number], TALLY_PASSED, 0, slot);
    return 0;
}

/*
 * Each observing rule judges alone what the enforcing rules have admitted. Returns whether any
 * would have refused.
 */
SUBPROGRAM bool observe_rules(const struct xl_policy *policy, const struct packet *packet,
                              __u64 rules)
{
    struct trial *trial = begin_trial(rules, 0);

    if (!policy || !packet || !trial)
        return false;
    FOR_EACH_BIT(number, rules) {
        trial->new_keys = 0;
        trial->is_news = false;

        bool refused = refuses(policy, packet, trial, number);

        if (!refused) {
            trial->may_track = FOR_REQUESTS || !trial->new_keys ||
                               may_track(policy, XL_ALLOW_BYSTANDERS, packet->now_ms);
            refused = !charge_rule(policy, packet, trial, number);
        }
        trial->observed |= refused;
        note_refusal(policy, packet, trial, number);
        count_observed(packet, rule_at(policy, number), refused ? TALLY_OBSERVED : TALLY_PASSED);
    }
    return trial->observed;
}
