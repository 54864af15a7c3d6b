#include "policy/statement.h"

#include <string.h>

#include "policy/edit.h"
#include "policy/keyword.h"
#include "policy/quantity.h"
#include "policy/rule.h"
#include "util/memory.h"

enum statement {
    STATEMENT_LIMIT,
    STATEMENT_ALLOW,
    STATEMENT_DENY,
    STATEMENT_TIER,
    STATEMENT_GUARD,
    TYPED_STATEMENTS,
    STATEMENT_INTERFACE = TYPED_STATEMENTS,
    STATEMENT_SOURCES,
    STATEMENT_OBSERVE,
    FILE_STATEMENTS,
};

static const char *const statement_names[FILE_STATEMENTS] = {
    [STATEMENT_LIMIT] = "limit",     [STATEMENT_ALLOW] = "allow",
    [STATEMENT_DENY] = "deny",       [STATEMENT_TIER] = "tier",
    [STATEMENT_GUARD] = "guard",     [STATEMENT_INTERFACE] = "interface",
    [STATEMENT_SOURCES] = "sources", [STATEMENT_OBSERVE] = "observe",
};

static enum result edit_limit(struct edit *edit, struct words *words)
{
    struct policy *policy = edit->policy;
    struct rule rule;

    TRY(rule_parse(words, &rule));

    const struct rule *old = policy_rule(policy, rule.name);
    const size_t index = old ? (size_t)(old - policy->rules) : policy->rule_count;
    if (index == XL_MAX_RULES) {
        error_set("no room for rule '%s', as a policy holds %d rules; remove or merge some",
                  rule.name, XL_MAX_RULES);
        rule_free(&rule);
        return RESULT_BAD_INPUT;
    }
    if (old)
        rule_free(&policy->rules[index]);
    else
        policy->rule_count++;
    policy->rules[index] = rule;
    edit->rule_lines[index] = edit->file ? edit->file->number : 0;
    return RESULT_OK;
}

static enum result edit_guard(struct policy *policy, struct words *words)
{
    enum xl_guard which = XL_GUARD_CONTROL;
    enum xl_unit unit = XL_PACKETS;
    const char *word = NULL;

    TRY(words_need(words, "control, fragments or newcomers, then a rate or 'off'", &word));
    TRY(guard_name_parse(word, &which));
    TRY(words_need(words, "a rate like 1000/s, or 'off'", &word));

    struct guard guard = {.enabled = !keyword_is(word, "off"), .rate = default_guards[which].rate};
    if (guard.enabled)
        TRY(rate_parse(word, &guard.rate, &unit));
    if (unit == XL_BYTES)
        return BAD_INPUT("a guard cannot count bytes as in '%s'; give a rate like 1000/s", word);
    if (which == XL_GUARD_NEWCOMERS && !guard.rate.amount)
        return BAD_INPUT("'guard newcomers %s' would track no new source; give a rate above 0, "
                         "or 'off'",
                         word);
    policy->guards[which] = guard;
    return words_end(words, "guard NAME RATE|off");
}

static enum result edit_interface(struct policy *policy, struct words *words)
{
    struct interface interface = {.mode = MODE_AUTO};
    const char *name = NULL;
    size_t index = 0;

    TRY(words_need(words, "an interface, like eth0", &name));
    TRY(interface_name_parse(name, interface.name));
    if (words_peek(words))
        TRY(attach_mode_parse(words_take(words), &interface.mode));
    TRY(words_end(words, "interface IFACE [MODE]"));

    while (index < policy->interface_count && strcmp(policy->interfaces[index].name, name) != 0)
        index++;
    if (index == POLICY_MAX_INTERFACES)
        return BAD_INPUT("a policy names up to %d interfaces; remove some", POLICY_MAX_INTERFACES);
    policy->interfaces[index] = interface;
    policy->interface_count += index == policy->interface_count;
    return RESULT_OK;
}

static enum result edit_sources(struct policy *policy, struct words *words)
{
    const char *word = NULL;

    TRY(words_need(words, "a number, like 1M", &word));
    TRY(source_count_parse(word, &policy->sources));
    return words_end(words, "sources N");
}

enum result edit_apply(struct edit *edit, struct words *words)
{
    const char *word = NULL;
    size_t index = 0;

