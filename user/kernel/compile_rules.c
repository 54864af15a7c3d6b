/* The rules' limits, keys and identities, and the guards. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernel/compile.h"
#include "policy/rule.h"
#include "util/text.h"
#include "xdplimit/algorithm.h"

enum {
    SECOND_MS = 1000,
    RESETS_A_SECOND = 1000,
    EVENTS_A_SECOND = 100,
    EVENT_BURST = 1000,
    NO_SLOT = XL_RULE_SLOTS,
};

static struct xl_limit limit_of(const struct compilation *compilation, enum xl_algorithm algorithm,
                                struct rate rate, uint64_t burst)
{
    return xl_limit_of(algorithm, rate.amount, rate.period_ms, burst,
                       howmany(compilation->control->geometry.tick_ns, XL_NS_PER_MS));
}

static void set_key(struct xl_rule *rule, uint8_t ipv4_length, uint8_t ipv6_length)
{
    rule->key_length[XL_IPV4] = ipv4_length;
    rule->key_length[XL_IPV6] = ipv6_length;
    rule->key_mask[XL_IPV4] = xl_netmask(ipv4_length);
    rule->key_mask[XL_IPV6] = xl_netmask(ipv6_length);
}

/* Whether what was spent under one rule means the same under the other. */
static bool counts_alike(const struct xl_rule *a, const struct xl_rule *b)
{
    return a->limit.period_ms == b->limit.period_ms && a->limit.algorithm == b->limit.algorithm &&
           a->leaky == b->leaky && a->unit == b->unit && a->per_total == b->per_total &&
           a->per_key == b->per_key && !memcmp(a->key_length, b->key_length, sizeof(a->key_length));
}

static void inherit_ledger(struct compilation *compilation, struct xl_rule *rule,
                           const struct xl_rule *before)
{
    if (before && counts_alike(rule, before)) {
        rule->ledger_id = before->ledger_id;
        rule->revision =
            before->revision + !!memcmp(&rule->limit, &before->limit, sizeof(rule->limit));
    } else {
        rule->ledger_id = compilation->control->next_id++;
    }
}

static bool uses_slot(const struct xl_policy *policy, uint8_t slot)
{
    for (size_t i = 0; i < policy->rule_count; i++)
        if (policy->rules[i].slot == slot)
            return true;
    return false;
}

/* The policy in force keeps its slots until it is replaced. */
static uint8_t free_slot(const struct compilation *compilation)
{
    uint8_t slot = 0;

    while (uses_slot(compilation->previous, slot) || uses_slot(compilation->compiled, slot))
        slot++;
    return slot;
}

static void note_bans(struct compilation *compilation, const struct rule *written, uint64_t bit,
                      const struct xl_rule *before)
{
    struct xl_policy *compiled = compilation->compiled;
    const struct xl_policy *previous = compilation->previous;

    if (written->action == XL_OBSERVE)
        return;
    if (written->ban_ms) {
        compiled->banning |= bit;
        compiled->banning_all |= written->ban_all ? bit : 0;
    } else if (before &&
               compilation->control->rule_bans_end_ms[before->slot] > compilation->now_ms) {
        /* It bans no more, but its bans run their course. */
        compiled->banning |= bit;
        compiled->banning_all |= previous->banning_all & rule_bit(previous, before) ? bit : 0;
    }
}

static void add_rule(struct compilation *compilation, size_t position)
{
    const struct rule *written = &compilation->policy->rules[position];
    const struct xl_rule *before = rule_named(compilation->previous, written->name);
    struct xl_policy *compiled = compilation->compiled;
    struct xl_rule rule = {
        .limit =
            written->algorithm == XL_LEAKY
                ? xl_leaky_limit_of(written->rate.amount, written->rate.period_ms, written->queue)
                : limit_of(compilation, written->algorithm, written->rate, written->burst),
        .strikes = xl_limit_of(XL_ANCHORED, written->ban_after, written->rate.period_ms, 0, 0),
        .ban_ms = written->ban_ms,
        .id = before ? before->id : compilation->control->next_id++,
        .unit = written->unit,
        .action = written->action,
        .sharing = written->sharing,
        .per_key = written->per_key,
        .leaky = written->algorithm == XL_LEAKY,
        .position = position,
        .slot = before ? before->slot : free_slot(compilation),
        .per_total = written->per_total,
    };

    text_copy(rule.name, sizeof(rule.name), written->name);
    if (written->per_total)
        set_key(&rule, SOURCE_LENGTH_IPV4, SOURCE_LENGTH_IPV6);
    else
        set_key(&rule, written->key_length[XL_IPV4], written->key_length[XL_IPV6]);
    for (enum xl_family family = 0; family < XL_FAMILIES; family++)
        rule.quick |= (rule.limit.amount && !rule.per_total && !compilation->policy->observe &&
                       rule.key_length[family] <= SOURCE_LENGTH_IPV6)
                      << family;
    inherit_ledger(compilation, &rule, before);
    note_bans(compilation, written, 1ULL << compiled->rule_count, before);
    compiled->rules[compiled->rule_count++] = rule;
}

