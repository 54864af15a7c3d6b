#include "policy/model/missing.h"

#include <string.h>

#include "policy/model/keys.h"
#include "policy/model/lists.h"
#include "util/memory.h"

struct missing_files missing_files_of(const struct policy *policy)
{
    struct missing_files files = {0};

    for (size_t i = 0; i < policy->list_count; i++)
        if (policy->lists[i].is_missing)
            APPEND(files.items, files.count,
                   ((struct missing_file){policy->lists[i].kind, policy->lists[i].path}));
    for (size_t i = 0; i < policy->key_list_count; i++)
        if (policy->key_lists[i].is_missing)
            APPEND(files.items, files.count,
                   ((struct missing_file){LIST_TIER, policy->key_lists[i].path}));
    return files;
}

void missing_files_free(struct missing_files *files)
{
    free(files->items);
    *files = (struct missing_files){0};
}

char *missing_file_describe(struct missing_file file)
{
    static const char *const effects[] = {
        [LIST_ALLOW] = "its sources are not exempt, so no rule bans, limits of 0 only observe, and "
                       "only single sources are denied",
        [LIST_DENY] = "its sources are not denied",
        [LIST_TIER] =
            "its members count as outsiders, so rules for outsiders do not ban, and their "
            "limits of 0 only observe",
    };

    return format_text("the policy lacks %s: %s; mend the file and run 'systemctl reload xdplimit'",
                       file.path, effects[file.kind]);
}

static void warn_of_kept(const char *path)
{
    warning("kept the entries of %s that were in force", path);
}

void missing_files_fill(struct policy *policy, const struct policy *before)
{
    for (size_t i = 0; i < policy->list_count; i++) {
        struct list *list = &policy->lists[i];
        const struct list *old = lists_find(before, list_key_of(list));

        if (!list->is_missing || !old || old->is_missing)
            continue;
        for (size_t j = 0; j < old->entries.count; j++)
            APPEND(list->entries.items, list->entries.count, old->entries.items[j]);
        list->is_missing = false;
        warn_of_kept(list->path);
    }
    for (size_t i = 0; i < policy->key_list_count; i++) {
        struct key_list *list = &policy->key_lists[i];
        const struct key_list *old = key_lists_find(before, key_list_key_of(list));

        if (!list->is_missing || !old || old->is_missing)
            continue;
        key_list_copy(list, old);
        list->is_missing = false;
        warn_of_kept(list->path);
    }
}

static bool lacks(const struct policy *policy, enum list_kind kind, const char *tier)
{
    const struct list_key key = {.kind = kind, .tier = tier};

    for (size_t i = 0; i < policy->list_count; i++)
        if (policy->lists[i].is_missing && list_belongs(&policy->lists[i], key))
            return true;
    for (size_t i = 0; i < policy->key_list_count; i++)
        if (policy->key_lists[i].is_missing && !strcmp(policy->key_lists[i].tier, tier))
            return true;
    return false;
}

static bool names_missing_tier(const struct policy *policy, const struct address_match *match)
{
    for (size_t i = 0; i < match->tier_count; i++)
        if (lacks(policy, LIST_TIER, match->tiers[i]))
            return true;
    return false;
}

static bool matches_too_little(const struct policy *policy, const struct rule *rule)
{
    return (!rule->from.negated && names_missing_tier(policy, &rule->from)) ||
           names_missing_tier(policy, &rule->to);
}

static bool lacks_exemptions(const struct policy *policy)
{
    for (size_t i = 0; i < policy->allow_count; i++)
        if (matches_too_little(policy, &policy->allows[i]))
            return true;
    return lacks(policy, LIST_ALLOW, "");
}

/* Whether the rule now gets traffic that a missing file would have kept from it. */
static bool overreaches(const struct policy *policy, const struct rule *rule)
{
    if (lacks_exemptions(policy) ||
        names_missing_tier(policy, rule->from.negated ? &rule->from : &rule->except))
        return true;
    for (size_t i = 0; rule->otherwise && i < policy->rule_count; i++)
        if (policy->rules[i].rate.amount && matches_too_little(policy, &policy->rules[i]))
            return true;
    return false;
}

static bool is_one_source(struct range entry)
{
    const struct prefix first = {entry.first, entry.family, family_bits(entry.family)};

    return range_contains(prefix_range(prefix_widen(first, SOURCE_LENGTH_IPV6)), entry);
}

bool deny_is_suspended(const struct policy *policy, struct range entry)
{
    return lacks_exemptions(policy) && !is_one_source(entry);
}

struct enforced enforced_of(const struct policy *policy)
{
    struct enforced enforced = {.policy = *policy};
    struct policy *copy = &enforced.policy;
    const bool lacks_allow = lacks_exemptions(policy);

    for (struct rule *rule = copy->rules; rule < copy->rules + copy->rule_count; rule++) {
        if (!overreaches(policy, rule))
            continue;
        rule->ban_ms = 0;
        rule->action = rule->rate.amount ? rule->action : XL_OBSERVE;
    }
    if (!lacks_allow)
        return enforced;
    enforced.lists = copy->lists = allocate(policy->list_count, sizeof(*copy->lists));
    for (size_t i = 0; i < policy->list_count; i++) {
        const struct ranges all = policy->lists[i].entries;
        struct list *list = &copy->lists[i];

        *list = policy->lists[i];
        if (list->kind != LIST_DENY)
            continue;
        list->entries = (struct ranges){0};
        for (size_t j = 0; j < all.count; j++)
            if (is_one_source(all.items[j]))
                APPEND(list->entries.items, list->entries.count, all.items[j]);
    }
    return enforced;
}

void enforced_free(struct enforced *enforced)
{
    for (size_t i = 0; enforced->lists && i < enforced->policy.list_count; i++)
        if (enforced->lists[i].kind == LIST_DENY)
            ranges_free(&enforced->lists[i].entries);
    free(enforced->lists);
}
