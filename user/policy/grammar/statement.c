#include "policy/grammar/statement.h"

#include <ctype.h>
#include <string.h>

#include "policy/grammar/allows.h"
#include "policy/grammar/edit.h"
#include "policy/grammar/match.h"
#include "policy/grammar/nat64.h"
#include "policy/grammar/print.h"
#include "policy/grammar/rule.h"
#include "policy/model/keys.h"
#include "policy/text/path.h"
#include "policy/text/quantity.h"
#include "policy/text/words.h"
#include "util/memory.h"
#include "util/text.h"

enum statement {
    STATEMENT_LIMIT,
    STATEMENT_ALLOW,
    STATEMENT_DENY,
    STATEMENT_TIER,
    STATEMENT_GUARD,
    STATEMENT_NAT64,
    STATEMENT_DEFEND,
    STATEMENT_NOTIFY,
    STATEMENT_SAMPLING,
    TYPED_STATEMENTS,
    STATEMENT_INTERFACE = TYPED_STATEMENTS,
    STATEMENT_SOURCES,
    STATEMENT_OBSERVE,
    STATEMENT_INCLUDE,
    FILE_STATEMENTS,
};

static const char *const statement_names[FILE_STATEMENTS] = {
    [STATEMENT_LIMIT] = "limit",       [STATEMENT_ALLOW] = "allow",
    [STATEMENT_DENY] = "deny",         [STATEMENT_TIER] = "tier",
    [STATEMENT_GUARD] = "guard",       [STATEMENT_INTERFACE] = "interface",
    [STATEMENT_SOURCES] = "sources",   [STATEMENT_OBSERVE] = "observe",
    [STATEMENT_NAT64] = "nat64",       [STATEMENT_DEFEND] = "defend",
    [STATEMENT_SAMPLING] = "sampling", [STATEMENT_NOTIFY] = "notify",
    [STATEMENT_INCLUDE] = "include",
};

/* Reads the rule again with its new rate, which its other words must suit. */
static enum result rate_change(const struct rule *old, const char *rate, struct rule *rule)
{
    CLEANUP(words_free) struct words words = {0};
    AUTO_FREE char *text = rule_words(old);
    enum xl_unit unit = XL_PACKETS;

    if (old->unit != XL_OPEN)
        TRY(rate_parse(rate, &(struct rate){0}, &unit));
    if ((unit == XL_BYTES) != (old->unit == XL_BYTES))
        return BAD_INPUT("'%s' has another unit than 'limit %s %s'; to change more than the rate, "
                         "type the whole rule",
                         rate, old->name, text);
    words_append(&words, old->name);
    words_append(&words, rate);
    TRY(words_split(&words, strchrnul(text, ' ')));
    TRY(rule_parse(&words, rule));
    rule->end_ms = old->end_ms;
    return RESULT_OK;
}

/* Whoever types a new burst may not expect to lose the ports, and to limit SSH with the rest. */
static void warn_of_lost_match(const struct rule *old, const struct rule *rule)
{
    AUTO_FREE char *before = rule_match_words(old), *after = rule_match_words(rule);

    if (*before && !*after)
        warning("rule '%s' now counts all traffic, as a typed rule replaces the whole of the old "
                "one; to keep its match, add '%.200s'",
                rule->name, before + 1);
}

static enum result edit_limit(struct edit *edit, struct words *words)
{
    struct policy *policy = edit->policy;
    const struct rule *old = policy_rule(policy, words_peek(words) ?: "");
    const char *last = words->items[words->count - 1];
    const size_t rate_words = old && old->unit == XL_OPEN && !strcasecmp(last, "open") ? 2 : 1;
    struct rule rule;

    if (old && !edit->file && words->count == words->next + rate_words + 1 &&
        isdigit((unsigned char)*words->items[words->next + 1]))
        TRY(rate_change(old, words->items[words->next + 1], &rule));
    else
        TRY(rule_parse(words, &rule));

    if (old && !rule_is_temporary(old) && rule_is_temporary(&rule)) {
        rule_free(&rule);
        return BAD_INPUT("rule '%s' is there for good, and would be gone once this one ends; give "
                         "this one another name, so that both hold, or remove that one first",
                         old->name);
    }

    const size_t index = old ? (size_t)(old - policy->rules) : policy->rule_count;
    if (!old && index + policy->allow_count == XL_MAX_RULES) {
        error_set("no room for rule '%s', as a policy holds %d rules%s; remove or merge some",
                  rule.name, XL_MAX_RULES, policy->allow_count ? " and allows with a match" : "");
        rule_free(&rule);
        return RESULT_BAD_INPUT;
    }
    if (old && !edit->file)
        warn_of_lost_match(old, &rule);
    if (old)
        rule_free(&policy->rules[index]);
    else
        policy->rule_count++;
    policy->rules[index] = rule;
    edit->rule_places[index] = edit_place(edit);
    return RESULT_OK;
}

