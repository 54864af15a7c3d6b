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

bool tier_has_addresses(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->list_count; i++)
        if (list_belongs(&policy->lists[i], (struct list_key){.kind = LIST_TIER, .tier = name}))
            return true;
    return false;
}

bool policy_has_tier(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->key_list_count; i++)
        if (strcmp(policy->key_lists[i].tier, name) == 0)
            return true;
    return tier_has_addresses(policy, name);
}

static size_t tier_count(const struct policy *policy)
{
    const char *previous = "";
    size_t count = 0;

    for (size_t i = 0; i < policy->list_count; i++) {
        count += strcmp(policy->lists[i].tier, previous) != 0;
        previous = policy->lists[i].tier;
    }
    for (size_t i = 0; i < policy->key_list_count; i++) {
        const char *tier = policy->key_lists[i].tier;

        count += strcmp(tier, previous) != 0 && !tier_has_addresses(policy, tier);
        previous = tier;
    }
    return count;
}

/* For one more list. `tier` is "" if it belongs to none. */
static enum result room_check(const struct policy *policy, const char *tier)
{
    if (*tier && !policy_has_tier(policy, tier) && tier_count(policy) == POLICY_MAX_TIERS)
        return BAD_INPUT("no room for tier '%s', as a policy holds %d tiers; remove or merge some",
                         tier, POLICY_MAX_TIERS);
    if (policy->list_count + policy->key_list_count == POLICY_MAX_LISTS)
        return BAD_INPUT("a policy holds %d lists and list files; join some of the files",
                         POLICY_MAX_LISTS);
    return RESULT_OK;
}

enum result lists_open(struct policy *policy, struct list_key key, struct list **list)
{
    *list = lists_find(policy, key);
    if (*list)
        return RESULT_OK;
    TRY(room_check(policy, key.tier));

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

static int compare_key_list(const struct key_list *list, const char *tier, const char *path)
{
    const int order = strcmp(list->tier, tier);

    return order ? order : strcmp(list->path, path);
}

struct key_list *key_lists_find(const struct policy *policy, const char *tier, const char *path)
{
    for (size_t i = 0; i < policy->key_list_count; i++)
        if (compare_key_list(&policy->key_lists[i], tier, path) == 0)
            return &policy->key_lists[i];
    return NULL;
}

enum result key_lists_open(struct policy *policy, const char *tier, const char *path,
                           struct key_list **list)
{
    *list = key_lists_find(policy, tier, path);
    if (*list)
        return RESULT_OK;
    TRY(room_check(policy, tier));

    struct key_list added = {.path = format_text("%s", path)};
    size_t at = policy->key_list_count;

    text_copy(added.tier, sizeof(added.tier), tier);
    APPEND(policy->key_lists, policy->key_list_count, added);
    for (; at && compare_key_list(&policy->key_lists[at - 1], tier, path) > 0; at--)
        policy->key_lists[at] = policy->key_lists[at - 1];
    policy->key_lists[at] = added;
    *list = &policy->key_lists[at];
    return RESULT_OK;
}

static void drop_empty_key_lists(struct policy *policy)
{
    size_t kept = 0;

    for (size_t i = 0; i < policy->key_list_count; i++) {
        if (policy->key_lists[i].count)
            policy->key_lists[kept++] = policy->key_lists[i];
        else
            free(policy->key_lists[i].path);
    }
    policy->key_list_count = kept;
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
    drop_empty_key_lists(policy);
}

size_t policy_entry_count(const struct policy *policy)
{
    size_t count = 0;

    for (size_t i = 0; i < policy->list_count; i++)
        count += policy->lists[i].entries.count;
    for (size_t i = 0; i < policy->key_list_count; i++)
        count += policy->key_lists[i].count;
    for (size_t i = 0; i < policy->rule_count; i++)
        count += policy->rules[i].from.ranges.count + policy->rules[i].to.count;
    return count;
}
