/* Taking statements back. */
#include <string.h>

#include "policy/grammar/allows.h"
#include "policy/grammar/edit.h"
#include "policy/grammar/nat64.h"
#include "policy/model/keys.h"
#include "policy/text/words.h"
#include "util/memory.h"

static enum result remove_limit(struct policy *policy, struct words *words)
{
    char name[XL_NAME_SIZE];
    const char *word = NULL;

    TRY(words_need(words, "the name of a rule", &word));
    TRY(name_parse(word, "rule", name));
    TRY(words_end(words, "remove limit NAME"));

    const struct rule *rule = policy_rule(policy, name);
    if (!rule)
        return RESULT_OK;
    if (policy_has_amounts(policy, name))
        return BAD_INPUT("a key file has amounts for rule '%s'; first type its 'tier' statement "
                         "without that 'amount'",
                         name);

    const size_t index = rule - policy->rules;
    rule_free(&policy->rules[index]);
    policy->rule_count--;
    memmove(&policy->rules[index], rule + 1, (policy->rule_count - index) * sizeof(*rule));
    policy->rules[policy->rule_count] = (struct rule){0};
    return RESULT_OK;
}

/* A path alone stands for the file with whatever words followed it. */
static enum result remove_file(struct policy *policy, struct list_key key, bool of_keys,
                               struct words *words)
{
    CLEANUP(named_file_free) struct named_file file = {0};
    const bool existed = policy_has_tier(policy, key.tier);

    TRY(named_file_parse(words, NULL, of_keys, &file));
    key.path = file.path;
    key.selection = *file.words ? file.words : NULL;

    const size_t count = policy->list_count + policy->key_list_count;
    (of_keys ? key_lists_drop : lists_drop)(policy, key);
    if (key.selection && count == policy->list_count + policy->key_list_count)
        warning("%s is not there with%s; to remove it whatever follows it, give the path alone",
                file.path, file.words);
    /* Revoking keys must not wait until the rules for their tier are changed. */
    for (size_t i = 0; of_keys && existed && i < policy->rule_count; i++)
        if (missing_tier(policy, &policy->rules[i]))
            return tier_keep(policy, key.tier);
    return RESULT_OK;
}

/* Takes `unwanted` out of the typed entries, and moves those it found to `removed`. */
static void remove_typed(struct list *list, const struct ranges *unwanted, struct ranges *removed)
{
    size_t kept = 0;

    for (size_t i = 0; i < list->typed.count; i++) {
        const struct range entry = list->typed.items[i];

        if (ranges_find(unwanted, entry))
            APPEND(removed->items, removed->count, entry);
        else
            list->typed.items[kept++] = entry;
    }
    list->typed.count = kept;
}

/* Describes an entry that stands in `relation` to `range`. NULL if there is none. */
static char *describe_entry(const struct policy *policy, struct list_key key, struct range range,
                            bool (*relation)(struct range entry, struct range range))
{
    char text[RANGE_TEXT_SIZE];

    for (size_t i = 0; i < policy->list_count; i++) {
        const struct list *list = &policy->lists[i];
        const struct ranges *entries = list->path ? &list->entries : &list->typed;

        if (!list_belongs(list, key))
            continue;
        for (size_t j = 0; j < entries->count; j++) {
            if (!relation(entries->items[j], range))
                continue;
            range_format(entries->items[j], text);
            if (list->path)
                return format_text("the entry %s of the file %s; edit that file and load it "
                                   "again, or remove it with 'file PATH'",
                                   text, list->path);
            return format_text("the entry %s; remove that, and add back what should stay", text);
        }
    }
    return NULL;
}

/* Whoever removes an address expects it to be off the list afterwards. */
static enum result report_remainder(const struct policy *policy, struct list_key key,
                                    struct range range, bool removed)
{
    AUTO_FREE char *cover = describe_entry(policy, key, range, range_contains);
    AUTO_FREE char *overlap =
        cover || removed ? NULL : describe_entry(policy, key, range, range_overlaps);
    char text[RANGE_TEXT_SIZE];

