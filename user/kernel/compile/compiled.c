#include "kernel/compile/compiled.h"

#include <string.h>

#include "policy/grammar/match.h"
#include "policy/grammar/nat64.h"

struct prefix compiled_untranslate(const struct xl_policy *compiled, struct prefix prefix)
{
    for (size_t i = 0; i < compiled->translator_count; i++) {
        const struct xl_translator *translator = &compiled->translators[i];

        prefix = nat64_untranslate((struct prefix){translator->prefix, XL_IPV6, translator->length},
                                   prefix);
    }
    return prefix;
}

const struct rule *matcher_numbered(const struct policy *policy, const struct xl_policy *compiled,
                                    size_t number)
{
    return policy_matcher(policy, number < compiled->rule_count ? compiled->rules[number].position
                                                                : number);
}

struct tier_rules rules_naming_tier(const struct policy *policy, const struct xl_policy *compiled,
                                    const char *tier)
{
    struct tier_rules rules = {0};
    const struct rule *rule = NULL;

    for (size_t number = 0; (rule = matcher_numbered(policy, compiled, number)); number++) {
        rules.from |= (uint64_t)addresses_name_tier(&rule->from, tier) << number;
        rules.except |= (uint64_t)addresses_name_tier(&rule->except, tier) << number;
        rules.to |= (uint64_t)addresses_name_tier(&rule->to, tier) << number;
    }
    return rules;
}

const struct xl_rule *rule_named(const struct xl_policy *compiled, const char *name)
{
    for (size_t i = 0; i < compiled->rule_count; i++)
        if (strcmp(compiled->rules[i].name, name) == 0)
            return &compiled->rules[i];
    return NULL;
}

const struct xl_rule *rule_with_budget(const struct xl_policy *compiled, const char *budget)
{
    for (size_t i = 0; i < compiled->rule_count; i++)
        if (strcmp(compiled->rules[i].budget, budget) == 0)
            return &compiled->rules[i];
    return NULL;
}

uint64_t rules_sharing_budget(const struct xl_policy *compiled, const struct xl_rule *rule)
{
    uint64_t rules = 0;

    for (size_t i = 0; i < compiled->rule_count; i++)
        rules |= (uint64_t)(compiled->rules[i].ledger_id == rule->ledger_id) << i;
    return rules;
}

const struct xl_rule *rule_with_id(const struct xl_policy *compiled, uint32_t id)
{
    for (size_t i = 0; id && i < XL_ALL_RULES; i++)
        if (compiled->rules[i].id == id)
            return &compiled->rules[i];
    return NULL;
}

const struct xl_rule *rule_with_ledger_id(const struct xl_policy *compiled, uint32_t ledger_id)
{
    for (size_t i = 0; ledger_id && i < XL_ALL_RULES; i++)
        if (compiled->rules[i].ledger_id == ledger_id)
            return &compiled->rules[i];
    return NULL;
}

const struct xl_rule *rule_written_at(const struct xl_policy *compiled, size_t position)
{
    size_t number = 0;

    while (number + 1 < compiled->rule_count && compiled->rules[number].position != position)
        number++;
    return &compiled->rules[number];
}

bool rules_count_alike(const struct xl_rule *a, const struct xl_rule *b)
{
    return a->limit.period_ms == b->limit.period_ms && a->limit.algorithm == b->limit.algorithm &&
           a->leaky == b->leaky && a->unit == b->unit && a->per_total == b->per_total &&
           a->per_key == b->per_key && a->per_destination == b->per_destination &&
           !memcmp(a->key_length, b->key_length, XL_FAMILIES);
}
