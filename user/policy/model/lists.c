#include "policy/model/lists.h"

#include <string.h>

#include "util/memory.h"
#include "util/text.h"

struct list_key list_key_of(const struct list *list)
{
    return (struct list_key){list->kind, list->tier, list->path, list->selection};
}

struct list_key key_list_key_of(const struct key_list *list)
{
    return (struct list_key){LIST_TIER, list->tier, list->path, list->selection};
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

static int compare(struct list_key a, struct list_key b)
{
    if (a.kind != b.kind)
        return a.kind < b.kind ? -1 : 1;
    return strcmp(a.tier, b.tier) ?: strcmp(a.path ?: "", b.path ?: "") ?: strcmp(a.selection ?: "", b.selection ?: "");
}

static bool matches(struct list_key key, struct list_key pattern)
{
    pattern.path = pattern.path ?: key.path;
    pattern.selection = pattern.selection ?: key.selection;
    return compare(key, pattern) == 0;
}

static char *copy_of(const char *text)
{
    return text ? format_text("%s", text) : NULL;
}

struct list *lists_find(const struct policy *policy, struct list_key key)
{
    for (size_t i = 0; i < policy->list_count; i++)
        if (compare(list_key_of(&policy->lists[i]), key) == 0)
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

    struct list added = {
        .kind = key.kind, .path = copy_of(key.path), .selection = copy_of(key.selection)};
    size_t at = policy->list_count;

    text_copy(added.tier, sizeof(added.tier), key.tier);
    APPEND(policy->lists, policy->list_count, added);
    for (; at && compare(list_key_of(&policy->lists[at - 1]), key) > 0; at--)
        policy->lists[at] = policy->lists[at - 1];
    policy->lists[at] = added;
    *list = &policy->lists[at];
    return RESULT_OK;
}

struct key_list *key_lists_find(const struct policy *policy, struct list_key key)
{
    for (size_t i = 0; i < policy->key_list_count; i++)
        if (compare(key_list_key_of(&policy->key_lists[i]), key) == 0)
            return &policy->key_lists[i];
    return NULL;
}

enum result key_lists_open(struct policy *policy, struct list_key key, struct key_list **list)
{
    *list = key_lists_find(policy, key);
    if (*list)
        return RESULT_OK;
    TRY(room_check(policy, key.tier));

    struct key_list added = {.path = copy_of(key.path), .selection = copy_of(key.selection)};
    size_t at = policy->key_list_count;

