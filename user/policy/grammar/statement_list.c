/* The statements allow, deny and tier. */
#include <string.h>

#include "policy/grammar/edit.h"
#include "policy/grammar/rule.h"
#include "policy/model/keys.h"
#include "policy/model/lists.h"
#include "policy/readers/key_file.h"
#include "policy/readers/list_file.h"
#include "policy/text/path.h"
#include "util/memory.h"

enum {
    MAX_LIFELINE_WARNINGS = 10
};

struct place edit_place(const struct edit *edit)
{
    return edit->file ? (struct place){edit->file->name, edit->file->number} : (struct place){0};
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

const struct lifeline *lifeline_within(const struct statement_context *context, struct range range)
{
    for (size_t i = 0; context && i < context->lifeline_count; i++)
        if (range_overlaps(range, prefix_range(context->lifelines[i].address)))
            return &context->lifelines[i];
    return NULL;
}

static void warn_skipped(struct edit *edit, const char *place, struct range range,
                         const struct lifeline *lifeline)
{
    char entry[RANGE_TEXT_SIZE];
    char address[PREFIX_TEXT_SIZE];

    if (edit->is_quiet)
        return;
    if (++edit->skipped <= MAX_LIFELINE_WARNINGS)
        warning("%1$s: skipped %2$s, which covers %3$s, %4$s; to deny it all the same, run "
                "'xdplimit deny --force %2$s'",
                place, range_format(range, entry), prefix_format(lifeline->address, address),
                lifeline->role);
    else if (edit->skipped == MAX_LIFELINE_WARNINGS + 1)
        warning("%s: skipped more such entries, which are not shown", place);
}

/* Appends what a deny of `range` would drop. Returns a lifeline among that instead, if any. */
static const struct lifeline *deny_append(const struct edit *edit, struct range range,
                                          struct ranges *out)
{
    const size_t start = out->count;
    const struct lifeline *lifeline = NULL;

    append_sparing_link(out, range);
    for (size_t i = start; !lifeline && i < out->count; i++)
        lifeline = lifeline_within(edit->context, out->items[i]);
    if (lifeline)
        out->count = start;
    return lifeline;
}

static void spare_in_file(struct edit *edit, struct list *list)
{
    CLEANUP(ranges_free) struct ranges pieces = {0};
    struct ranges *entries = &list->entries;
    size_t kept = 0;

    for (size_t i = 0; i < entries->count; i++) {
        const struct range entry = entries->items[i];
        const bool whole = !covers_link_source(entry);
        const struct lifeline *lifeline =
            whole ? lifeline_within(edit->context, entry) : deny_append(edit, entry, &pieces);

        if (lifeline)
            warn_skipped(edit, list->path, entry, lifeline);
        else if (whole)
            entries->items[kept++] = entry;
    }
    entries->count = kept;
    for (size_t i = 0; i < pieces.count; i++)
        APPEND(entries->items, entries->count, pieces.items[i]);
}

void named_file_free(struct named_file *file)
{
    free(file->path);
    free(file->words);
    selection_free(&file->selection);
}

enum result named_file_parse(struct words *words, const char *directory, bool of_keys,
                             struct named_file *file)
{
    const char *word = NULL;

    TRY(words_need(words, of_keys ? "the path of a file of API keys" : "the path of a list",
                   &word));
    TRY(path_absolute(directory, word, &file->path));
    TRY(selection_parse(words, of_keys, &file->selection));
    file->words = selection_text(&file->selection);
    return RESULT_OK;
}

static enum result spare_at_boot(const struct edit *edit, enum result read, bool *is_missing)
{
    if (read == RESULT_OK || !edit->context || !edit->context->at_boot)
        return read;
    warning("%s", error_message());
    *is_missing = true;
    return RESULT_OK;
}

static enum result add_file(struct edit *edit, struct list_key key, struct words *words)
{
    CLEANUP(named_file_free) struct named_file file = {0};
    struct list *list = NULL;

    TRY(named_file_parse(words, edit->directory, false, &file));

    const struct list_key whole = {key.kind, key.tier, file.path, NULL};
    key = (struct list_key){key.kind, key.tier, file.path, file.words};
    if (edit->file && lists_find(edit->policy, key))
        return RESULT_OK;
    /* Typed with other words, a file is read anew by those alone. */
    if (!edit->file)
        lists_drop(edit->policy, lists_find(edit->policy, key) ? key : whole);

    TRY(lists_open(edit->policy, key, &list));
    TRY(spare_at_boot(edit,
                      edit->loader.load
                          ? edit->loader.load(edit->loader.state, list)
                          : list_read_file(file.path, &file.selection, &list->entries),
                      &list->is_missing));
    if (key.kind == LIST_DENY)
        spare_in_file(edit, list);
    return entry_count_check(edit->policy);
}

static enum result add_keys(struct edit *edit, struct list_key key, struct words *words)
{
    CLEANUP(named_file_free) struct named_file file = {0};
    struct key_list *list = NULL;