    TRY(words_need(words, "a statement, like 'limit web 100/s'", &word));
    TRY(keyword_choose(word, "statement", statement_names,
                       edit->file ? FILE_STATEMENTS : TYPED_STATEMENTS, &index));
    switch ((enum statement)index) {
    case STATEMENT_LIMIT:
        return edit_limit(edit, words);
    case STATEMENT_ALLOW:
        return edit_list(edit, LIST_ALLOW, words);
    case STATEMENT_DENY:
        return edit_list(edit, LIST_DENY, words);
    case STATEMENT_TIER:
        return edit_list(edit, LIST_TIER, words);
    case STATEMENT_GUARD:
        return edit_guard(edit->policy, words);
    case STATEMENT_INTERFACE:
        return edit_interface(edit->policy, words);
    case STATEMENT_SOURCES:
        return edit_sources(edit->policy, words);
    default:
        edit->policy->observe = true;
        return words_end(words, "observe");
    }
}

enum result entry_count_check(const struct policy *policy)
{
    const size_t count = policy_entry_count(policy);

    if (count > POLICY_MAX_ENTRIES)
        return BAD_INPUT("that makes %zu list entries, and a policy holds %d; remove a list, or "
                         "merge neighbours into wider prefixes",
                         count, POLICY_MAX_ENTRIES);
    return RESULT_OK;
}

const char *missing_tier(const struct policy *policy, const struct rule *rule)
{
    for (size_t i = 0; i < rule->from.tier_count; i++) {
        const char *tier = rule->from.tiers[i];

        if (!(rule->unit == XL_REQUESTS ? policy_has_tier : tier_has_addresses)(policy, tier))
            return tier;
    }
    return NULL;
}

static enum result refuse_missing_tier(const struct edit *edit, size_t index, const char *tier)
{
    const struct policy *policy = edit->policy;
    struct suggestion suggestion = {.word = tier};

    for (size_t i = 0; i < policy->list_count; i++)
        if (policy->lists[i].kind == LIST_TIER)
            suggestion_offer(&suggestion, policy->lists[i].tier);
    for (size_t i = 0; i < policy->key_list_count; i++)
        suggestion_offer(&suggestion, policy->key_lists[i].tier);
    if (policy_has_tier(policy, tier))
        error_set("has only API keys; packets show none, so add 'requests' to the rule or "
                  "addresses to the tier");
    else if (suggestion.best)
        error_set("does not exist; did you mean '@%s'?", suggestion.best);
    else
        error_set("does not exist; define it with 'tier %s PREFIX...'", tier);
    error_prefix("rule '%s' names the tier '%s', which ", policy->rules[index].name, tier);
    if (edit->file)
        error_prefix("%s:%zu: ", edit->file->name, edit->rule_lines[index]);
    return RESULT_BAD_INPUT;
}

enum result edit_finish(struct edit *edit)
{
    lists_settle(edit->policy);
    for (size_t i = 0; i < edit->policy->rule_count; i++) {
        const char *tier = missing_tier(edit->policy, &edit->policy->rules[i]);

        if (tier)
            return refuse_missing_tier(edit, i, tier);
    }
    return entry_count_check(edit->policy);
}

static bool path_comes_next(const struct words *words)
{
    if (words->count < 2 || keyword_is(words->items[0], "limit"))
        return false;

    const char *last = words->items[words->count - 1];
    /* A tier may be called "file" or "keys". */
    if (keyword_is(words->items[0], "tier"))
        return words->count > 2 && (keyword_is(last, "file") || keyword_is(last, "keys"));
    return keyword_is(last, "file");
}

enum result words_from_arguments(struct words *words, size_t count, char *const arguments[])
{
    for (size_t i = 0; i < count; i++) {
        if (path_comes_next(words))
            words_append(words, arguments[i]);
        else
            TRY(words_split(words, arguments[i]));
    }
    return RESULT_OK;
}

enum result statement_apply(struct policy *policy, const struct statement_context *context,
                            size_t count, char *const words[])
{
    CLEANUP(words_free) struct words split = {0};
    struct edit edit = {.policy = policy, .context = context};

    TRY(words_from_arguments(&split, count, words));
    TRY(edit_apply(&edit, &split));
    return edit_finish(&edit);
}