static enum result edit_allow(struct edit *edit, struct words *words)
{
    size_t index = 0;

    if (!allow_is_scoped(words))
        return edit_list(edit, LIST_ALLOW, words);
    TRY(allows_add(edit->policy, words, &index));
    edit->allow_places[index] = edit_place(edit);
    return RESULT_OK;
}

static enum result edit_guard(struct policy *policy, struct words *words)
{
    enum xl_guard which = XL_GUARD_CONTROL;
    enum xl_unit unit = XL_PACKETS;
    const char *word = NULL;

    TRY(words_need(words, "a guard, like syn, then a rate or 'off'", &word));
    TRY(guard_name_parse(word, &which));
    TRY(words_need(words, "a rate like 1000/s, or 'off'", &word));

    struct guard guard = {.enabled = !keyword_is(word, "off"), .rate = default_guards[which].rate};
    if (guard.enabled)
        TRY(rate_parse(word, &guard.rate, &unit));
    if (unit == XL_BYTES)
        return BAD_INPUT("a guard cannot count bytes as in '%s'; give a rate like 1000/s", word);
    if (guard.rate.period_ms == XL_MONTH_MS)
        return BAD_INPUT("a guard cannot count by the month as in '%s'; give a rate like 1000/s",
                         word);
    if (which == XL_GUARD_NEWCOMERS && !guard.rate.amount)
        return BAD_INPUT("'guard newcomers %s' would track no new source; give a rate above 0, "
                         "or 'off'",
                         word);
    policy->guards[which] = guard;
    return words_end(words, "guard NAME RATE|off");
}

static enum result check_sampling(const struct policy *policy)
{
    if (policy->sampling_off && policy->defence.rate.amount)
        return BAD_INPUT("'defend' works from samples, so it cannot go with 'sampling off'; "
                         "turn sampling on, or write 'defend off'");
    if (policy->sampling_off && *policy->notify)
        return BAD_INPUT("'notify' works from samples, so it cannot go with 'sampling off'; "
                         "turn sampling on, or write 'notify off'");
    return RESULT_OK;
}

static enum result edit_defend(struct policy *policy, struct words *words)
{
    const char *word = NULL;

    TRY(words_need(words, "the rate past which to act, like 50k/s or 200mbit/s, or 'off'", &word));
    policy->defence = (struct defence){0};
    if (!keyword_is(word, "off")) {
        TRY(rate_parse(word, &policy->defence.rate, &policy->defence.unit));
        if (policy->defence.rate.amount < policy->defence.rate.period_ms / 1000 ||
            !policy->defence.rate.amount)
            return BAD_INPUT("'defend %s' would take all traffic for a flood; give a rate above "
                             "this host's usual peak, or 'off'",
                             word);
    }
    TRY(check_sampling(policy));
    return words_end(words, "defend RATE|off");
}

/* In a file, a program that is missing must not keep the whole policy from loading. */
static enum result edit_notify(const struct edit *edit, struct words *words)
{
    char *program = edit->policy->notify;
    AUTO_FREE char *path = NULL;
    const char *word = NULL;

    TRY(words_need(words, "the path of a program, or 'off'", &word));
    TRY(words_end(words, "notify PROGRAM|off"));
    *program = '\0';
    if (keyword_is(word, "off"))
        return RESULT_OK;
    TRY(path_absolute(edit->directory, word, &path));
    if (strlen(path) >= POLICY_PROGRAM_SIZE)
        return BAD_INPUT("the path '%.60s...' is too long; move the program", path);
    if (!edit->file && !names_program(path))
        return BAD_INPUT("%s is no program that can be run; give the path of an executable file, "
                         "with no arguments",
                         path);
    text_copy(program, POLICY_PROGRAM_SIZE, path);
    return check_sampling(edit->policy);
}

static enum result edit_sampling(struct policy *policy, struct words *words)
{
    static const char *const settings[] = {"on", "off"};
    const char *word = NULL;
    size_t index = 0;