    if (key.kind != LIST_TIER)
        return BAD_INPUT("'%s' takes only addresses; put the keys in a tier with 'tier NAME keys "
                         "FILE', and name it in a rule for requests",
                         list_kind_name(key.kind));
    TRY(named_file_parse(words, edit->directory, true, &file));

    const struct list_key whole = {key.kind, key.tier, file.path, NULL};
    key = (struct list_key){key.kind, key.tier, file.path, file.words};
    if (edit->file && key_lists_find(edit->policy, key))
        return RESULT_OK;
    if (!edit->file)
        key_lists_drop(edit->policy, key_lists_find(edit->policy, key) ? key : whole);

    TRY(key_lists_open(edit->policy, key, &list));
    list->amount_count = file.selection.amount_count;
    for (size_t i = 0; i < list->amount_count; i++)
        memcpy(list->amount_rules[i], file.selection.amounts[i].rule, XL_NAME_SIZE);
    TRY(spare_at_boot(edit,
                      edit->loader.load_keys ? edit->loader.load_keys(edit->loader.state, list)
                                             : keys_read_file(&file.selection, list),
                      &list->is_missing));
    edit->read_keys |= list->is_fresh;
    for (size_t i = 0;
         list->is_fresh && i < list->amount_count && edit->amount_count < XL_MAX_RULES; i++) {
        struct amount_use *use = &edit->amounts[edit->amount_count++];

        memcpy(use->tier, list->tier, sizeof(use->tier));
        memcpy(use->rule, list->amount_rules[i], sizeof(use->rule));
        use->place = edit_place(edit);
    }
    return entry_count_check(edit->policy);
}

enum result tier_keep(struct policy *policy, const char *tier)
{
    return key_lists_open(policy, (struct list_key){LIST_TIER, tier, "", ""},
                          &(struct key_list *){NULL});
}

/*
 * A policy file skips what a typed statement refuses: it is applied at boot, perhaps under a new
 * address, and an error there would leave the host with no policy at all.
 */
static enum result spare_lifeline(struct edit *edit, struct range range,
                                  const struct lifeline *lifeline)
{
    char entry[RANGE_TEXT_SIZE];
    char address[PREFIX_TEXT_SIZE];

    if (!edit->file)
        return BAD_INPUT("%s covers %s, %s; narrow it, or add --force to deny it all the same",
                         range_format(range, entry), prefix_format(lifeline->address, address),
                         lifeline->role);

    AUTO_FREE char *place = format_text("%s:%zu", edit->file->name, edit->file->number);
    warn_skipped(edit, place, range, lifeline);
    return RESULT_OK;
}

static enum result add_entry(struct edit *edit, struct list_key key, const char *text)
{
    struct list *list = NULL;
    struct range range;

    if (key.kind == LIST_ALLOW && is_rule_word(text))
        return BAD_INPUT("'%s' cannot follow a file; load that with 'tier NAME file PATH', then "
                         "write 'allow @NAME %s ...'",
                         text, text);
    if (key.kind == LIST_DENY && is_rule_word(text))
        return BAD_INPUT("a deny takes no match such as '%s'; write a rule with the rate 0/s",
                         text);
    if (range_parse(text, &range) != RESULT_OK)
        return resembles_address(text)
                   ? RESULT_BAD_INPUT
                   : BAD_INPUT("%s, or 'file PATH' for a list", error_message());

    CLEANUP(ranges_free) struct ranges denied = {0};
    const struct lifeline *lifeline = NULL;

    if (key.kind == LIST_DENY)
        lifeline = denies_link_on_purpose(range) ? lifeline_within(edit->context, range)
                                                 : deny_append(edit, range, &denied);
    if (lifeline && !edit->context->force)
        return spare_lifeline(edit, range, lifeline);

    TRY(lists_open(edit->policy, key, &list));
    APPEND(list->typed.items, list->typed.count, range);
    return RESULT_OK;
}

enum result edit_list(struct edit *edit, enum list_kind kind, struct words *words)
{
    char tier[XL_NAME_SIZE] = "";
    const struct list_key key = {.kind = kind, .tier = tier};
    const char *word = NULL;

    if (kind == LIST_TIER) {
        TRY(words_need(words, "a name and its prefixes, like 'office 192.0.2.0/24'", &word));
        TRY(name_parse(word + (*word == '@'), "tier", tier));
        if (prefix_parse(tier, &(struct prefix){0}) == RESULT_OK)
            return BAD_INPUT("the tier has no name; put one first, like 'tier office %s'", tier);
    }
    do {
        if (words_accept(words, "file")) {
            TRY(add_file(edit, key, words));
        } else if (words_accept(words, "keys")) {
            TRY(add_keys(edit, key, words));
        } else if (kind == LIST_TIER && words_accept(words, "empty")) {
            TRY(tier_keep(edit->policy, tier));
        } else {
            TRY(words_need(words, "addresses, prefixes or ranges, or 'file PATH'", &word));
            TRY(add_entry(edit, key, word));
        }
        words_accept(words, ",");
    } while (words_peek(words));
    return RESULT_OK;
}