    range_format(range, text);
    if (cover && !removed)
        return BAD_INPUT("%s cannot be removed by itself, as it is covered by %s", text, cover);
    if (cover)
        warning("%s is still covered by %s", text, cover);
    if (overlap)
        warning("%s is not an entry, but overlaps %s", text, overlap);
    return RESULT_OK;
}

static enum result remove_items(struct policy *policy, struct list_key key, struct words *words)
{
    CLEANUP(ranges_free) struct ranges unwanted = {0};
    CLEANUP(ranges_free) struct ranges removed = {0};

    do {
        const char *word = NULL;
        struct range range;

        if (words_accept(words, "file")) {
            TRY(remove_file(policy, key, false, words));
        } else if (key.kind == LIST_TIER && words_accept(words, "keys")) {
            TRY(remove_file(policy, key, true, words));
        } else {
            TRY(words_need(words, "the entries to remove, or 'file PATH'", &word));
            TRY(range_parse(word, &range));
            APPEND(unwanted.items, unwanted.count, range);
        }
        words_accept(words, ",");
    } while (words_peek(words));

    struct list *typed = lists_find(policy, key);
    ranges_sort(&unwanted);
    if (typed)
        remove_typed(typed, &unwanted, &removed);
    for (size_t i = 0; i < unwanted.count; i++)
        TRY(report_remainder(policy, key, unwanted.items[i],
                             ranges_find(&removed, unwanted.items[i]) != NULL));
    for (size_t i = 0; key.kind == LIST_ALLOW && i < unwanted.count; i++)
        allows_warn_of_remainder(policy, unwanted.items[i]);
    lists_settle(policy);
    return RESULT_OK;
}

static enum result remove_tier(struct policy *policy, struct words *words)
{
    char tier[XL_NAME_SIZE];
    const struct list_key key = {.kind = LIST_TIER, .tier = tier};
    const char *word = NULL;

    TRY(words_need(words, "the name of a tier", &word));
    TRY(name_parse(word + (*word == '@'), "tier", tier));
    if (words_peek(words)) {
        TRY(remove_items(policy, key, words));
    } else {
        lists_drop(policy, key);
        key_lists_drop(policy, key);
    }

    for (size_t i = 0; policy_matcher(policy, i); i++) {
        if (!missing_tier(policy, policy_matcher(policy, i)))
            continue;

        AUTO_FREE char *title = matcher_title(policy_matcher(policy, i));
        return BAD_INPUT("that would leave the tier '%s' with nothing for %s to match; change or "
                         "remove the %s first",
                         tier, title, i < policy->rule_count ? "rule" : "allow");
    }
    return RESULT_OK;
}

enum result statement_remove(struct policy *policy, size_t count, char *const words[])
{
    static const char *const kinds[] = {"limit", "allow", "deny", "tier", "nat64"};
    CLEANUP(words_free) struct words split = {0};
    size_t index = 0;

    TRY(words_from_arguments(&split, count, words));

    const char *kind = words_take(&split);
    if (!kind)
        return BAD_INPUT("nothing follows 'remove'; add limit, allow, deny, tier or nat64");
    TRY(keyword_choose(kind, "thing to remove", kinds, ARRAY_SIZE(kinds), &index));
    if (keyword_is(kind, "limit"))
        return remove_limit(policy, &split);
    if (keyword_is(kind, "nat64"))
        return nat64_remove(policy, &split);
    if (keyword_is(kind, "allow") && allow_is_scoped(&split))
        return allows_remove(policy, &split);
    if (keyword_is(kind, "tier"))
        return remove_tier(policy, &split);

    const struct list_key key = {.kind = keyword_is(kind, "allow") ? LIST_ALLOW : LIST_DENY,
                                 .tier = ""};
    return remove_items(policy, key, &split);
}
