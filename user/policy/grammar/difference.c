#include "policy/grammar/difference.h"

#include <string.h>

#include "policy/grammar/allows.h"
#include "policy/grammar/nat64.h"
#include "policy/grammar/print.h"
#include "policy/model/keys.h"
#include "policy/model/lists.h"
#include "util/memory.h"

static struct ranges entries_only_in(const struct ranges *ours, const struct ranges *theirs)
{
    struct ranges only = {0};
    size_t at = 0;

    for (size_t i = 0; i < ours->count; i++) {
        const struct range *entry = &ours->items[i];

        while (at < theirs->count && range_compare(&theirs->items[at], entry) < 0)
            at++;
        if (at == theirs->count || range_compare(&theirs->items[at], entry) != 0)
            APPEND(only.items, only.count, *entry);
    }
    return only;
}

static void print_lists_only_in(const struct policy *policy, const struct policy *other,
                                const char *margin, FILE *out)
{
    for (size_t i = 0; i < policy->list_count; i++) {
        struct list list = policy->lists[i];
        const struct list *counterpart = lists_find(other, list_key_of(&list));

        if (!counterpart) {
            list_print(&list, margin, out);
        } else if (!list.path) {
            list.typed = entries_only_in(&list.typed, &counterpart->typed);
            list_print(&list, margin, out);
            ranges_free(&list.typed);
        }
    }
    for (size_t i = 0; i < policy->key_list_count; i++)
        if (!key_lists_find(other, key_list_key_of(&policy->key_lists[i])))
            key_list_print(&policy->key_lists[i], margin, out);
}

static void print_changed_keys(const struct key_list *old, const struct key_list *list, FILE *out)
{
    size_t kept = 0;
    size_t relabelled = 0, reassessed = 0;

    for (size_t i = 0; i < list->count; i++) {
        const struct api_key *key = key_list_find(old, list->keys[i].digest);

        kept += key != NULL;
        relabelled += key && strcmp(key->label, list->keys[i].label) != 0;
        reassessed += key && list->amount_count &&
                      memcmp(key_amounts(old, key), key_amounts(list, &list->keys[i]),
                             list->amount_count * sizeof(struct key_amount)) != 0;
    }
    if (old->is_missing == list->is_missing && !relabelled && !reassessed && kept == old->count &&
        kept == list->count)
        return;
    fprintf(out, "~ tier %s keys %s%s: %zu added, %zu removed, %zu relabelled", list->tier,
            list->path, list->selection, list->count - kept, old->count - kept, relabelled);
    if (list->amount_count)
        fprintf(out, ", %zu with other amounts", reassessed);
    fputc('\n', out);
}

static void print_changed_files(const struct policy *before, const struct policy *after, FILE *out)
{
    for (size_t i = 0; i < after->list_count; i++) {
        const struct list *list = &after->lists[i];
        const struct list *old = lists_find(before, list_key_of(list));

        if (!list->path || !old || ranges_equal(&old->entries, &list->entries))
            continue;

        CLEANUP(ranges_free) struct ranges added = entries_only_in(&list->entries, &old->entries);
        fprintf(out, "~ %s%s%s file %s%s: %zu added, %zu removed\n", list_kind_name(list->kind),
                *list->tier ? " " : "", list->tier, list->path, list->selection, added.count,
                old->entries.count + added.count - list->entries.count);
    }
    for (size_t i = 0; i < after->key_list_count; i++) {
        const struct key_list *list = &after->key_lists[i];
        const struct key_list *old = key_lists_find(before, key_list_key_of(list));

        if (old)
            print_changed_keys(old, list, out);
    }
}

/* Two readings of one rule in force differ only in the time that is left. */
static bool same_words(const struct rule *a, const struct rule *b)
{
    struct rule earlier = *a;

    if (a->end_ms && a->end_ms == b->end_ms)
        earlier.duration_ms = b->duration_ms;

    AUTO_FREE char *a_words = rule_words(&earlier);
    AUTO_FREE char *b_words = rule_words(b);

    return strcmp(a_words, b_words) == 0;
}

static void print_rules(const struct policy *before, const struct policy *after, FILE *out)
{
    const struct rule *previous = before->rules;
    bool reordered = false;

    for (size_t i = 0; i < before->rule_count; i++)
        if (!policy_rule(after, before->rules[i].name))
            rule_print(&before->rules[i], "- ", out);
    for (size_t i = 0; i < after->rule_count; i++) {
        const struct rule *rule = &after->rules[i];
        const struct rule *old = policy_rule(before, rule->name);

        if (old) {
            reordered |= old < previous;
            previous = old;
            if (same_words(old, rule))
                continue;
            rule_print(old, "- ", out);
        }
        rule_print(rule, "+ ", out);
    }
    if (reordered)
        fputs("~ the rules are in another order\n", out);
}

static bool include_alike(const struct policy *a, const struct policy *b, enum inclusion_text text)
{
    return strcmp(a->inclusion[text] ?: "", b->inclusion[text] ?: "") == 0;
}

bool policy_print_difference(const struct policy *before, const struct policy *after, FILE *out)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *lines = memory_stream(&text, &size);

    if (!include_alike(before, after, INCLUSION_LINES)) {
        lines_print(before->inclusion[INCLUSION_LINES], "- ", lines);
        lines_print(after->inclusion[INCLUSION_LINES], "+ ", lines);
    }
    if (before->observe != after->observe)
        fputs(after->observe ? "+ observe\n" : "- observe\n", lines);
    nat64_print(before, after, "- ", lines);
    nat64_print(after, before, "+ ", lines);
    print_lists_only_in(before, after, "- ", lines);
    print_lists_only_in(after, before, "+ ", lines);
    print_changed_files(before, after, lines);
    allows_print(before, after, "- ", lines);
    allows_print(after, before, "+ ", lines);
    print_rules(before, after, lines);
    for (enum xl_guard guard = 0; guard < XL_GUARDS; guard++) {
        if (!guard_equal(before->guards[guard], after->guards[guard])) {
            guard_print(guard, before->guards[guard], "- ", lines);
            guard_print(guard, after->guards[guard], "+ ", lines);
        }
    }
    if (before->sampling_off != after->sampling_off)
        fputs(after->sampling_off ? "+ sampling off\n" : "- sampling off\n", lines);
    if (!defence_equal(before->defence, after->defence)) {
        defence_print(before->defence, "- ", lines);
        defence_print(after->defence, "+ ", lines);
    }
    if (strcmp(before->notify, after->notify) != 0) {
        notify_print(before->notify, "- ", lines);
        notify_print(after->notify, "+ ", lines);
    }
    /* That must be stored too, or `save` would put a statement in the wrong file. */
    if (!ftell(lines) && !include_alike(before, after, INCLUSION_GIVEN))
        fputs("~ the included files hold other statements\n", lines);
    fclose(lines);

    if (out)
        fputs(text, out);
    return size > 0;
}
