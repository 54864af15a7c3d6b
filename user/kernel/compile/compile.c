/* The rules' limits, keys and identities, and the guards. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernel/compile/compile.h"
#include "policy/model/keys.h"
#include "util/text.h"
#include "xdplimit/algorithm.h"

enum {
    SECOND_MS = 1000,
    RESETS_A_SECOND = 1000,
    EVENTS_A_SECOND = 100,
    EVENT_BURST = 1000,

    SYNS_FOR_A_RETRANSMISSION = 10,
    LEAST_RETRANSMISSIONS_A_SECOND = 100,

    /* A destination is crowded past this share of the newcomers guard's rate. */
    NEWCOMERS_SHARES = 4,
    NEWCOMERS_BURST_FOR_A_RESERVE = 16,

    /* A CPU leases at most this share of what a rule earns in a tick. */
    LEASES_A_TICK = 8,
    LARGEST_LEASE = 1 << 24,

    /* A guard's total is this many sources' worth. */
    CONTROL_TOTAL_SOURCES = 4,

    /*
     * Fragments that never get a first stay in the kernel's 4 MiB of reassembly memory for up to a
     * minute, at up to a page each. These many cannot fill it.
     */
    ORPHANS_A_SECOND = 8,
    ORPHAN_BURST = 512,
};

static struct xl_limit limit_of(const struct compilation *compilation, enum xl_algorithm algorithm,
                                struct rate rate, uint64_t burst)
{
    return xl_limit_of(algorithm, rate.amount, rate.period_ms, burst,
                       howmany(compilation->control->geometry.tick_ns, XL_NS_PER_MS));
}

static void set_key(struct xl_rule *rule, uint8_t ipv4_length, uint8_t ipv6_length)
{
    for (enum xl_scope scope = 0; scope < XL_SCOPES; scope++) {
        rule->key_length[scope] =
            key_length_in(scope, scope == XL_SCOPE_IPV4 ? ipv4_length : ipv6_length);
        rule->key_mask[scope] = xl_netmask(rule->key_length[scope]);
    }
}

static void inherit_ledger(struct compilation *compilation, struct xl_rule *rule,
                           const struct xl_rule *before)
{
    const bool inherits = before && before->ledger_id && rules_count_alike(rule, before);

    rule->ledger_id = inherits ? before->ledger_id : compilation->control->next_id++;
}

static void inherit_revision(struct xl_rule *rule, const struct xl_rule *before)
{
    if (before)
        rule->revision =
            before->revision + !!memcmp(&rule->limit, &before->limit, sizeof(rule->limit));
}

static bool uses_slot(const struct xl_policy *policy, uint8_t slot, bool of_budgets)
{
    for (const struct xl_rule *rule = policy->rules; rule < policy->rules + policy->rule_count;
         rule++)
        if (of_budgets ? rule->unit == XL_REQUESTS && rule->budget_slot == slot
                       : rule->slot == slot)
            return true;
    return false;
}

/* The policy in force keeps its slots until it is replaced. */
static uint8_t free_slot(const struct compilation *compilation, bool of_budgets)
{
    uint8_t slot = 0;

    while (uses_slot(compilation->previous, slot, of_budgets) ||
           uses_slot(compilation->compiled, slot, of_budgets))
        slot++;
    return slot;
}

static void join_budget(struct compilation *compilation, struct xl_rule *rule)
{
    const struct policy *policy = compilation->policy;
    const struct xl_rule *holder = rule_with_budget(compilation->compiled, rule->budget)
                                       ?: rule_with_budget(compilation->previous, rule->budget);

    inherit_ledger(compilation, rule, holder);
    if (rule->unit != XL_REQUESTS)
        rule->budget_slot = rule->slot;
    else if (holder && holder->ledger_id == rule->ledger_id)
        rule->budget_slot = holder->budget_slot;
    else
        rule->budget_slot = free_slot(compilation, true);
    rule->varies = policy_has_amounts(policy, rule->name);
    for (size_t i = 0; i < policy->rule_count; i++)
        rule->varies |=
            i != rule->position && !strcmp(rule_budget(&policy->rules[i]), rule->budget);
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

static uint64_t end_of(const struct compilation *compilation, const struct rule *written)
{
    if (!rule_is_temporary(written))
        return XL_FOREVER;
    return written->end_ms ?: compilation->now_ms + written->duration_ms;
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
        .strikes = xl_limit_of(XL_ANCHORED, written->ban_after,
                               MIN(written->rate.period_ms, XL_MAX_PERIOD_MS), 0, 0),
        .ban_ms = written->ban_ms,
        .end_ms = end_of(compilation, written),
        .id = before ? before->id : compilation->control->next_id++,
        .unit = written->unit,
        .reason = XL_REASON_LIMIT,
        .action = written->action,
        .sharing = written->sharing,
        .per_key = written->per_key,
        .leaky = written->algorithm == XL_LEAKY,
        .position = position,
        .slot = before ? before->slot : free_slot(compilation, false),
        .per_total = written->per_total,
        .per_destination = written->per_destination,
        .verified = written->verified,
        .has_burst = written->algorithm == XL_LEAKY || written->burst != written->rate.amount,
    };

    text_copy(rule.name, sizeof(rule.name), written->name);
    text_copy(rule.budget, sizeof(rule.budget), rule_budget(written));
    if (written->per_total)
        set_key(&rule, SOURCE_LENGTH_IPV4, SOURCE_LENGTH_IPV6);
    else
        set_key(&rule, written->key_length[XL_IPV4], written->key_length[XL_IPV6]);
    if (written->per_destination)
        rule.key_length[XL_SCOPE_LINK_LOCAL] = rule.key_length[XL_SCOPE_IPV6];
    join_budget(compilation, &rule);
    inherit_revision(&rule, before);
    note_bans(compilation, written, 1ULL << compiled->rule_count, before);
    compiled->per_key |= (uint64_t) !!rule.per_key << compiled->rule_count;
    compiled->per_customer |= (uint64_t)(rule.per_key == XL_BY_CUSTOMER) << compiled->rule_count;
    compiled->rules[compiled->rule_count++] = rule;
}

