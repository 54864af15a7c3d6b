#include "policy/model/policy.h"

#include <ctype.h>
#include <string.h>

#include "policy/text/quantity.h"
#include "policy/text/words.h"
#include "util/memory.h"
#include "util/text.h"

static const char *const guard_names[XL_GUARDS] = {
    [XL_GUARD_CONTROL] = "control",     [XL_GUARD_FRAGMENTS] = "fragments",
    [XL_GUARD_NEWCOMERS] = "newcomers", [XL_GUARD_SYN] = "syn",
    [XL_GUARD_STRAYS] = "strays",       [XL_GUARD_CHALLENGES] = "challenges",
};

const struct guard default_guards[XL_GUARDS] = {
    [XL_GUARD_CONTROL] = {true, {1000, 1000}},    [XL_GUARD_FRAGMENTS] = {true, {10000, 1000}},
    [XL_GUARD_NEWCOMERS] = {true, {10000, 1000}}, [XL_GUARD_SYN] = {true, {10000, 1000}},
    [XL_GUARD_STRAYS] = {true, {10000, 1000}},    [XL_GUARD_CHALLENGES] = {true, {1000000, 1000}},
};

static const char *const mode_names[] = {
    [MODE_AUTO] = "auto",
    [MODE_NATIVE] = "native",
    [MODE_GENERIC] = "generic",
    [MODE_TC] = "tc",
};

struct policy *policy_new(void)
{
    struct policy *policy = allocate(1, sizeof(*policy));

    memcpy(policy->guards, default_guards, sizeof(policy->guards));
    return policy;
}

static void address_match_free(struct address_match *match)
{
    free(match->tiers);
    ranges_free(&match->ranges);
}

void rule_free(struct rule *rule)
{
    free(rule->routes.names);
    free(rule->methods.names);
    free(rule->port.ranges);
    free(rule->source_port.ranges);
    free(rule->length.ranges);
    free(rule->ttl.ranges);
    free(rule->icmp_type.numbers.ranges);
    address_match_free(&rule->from);
    address_match_free(&rule->except);
    address_match_free(&rule->to);
    *rule = (struct rule){0};
}

void list_free(struct list *list)
{
    free(list->path);
    free(list->selection);
    ranges_free(&list->typed);
    ranges_free(&list->entries);
}

void key_list_free(struct key_list *list)
{
    free(list->path);
    free(list->selection);
    free(list->keys);
    free(list->amounts);
    free(list->starts);
}

void policy_free(struct policy **policy)
{
    if (!*policy)
        return;
    for (size_t i = 0; i < (*policy)->rule_count; i++)
        rule_free(&(*policy)->rules[i]);
    for (size_t i = 0; i < (*policy)->allow_count; i++)
        rule_free(&(*policy)->allows[i]);
    for (size_t i = 0; i < (*policy)->list_count; i++)
        list_free(&(*policy)->lists[i]);
    for (size_t i = 0; i < (*policy)->key_list_count; i++)
        key_list_free(&(*policy)->key_lists[i]);
    for (size_t i = 0; i < INCLUSION_TEXTS; i++)
        free((*policy)->inclusion[i]);
    free((*policy)->lists);
    free((*policy)->key_lists);
    free((*policy)->customers);
    free(*policy);
    *policy = NULL;
}

const struct rule *policy_rule(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->rule_count; i++)
        if (strcmp(policy->rules[i].name, name) == 0)
            return &policy->rules[i];
    return NULL;
}

void policy_drop_rules(struct policy *policy, bool (*goes)(const struct rule *rule))
{
    size_t kept = 0;

    for (size_t i = 0; i < policy->rule_count; i++) {
        if (goes(&policy->rules[i]))
            rule_free(&policy->rules[i]);
        else
            policy->rules[kept++] = policy->rules[i];
    }
    policy->rule_count = kept;
}

const struct rule *policy_matcher(const struct policy *policy, size_t index)
{
    if (index < policy->rule_count)
        return &policy->rules[index];
    index -= policy->rule_count;
    return index < policy->allow_count ? &policy->allows[index] : NULL;
}

const char *guard_name(enum xl_guard guard)
{
    return guard_names[guard];
}

enum result guard_name_parse(const char *text, enum xl_guard *guard)
{
    size_t index = 0;

    TRY(keyword_choose(text, "guard", guard_names, ARRAY_SIZE(guard_names), &index));
    *guard = (enum xl_guard)index;
    return RESULT_OK;
}

const char *attach_mode_name(enum attach_mode mode)
{
    return mode_names[mode];
}

enum result attach_mode_parse(const char *text, enum attach_mode *mode)
{
    size_t index = 0;

    TRY(keyword_choose(text, "mode", mode_names, ARRAY_SIZE(mode_names), &index));
    *mode = (enum attach_mode)index;
    return RESULT_OK;
}

enum result source_count_parse(const char *text, uint32_t *sources)
{
    uint64_t count = 0;

    if (count_parse(text, &count) != RESULT_OK || count < 1 || count > POLICY_MAX_SOURCES)
        return BAD_INPUT("'%.60s' is no number of sources; give one from 1 to %d", text,
                         POLICY_MAX_SOURCES);
    *sources = count;
    return RESULT_OK;
}

static bool is_alphanumeric(char character)
{
    return isascii(character) && isalnum(character);
}

enum result name_parse(const char *text, const char *what, char name[XL_NAME_SIZE])
{
    bool valid = is_alphanumeric(*text) && strlen(text) < XL_NAME_SIZE;

    for (const char *at = text; valid && *at; at++)
        valid = is_alphanumeric(*at) || strchr("-_.", *at);
    if (!valid)
        return BAD_INPUT("'%.60s' cannot name a %s; the name comes first, starts with a letter "
                         "or digit, and has up to %d of those, '-', '_' and '.'",
                         text, what, XL_NAME_SIZE - 1);
    text_copy(name, XL_NAME_SIZE, text);
    return RESULT_OK;
}

enum result interface_name_parse(const char *text, char name[IF_NAMESIZE])
{
    char printable[IF_NAMESIZE];

    text_copy_printable(printable, sizeof(printable), text);
    if (!*text || strcmp(text, printable) != 0 || !strcmp(text, ",") || strpbrk(text, " /:"))
        return BAD_INPUT("'%.60s' cannot name an interface; list them with 'ip link'", text);
    text_copy(name, IF_NAMESIZE, text);
    return RESULT_OK;
}