    TRY(words_need(words, "'on' or 'off'", &word));
    TRY(keyword_choose(word, "setting", settings, ARRAY_SIZE(settings), &index));
    policy->sampling_off = index;
    TRY(check_sampling(policy));
    return words_end(words, "sampling on|off");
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
        return edit_allow(edit, words);
    case STATEMENT_DENY:
        return edit_list(edit, LIST_DENY, words);
    case STATEMENT_TIER:
        return edit_list(edit, LIST_TIER, words);
    case STATEMENT_GUARD:
        return edit_guard(edit->policy, words);
    case STATEMENT_NAT64:
        return nat64_add(edit->policy, words);
    case STATEMENT_DEFEND:
        return edit_defend(edit->policy, words);
    case STATEMENT_NOTIFY:
        return edit_notify(edit, words);
    case STATEMENT_SAMPLING:
        return edit_sampling(edit->policy, words);
    case STATEMENT_INTERFACE:
        return edit_interface(edit->policy, words);
    case STATEMENT_SOURCES:
        return edit_sources(edit->policy, words);
    case STATEMENT_INCLUDE:
        return BAD_INPUT("only a policy file can include others");
    default:
        edit->policy->observe = true;
        return words_end(words, "observe");
    }
}

const char *missing_tier(const struct policy *policy, const struct rule *rule)
{
    const struct address_match *const matches[] = {&rule->from, &rule->except, &rule->to};

    for (size_t side = 0; side < ARRAY_SIZE(matches); side++) {
        for (size_t i = 0; i < matches[side]->tier_count; i++) {
            const char *tier = matches[side]->tiers[i];

            if (!(rule->unit == XL_REQUESTS ? policy_has_tier : tier_has_addresses)(policy, tier))
                return tier;
        }
    }
    return NULL;
}

char *matcher_title(const struct rule *rule)
{
    if (*rule->name)
        return format_text("rule '%s'", rule->name);

    AUTO_FREE char *words = allow_words(rule);
    return format_text("'allow %.100s'", words);
}

static enum result at_place(struct place place, enum result result)
{
    if (result != RESULT_OK && place.file)
        error_prefix("%s:%zu: ", place.file, place.line);
    return result;
}

static enum result refuse_missing_tier(const struct edit *edit, size_t index, const char *tier)
{
    const struct policy *policy = edit->policy;
    const struct place place = index < policy->rule_count
                                   ? edit->rule_places[index]
                                   : edit->allow_places[index - policy->rule_count];
    struct suggestion suggestion = {.word = tier};
    AUTO_FREE char *title = matcher_title(policy_matcher(policy, index));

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
    error_prefix("%s names the tier '%s', which ", title, tier);
    return at_place(place, RESULT_BAD_INPUT);
}

/* Within one file this is an error. Across files, the stored keys have lost their comments. */
static void warn_of_merged_labels(const struct policy *policy)
{
    const char *label = label_merged_by_comment(policy->key_lists, policy->key_list_count);

    if (label)
        warning("keys of several files count as the customer '%s', as a comment starts at \" #\"; "
                "put the labels in double quotes, with the '#' inside if they are different",
                label);
}

static const char *disagreement(const struct rule *a, const struct rule *b)
{
    if (a->unit != b->unit)
        return "unit";
    if (a->rate.period_ms != b->rate.period_ms)
        return "period";
    if (a->algorithm != b->algorithm)
        return "algorithm";
    if (a->per_key != b->per_key || a->per_total != b->per_total ||
        memcmp(a->key_length, b->key_length, sizeof(a->key_length)) != 0)
        return "key";
    if (a->sharing != b->sharing)
        return "sharing";
    return a->action != b->action ? "action" : NULL;
}

static enum result check_budget(const struct policy *policy, const struct rule *rule)
{
    for (const struct rule *other = policy->rules; other < rule; other++)
        if (!strcmp(rule_budget(other), rule_budget(rule)) && disagreement(other, rule))
            return BAD_INPUT("rules '%s' and '%s' share the budget '%s', but differ in their %s; "
                             "make them agree, or give one another budget",
                             other->name, rule->name, rule_budget(rule), disagreement(other, rule));
    if (policy_has_amounts(policy, rule->name) &&
        ((rule->per_key != XL_BY_KEY && rule->per_key != XL_BY_CUSTOMER) ||
         rule->algorithm == XL_LEAKY))
        return BAD_INPUT("a key file has amounts for rule '%s', so it must count requests 'per "
                         "customer' or 'per key', and not be 'leaky'",
                         rule->name);
    return RESULT_OK;
}

static bool is_tier_in_use(const struct policy *policy, const char *tier)
{
    for (size_t i = 0; i < policy->rule_count; i++)
        if (addresses_name_tier(&policy->rules[i].from, tier))
            return true;
    return false;
}

/* A typed tier must come before the rules that name it, and a boot must not fail for this. */
static enum result check_amount(const struct edit *edit, const struct amount_use *use)
{
    if (policy_rule(edit->policy, use->rule))
        return RESULT_OK;
    error_set("the tier '%s' has amounts for rule '%s', which does not exist; add that rule, or "
              "mend the name after 'amount'",
              use->tier, use->rule);
    if (use->place.file ? !(edit->context && edit->context->at_boot)
                        : is_tier_in_use(edit->policy, use->tier))
        return RESULT_BAD_INPUT;
    warning("%s", error_message());
    return RESULT_OK;
}