static uint32_t narrowness(const struct rule *rule)
{
    if (rule->per_total)
        return 0;
    return !rule->per_destination << 16 | rule->key_length[XL_IPV4] << 8 |
           rule->key_length[XL_IPV6];
}

static int compare_positions(const void *a, const void *b, void *rules)
{
    const uint8_t left = *(const uint8_t *)a, right = *(const uint8_t *)b;
    const struct rule *written = rules;
    const int order = (int)narrowness(&written[right]) - (int)narrowness(&written[left]);

    return order ? order : left - right;
}

struct builtin {
    const char *name;
    enum xl_builtin_id id;
    enum xl_reason reason;
    struct xl_limit limit;
};

/* An IPv6 length of 0 makes it a total. */
static void add_builtin(struct compilation *compilation, enum xl_builtin_rule number,
                        struct builtin builtin, uint8_t ipv6_length)
{
    struct xl_rule *rule = &compilation->compiled->rules[number];

    *rule = (struct xl_rule){
        .slot = XL_BUILTIN_SLOT(number),
        .budget_slot = XL_BUILTIN_SLOT(number),
        .id = builtin.id ?: XL_ID_OTHER_BUILTIN,
        .per_total = !ipv6_length,
        .limit = builtin.limit,
        .reason = builtin.reason,
    };
    text_copy(rule->name, sizeof(rule->name), builtin.name);
    set_key(rule, SOURCE_LENGTH_IPV4, ipv6_length ?: SOURCE_LENGTH_IPV6);
    inherit_ledger(compilation, rule, &compilation->previous->rules[number]);
    inherit_revision(rule, &compilation->previous->rules[number]);
}

static struct rate rate_of_guard(const struct compilation *compilation, enum xl_guard guard)
{
    const struct guard *written = &compilation->policy->guards[guard];

    return written->enabled ? written->rate : default_guards[guard].rate;
}

static struct xl_limit bucket_of(const struct compilation *compilation, struct rate rate,
                                 uint64_t burst)
{
    return limit_of(compilation, XL_BUCKET, rate, burst ?: rate.amount);
}

static void add_guards(struct compilation *compilation)
{
    struct rate rate = rate_of_guard(compilation, XL_GUARD_CONTROL);
    struct builtin guard = {"guard control", XL_ID_CONTROL, XL_REASON_CONTROL,
                            bucket_of(compilation, rate, 0)};

    add_builtin(compilation, XL_RULE_CONTROL, guard, SOURCE_LENGTH_IPV6);
    add_builtin(compilation, XL_RULE_SOLICITED, guard, SOURCE_LENGTH_IPV6);
    add_builtin(compilation, XL_RULE_NEIGHBOURS, guard, family_bits(XL_IPV6));
    rate.amount = MIN(rate.amount * CONTROL_TOTAL_SOURCES, XL_MAX_AMOUNT);
    guard.limit = bucket_of(compilation, rate, 0);
    add_builtin(compilation, XL_RULE_CONTROL_TOTAL, guard, 0);
    add_builtin(compilation, XL_RULE_SOLICITED_TOTAL, guard, 0);
    add_builtin(compilation, XL_RULE_NEIGHBOURS_TOTAL, guard, 0);

    guard =
        (struct builtin){"guard fragments", XL_ID_FRAGMENTS, XL_REASON_FRAGMENTS,
                         bucket_of(compilation, rate_of_guard(compilation, XL_GUARD_FRAGMENTS), 0)};
    add_builtin(compilation, XL_RULE_FRAGMENTS, guard, SOURCE_LENGTH_IPV6);
    guard.limit = bucket_of(compilation, (struct rate){ORPHANS_A_SECOND, SECOND_MS}, ORPHAN_BURST);
    add_builtin(compilation, XL_RULE_FRAGMENTS_TOTAL, guard, 0);
}

