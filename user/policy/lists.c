#include "policy/lists.h"

#include <string.h>

#include "util/memory.h"
#include "util/text.h"

struct list_key list_key_of(const struct list *list)
{
    return (struct list_key){list->kind, list->tier, list->path};
}

const char *list_kind_name(enum list_kind kind)
{
    static const char *const names[] = {
        [LIST_ALLOW] = "allow",
        [LIST_DENY] = "deny",
        [LIST_TIER] = "tier",
    };

    return names[kind];
}

bool list_belongs(const struct list *list, struct list_key key)
{
    return list->kind == key.kind && strcmp(list->tier, key.tier) == 0;
}

static int compare(const struct list *list, struct list_key key)
{
    if (list->kind != key.kind)
        return list->kind < key.kind ? -1 : 1;

    const int order = strcmp(list->tier, key.tier);
    return order ? order : strcmp(list->path ? list->path : "", key.path ? key.path : "");
}

struct list *lists_find(const struct policy *policy, struct list_key key)
{
    for (size_t i = 0; i < policy->list_count; i++)
        if (compare(&policy->lists[i], key) == 0)
            return &policy->lists[i];
    return NULL;
}

bool policy_has_tier(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->list_count; i++)
        if (list_belongs(&policy->lists[i], (struct list_key){.kind = LIST_TIER, .tier = name}))
            return true;
    return false;
}

static size_t tier_count(const struct policy *policy)
{
    const char *previous = "";
    size_t count = 0;

    for (size_t i = 0; i < policy->list_count; i++) {
        count += strcmp(policy->lists[i].tier, previous) != 0;
        previous = policy->lists[i].tier;
    }
    return count;
}

enum result lists_open(struct policy *policy, struct list_key key, struct list **list)
{
    *list = lists_find(policy, key);
    if (*list)
        return RESULT_OK;
    if (key.kind == LIST_TIER && !policy_has_tier(policy, key.tier) &&
        tier_count(policy) == POLICY_MAX_TIERS)
        return BAD_INPUT("no room for tier '%s', as a policy holds %d tiers; remove or merge some",
                         key.tier, POLICY_MAX_TIERS);
    if (policy->list_count == POLICY_MAX_LISTS)
        return BAD_INPUT("a policy holds %d lists and list files; join some of the files",
                         POLICY_MAX_LISTS);

    struct list added = {.kind = key.kind, .path = key.path ? format_text("%s", key.path) : NULL};
    size_t at = policy->list_count;

    text_copy(added.tier, sizeof(added.tier), key.tier);
    APPEND(policy->lists, policy->list_count, added);
    for (; at && compare(&policy->lists[at - 1], key) > 0; at--)
        policy->lists[at] = policy->lists[at - 1];
    policy->lists[at] = added;
    *list = &policy->lists[at];
    return RESULT_OK;
}

void lists_settle(struct policy *policy)
{
    size_t kept = 0;

    for (size_t i = 0; i < policy->list_count; i++) {
        struct list list = policy->lists[i];

        if (list.entries.count) {
            ranges_sort(&list.entries);
            policy->lists[kept++] = list;
        } else {
            free(list.path);
            ranges_free(&list.entries);
        }
    }
    policy->list_count = kept;
}

size_t policy_entry_count(const struct policy *policy)
{
    size_t count = 0;

    for (size_t i = 0; i < policy->list_count; i++)
        count += policy->lists[i].entries.count;
    for (size_t i = 0; i < policy->rule_count; i++)
        count += policy->rules[i].from.ranges.count + policy->rules[i].to.count;
    return count;
}