enum result edit_finish(struct edit *edit)
{
    lists_settle(edit->policy);
    if (edit->read_keys)
        warn_of_merged_labels(edit->policy);
    for (size_t i = 0; policy_matcher(edit->policy, i); i++) {
        const char *tier = missing_tier(edit->policy, policy_matcher(edit->policy, i));

        if (tier)
            return refuse_missing_tier(edit, i, tier);
    }
    for (size_t i = 0; i < edit->policy->rule_count; i++)
        TRY(at_place(edit->rule_places[i], check_budget(edit->policy, &edit->policy->rules[i])));
    for (size_t i = 0; i < edit->amount_count; i++)
        TRY(at_place(edit->amounts[i].place, check_amount(edit, &edit->amounts[i])));
    return entry_count_check(edit->policy);
}

enum argument_kind {
    ARGUMENT_WORDS,
    ARGUMENT_PATH,
    ARGUMENT_NAMES, /* of columns or values, which may hold blanks */
};

static enum argument_kind next_argument(const struct words *words)
{
    if (words->count == 1 && keyword_is(words->items[0], "notify"))
        return ARGUMENT_PATH;
    if (words->count < 2 || keyword_is(words->items[0], "limit"))
        return ARGUMENT_WORDS;

    const char *last = words->items[words->count - 1];
    /* A tier may be called "file" or "keys". */
    const bool is_tier = keyword_is(words->items[0], "tier");
    if (is_tier && words->count == 2)
        return ARGUMENT_WORDS;
    if (keyword_is(last, "file") || (is_tier && keyword_is(last, "keys")))
        return ARGUMENT_PATH;
    if (keyword_is(last, "column") || keyword_is(last, "label") || keyword_is(last, "where") ||
        keyword_is(last, "amount"))
        return ARGUMENT_NAMES;
    return ARGUMENT_WORDS;
}

static void names_split(struct words *words, const char *argument)
{
    AUTO_FREE char *copy = format_text("%s", argument);
    char *rest = copy;

    for (const char *name; (name = strsep(&rest, ","));) {
        if (*name)
            words_append(words, name + blank_span(name));
        if (rest)
            words_append(words, ",");
    }
}

enum result words_from_arguments(struct words *words, size_t count, char *const arguments[])
{
    enum argument_kind kind = ARGUMENT_WORDS;

    for (size_t i = 0; i < count; i++) {
        /* The last word was itself a path or a name, whatever it reads like. */
        kind = kind == ARGUMENT_WORDS ? next_argument(words) : ARGUMENT_WORDS;
        if (kind == ARGUMENT_PATH)
            words_append(words, arguments[i]);
        else if (kind == ARGUMENT_NAMES && !strchr(arguments[i], '"'))
            names_split(words, arguments[i]);
        else
            TRY(words_split_argument(words, arguments[i]));
    }
    return RESULT_OK;
}

enum result statement_read_files(struct policy *files, size_t count, char *const words[])
{
    CLEANUP(words_free) struct words split = {0};
    struct edit edit = {.policy = files};

    TRY(words_from_arguments(&split, count, words));

    const char *first = words_peek(&split);

    if (keyword_is(first, "allow") || keyword_is(first, "deny") || keyword_is(first, "tier"))
        TRY(edit_apply(&edit, &split));
    return RESULT_OK;
}

/* A file is absent if the statement names it again with other words, which replace these. */
static enum result copy_entries(void *files, struct list *list)
{
    const struct list *read = lists_find(files, list_key_of(list));

    for (size_t i = 0; read && i < read->entries.count; i++)
        APPEND(list->entries.items, list->entries.count, read->entries.items[i]);
    return RESULT_OK;
}

static enum result copy_keys(void *files, struct key_list *list)
{
    const struct key_list *read = key_lists_find(files, key_list_key_of(list));

    if (read)
        key_list_copy(list, read);
    list->is_fresh = true;
    return RESULT_OK;
}

enum result statement_apply(struct policy *policy, const struct statement_context *context,
                            size_t count, char *const words[])
{
    CLEANUP(words_free) struct words split = {0};
    struct edit edit = {.policy = policy, .context = context};

    if (context && context->files)
        edit.loader = (struct list_loader){copy_entries, (void *)context->files, copy_keys};
    TRY(words_from_arguments(&split, count, words));
    TRY(edit_apply(&edit, &split));
    return edit_finish(&edit);
}