    text_copy(added.tier, sizeof(added.tier), key.tier);
    APPEND(policy->key_lists, policy->key_list_count, added);
    for (; at && compare(key_list_key_of(&policy->key_lists[at - 1]), key) > 0; at--)
        policy->key_lists[at] = policy->key_lists[at - 1];
    policy->key_lists[at] = added;
    *list = &policy->key_lists[at];
    return RESULT_OK;
}

void lists_drop(struct policy *policy, struct list_key key)
{
    size_t kept = 0;

    for (size_t i = 0; i < policy->list_count; i++) {
        if (matches(list_key_of(&policy->lists[i]), key))
            list_free(&policy->lists[i]);
        else
            policy->lists[kept++] = policy->lists[i];
    }
    policy->list_count = kept;
}

void key_lists_drop(struct policy *policy, struct list_key key)
{
    size_t kept = 0;

    for (size_t i = 0; i < policy->key_list_count; i++) {
        if (matches(key_list_key_of(&policy->key_lists[i]), key))
            key_list_free(&policy->key_lists[i]);
        else
            policy->key_lists[kept++] = policy->key_lists[i];
    }
    policy->key_list_count = kept;
}

static void typed_settle(struct list *list)
{
    ranges_sort(&list->typed);
    ranges_free(&list->entries);
    for (size_t i = 0; i < list->typed.count; i++) {
        const struct range range = list->typed.items[i];

        if (list->kind == LIST_DENY && !denies_link_on_purpose(range))
            append_sparing_link(&list->entries, range);
        else
            APPEND(list->entries.items, list->entries.count, range);
    }
}

/* `tier NAME empty` goes once the tier has anything else. It sorts first. */
static void drop_needless_placeholders(struct policy *policy)
{
    for (size_t i = policy->key_list_count; i--;) {
        const struct key_list list = policy->key_lists[i];
        const bool has_file =
            i + 1 < policy->key_list_count && strcmp(policy->key_lists[i + 1].tier, list.tier) == 0;

        if (!*list.path && (has_file || tier_has_addresses(policy, list.tier)))
            key_lists_drop(policy, (struct list_key){LIST_TIER, list.tier, "", NULL});
    }
}

void lists_settle(struct policy *policy)
{
    size_t kept = 0;

    for (size_t i = 0; i < policy->list_count; i++) {
        struct list list = policy->lists[i];

        if (!list.path)
            typed_settle(&list);
        ranges_sort(&list.entries);
        if (list.entries.count || list.unread || list.is_missing)
            policy->lists[kept++] = list;
        else
            list_free(&list);
    }
    policy->list_count = kept;
    drop_needless_placeholders(policy);
}

bool policy_has_unread(const struct policy *policy)
{
    size_t unread = 0;

    for (size_t i = 0; i < policy->list_count; i++)
        unread += policy->lists[i].unread;
    for (size_t i = 0; i < policy->key_list_count; i++)
        unread += policy->key_lists[i].unread;
    return unread;
}

size_t policy_entry_count(const struct policy *policy)
{
    const struct rule *rule = NULL;
    size_t count = 0;

    for (size_t i = 0; i < policy->list_count; i++)
        count += policy->lists[i].path ? policy->lists[i].entries.count + policy->lists[i].unread
                                       : policy->lists[i].typed.count;
    for (size_t i = 0; i < policy->key_list_count; i++)
        count += policy->key_lists[i].count + policy->key_lists[i].unread;
    for (size_t i = 0; (rule = policy_matcher(policy, i)); i++)
        count += rule->from.ranges.count + rule->except.ranges.count + rule->to.ranges.count;
    return count;
}

#define LINK_LOCAL 0xfe80000000000000

/* In order. An entry that covers `used` loses all of `spared`. */
static const struct {
    struct prefix used;
    struct prefix spared;
} link_sources[] = {
    {{{0, 0}, XL_IPV4, 32}, {{0, 0}, XL_IPV4, 32}},
    {{{0, 0}, XL_IPV6, 128}, {{0, 0}, XL_IPV6, 128}},
    {{{LINK_LOCAL, 0}, XL_IPV6, 64}, {{LINK_LOCAL, 0}, XL_IPV6, 10}},
};

bool denies_link_on_purpose(struct range range)
{
    for (size_t i = 0; i < ARRAY_SIZE(link_sources); i++)
        if (range_contains(prefix_range(link_sources[i].spared), range))
            return true;
    return range_contains(range, prefix_range((struct prefix){.family = range.family}));
}

static bool covers(struct range range, struct prefix used)
{
    /* The first test settles it for nearly all of a long list. */
    return range.first.high <= used.address.high && range_contains(range, prefix_range(used));
}

bool covers_link_source(struct range range)
{
    for (size_t i = 0; i < ARRAY_SIZE(link_sources); i++)
        if (range.family == link_sources[i].used.family && covers(range, link_sources[i].used))
            return true;
    return false;
}

void append_sparing_link(struct ranges *out, struct range range)
{
    for (size_t i = 0; i < ARRAY_SIZE(link_sources); i++) {
        if (!covers(range, link_sources[i].used))
            continue;

        const struct range spared = prefix_range(link_sources[i].spared);
        const struct xl_address before = {spared.first.high - !spared.first.low,
                                          spared.first.low - 1};

        if (xl_address_below(range.first, spared.first))
            APPEND(out->items, out->count, ((struct range){range.first, before, range.family}));
        if (!xl_address_below(spared.last, range.last))
            return;
        range.first = address_after(spared.last);
    }
    APPEND(out->items, out->count, range);
}