static uint32_t narrowness(const struct rule *rule)
{
    return rule->per_total ? 0 : 1 + (rule->key_length[XL_IPV4] << 8 | rule->key_length[XL_IPV6]);
}

static int compare_positions(const void *a, const void *b, void *rules)
{
    const uint8_t left = *(const uint8_t *)a, right = *(const uint8_t *)b;
    const struct rule *written = rules;
    const int order = (int)narrowness(&written[right]) - (int)narrowness(&written[left]);

    return order ? order : left - right;
}

static void add_guard_rule(struct compilation *compilation, enum xl_guard_rule number,
                           enum xl_guard guard, uint8_t ipv6_length)
{
    const struct guard *written = &compilation->policy->guards[guard];
    const struct rate rate = written->enabled ? written->rate : default_guards[guard].rate;
    struct xl_rule *rule = &compilation->compiled->rules[number];

    rule->limit = limit_of(compilation, XL_BUCKET, rate, rate.amount);
    rule->id = guard == XL_GUARD_CONTROL ? XL_ID_CONTROL : XL_ID_FRAGMENTS;
    rule->slot = NO_SLOT;
    snprintf(rule->name, sizeof(rule->name), "guard %s", guard_name(guard));
    set_key(rule, SOURCE_LENGTH_IPV4, ipv6_length);
    inherit_ledger(compilation, rule, &compilation->previous->rules[number]);
}

static void add_allowances(struct compilation *compilation)
{
    const struct guard *guard = &compilation->policy->guards[XL_GUARD_NEWCOMERS];
    const struct rate rate = guard->enabled ? guard->rate : default_guards[XL_GUARD_NEWCOMERS].rate;
    const uint64_t half_table = compilation->control->geometry.sources / 2;
    const struct xl_limit steady =
        limit_of(compilation, XL_BUCKET, rate, MIN(rate.amount, half_table));
    const struct xl_limit events =
        limit_of(compilation, XL_BUCKET, (struct rate){EVENTS_A_SECOND, SECOND_MS}, EVENT_BURST);
    struct xl_limit *allowances = compilation->compiled->allowances;

    allowances[XL_ALLOW_NEWCOMERS] = limit_of(compilation, XL_BUCKET, rate, half_table);
    allowances[XL_ALLOW_BYSTANDERS] = allowances[XL_ALLOW_NEWCOMERS];
    allowances[XL_ALLOW_RETRIES] = steady;
    allowances[XL_ALLOW_CONTROL_NEWCOMERS] = steady;
    allowances[XL_ALLOW_RESETS] =
        limit_of(compilation, XL_ANCHORED, (struct rate){RESETS_A_SECOND, SECOND_MS}, 0);
    allowances[XL_ALLOW_REFUSAL_EVENTS] = events;
    allowances[XL_ALLOW_BAN_EVENTS] = events;
}

void compile_rules(struct compilation *compilation)
{
    const struct policy *policy = compilation->policy;
    uint8_t positions[XL_MAX_RULES];

    for (size_t i = 0; i < policy->rule_count; i++)
        positions[i] = i;
    qsort_r(positions, policy->rule_count, sizeof(*positions), compare_positions,
            (void *)policy->rules);
    for (size_t i = 0; i < policy->rule_count; i++)
        add_rule(compilation, positions[i]);

    add_guard_rule(compilation, XL_RULE_CONTROL, XL_GUARD_CONTROL, SOURCE_LENGTH_IPV6);
    add_guard_rule(compilation, XL_RULE_NEIGHBOURS, XL_GUARD_CONTROL, family_bits(XL_IPV6));
    add_guard_rule(compilation, XL_RULE_FRAGMENTS, XL_GUARD_FRAGMENTS, SOURCE_LENGTH_IPV6);
    add_allowances(compilation);
    for (enum xl_guard guard = 0; guard < XL_GUARDS; guard++)
        compilation->compiled->guards |= policy->guards[guard].enabled << guard;
    compilation->compiled->observe = policy->observe;
}
