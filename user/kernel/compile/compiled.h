/* Looking things up in a compiled policy. */
#pragma once

#include "policy/model/policy.h"
#include "xdplimit/control.h"

/* Whether what was spent under one rule means the same under the other. */
bool rules_count_alike(const struct xl_rule *a, const struct xl_rule *b);

/* nat64_untranslate(), by each of the policy's translators. */
struct prefix compiled_untranslate(const struct xl_policy *compiled, struct prefix prefix);

/* The rule or the scoped allow that a bit stands for. NULL past the last. */
const struct rule *matcher_numbered(const struct policy *policy, const struct xl_policy *compiled,
                                    size_t number);

/* Those that name a tier, in each of their matches. */
struct tier_rules {
    uint64_t from;
    uint64_t except;
    uint64_t to;
};

struct tier_rules rules_naming_tier(const struct policy *policy, const struct xl_policy *compiled,
                                    const char *tier);

/*
 * These give NULL if there is none. Ids are looked for among the guards' rules too. Of rules that
 * share a budget they give the first, which holds it for all.
 */
const struct xl_rule *rule_with_budget(const struct xl_policy *compiled, const char *budget);
const struct xl_rule *rule_named(const struct xl_policy *compiled, const char *name);
const struct xl_rule *rule_with_id(const struct xl_policy *compiled, uint32_t id);
const struct xl_rule *rule_with_ledger_id(const struct xl_policy *compiled, uint32_t ledger_id);

/* The rules with the same budget, and the rule itself. */
uint64_t rules_sharing_budget(const struct xl_policy *compiled, const struct xl_rule *rule);

static inline bool rule_holds_budget(const struct xl_policy *compiled, const struct xl_rule *rule)
{
    return rule_with_ledger_id(compiled, rule->ledger_id) == rule;
}

/* False for a limit of 0 that holds for everyone. */
static inline bool rule_keeps_budget(const struct xl_rule *rule)
{
    return rule->limit.amount || rule->varies;
}

/* The rule that was written at a position below rule_count. */
const struct xl_rule *rule_written_at(const struct xl_policy *compiled, size_t position);

static inline uint64_t rule_bit(const struct xl_policy *compiled, const struct xl_rule *rule)
{
    return rule - compiled->rules < XL_MAX_RULES ? 1ULL << (rule - compiled->rules) : 0;
}