static void add_newcomers_guard(struct compilation *compilation)
{
    struct xl_policy *compiled = compilation->compiled;
    const struct rate rate = rate_of_guard(compilation, XL_GUARD_NEWCOMERS);
    const uint64_t burst = MAX(compilation->control->geometry.sources / 2, 1);

    compiled->newcomers_reserve =
        MIN(rate.amount / NEWCOMERS_SHARES, burst / NEWCOMERS_BURST_FOR_A_RESERVE);
    compiled->newcomers_step_us = rate.period_ms * 1000ULL * NEWCOMERS_SHARES / MAX(rate.amount, 1);
    add_builtin(compilation, XL_RULE_NEWCOMERS,
                (struct builtin){
                    "guard newcomers",
                    .limit = bucket_of(compilation, rate, burst + compiled->newcomers_reserve)},
                0);
}

static void add_total(struct compilation *compilation, enum xl_builtin_rule number,
                      const char *name, struct rate rate)
{
    add_builtin(compilation, number,
                (struct builtin){name, .limit = bucket_of(compilation, rate, 0)}, 0);
}

static void add_tcp_guards(struct compilation *compilation)
{
    const struct rate syn = rate_of_guard(compilation, XL_GUARD_SYN);
    const uint64_t share =
        (__uint128_t)syn.amount * SECOND_MS / SYNS_FOR_A_RETRANSMISSION / syn.period_ms;

    add_total(compilation, XL_RULE_SYN, "guard syn", syn);
    add_total(
        compilation, XL_RULE_RETRANSMISSIONS, "guard syn",
        (struct rate){MIN(MAX(share, LEAST_RETRANSMISSIONS_A_SECOND), XL_MAX_AMOUNT), SECOND_MS});
    add_total(compilation, XL_RULE_CHALLENGES, "guard challenges",
              rate_of_guard(compilation, XL_GUARD_CHALLENGES));
    add_total(compilation, XL_RULE_STRAYS, "guard strays",
              rate_of_guard(compilation, XL_GUARD_STRAYS));
}

static void add_other_builtins(struct compilation *compilation)
{
    const struct builtin events = {
        "events",
        .limit = bucket_of(compilation, (struct rate){EVENTS_A_SECOND, SECOND_MS}, EVENT_BURST)};
    const struct builtin resets = {
        "resets",
        .limit = limit_of(compilation, XL_ANCHORED, (struct rate){RESETS_A_SECOND, SECOND_MS}, 0)};

    add_builtin(compilation, XL_RULE_RESETS, resets, 0);
    add_builtin(compilation, XL_RULE_REFUSAL_EVENTS, events, 0);
    add_builtin(compilation, XL_RULE_BAN_EVENTS, events, 0);
    add_builtin(compilation, XL_RULE_DENY, (struct builtin){"deny list", .id = XL_ID_DENY},
                SOURCE_LENGTH_IPV6);
    add_builtin(compilation, XL_RULE_HAND_BAN, (struct builtin){"manual ban", .id = XL_ID_BAN},
                SOURCE_LENGTH_IPV6);
}

/* The reserve of a `verified` rule follows each handshake, so it must be asked for each SYN. */
static void size_leases(struct compilation *compilation)
{
    const __uint128_t tick_ns = compilation->control->geometry.tick_ns;

    for (size_t number = 0; number < XL_ALL_RULES; number++) {
        const struct xl_rule *rule = &compilation->compiled->rules[number];

        if (rule->limit.amount && !rule->verified)
            compilation->compiled->largest_lease[number] = MIN(
                rule->limit.amount * tick_ns / XL_NS_PER_MS / rule->limit.period_ms / LEASES_A_TICK,
                LARGEST_LEASE);
    }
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

    add_guards(compilation);
    add_newcomers_guard(compilation);
    add_tcp_guards(compilation);
    add_other_builtins(compilation);
    size_leases(compilation);
    for (enum xl_guard guard = 0; guard < XL_GUARDS; guard++)
        compilation->compiled->guards |= policy->guards[guard].enabled << guard;
    compilation->compiled->observe = policy->observe;
    compilation->compiled->samples = !policy->sampling_off;
    compilation->compiled->notes_senders = policy->defence.rate.amount > 0;
}

void compile(struct compilation *compilation)
{
    compile_rules(compilation);
    compile_matches(compilation);
}
