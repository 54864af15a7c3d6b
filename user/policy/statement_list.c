/* The statements allow, deny and tier. */
#include "policy/edit.h"
#include "policy/key_file.h"
#include "policy/keys.h"
#include "policy/list_file.h"
#include "policy/path.h"
#include "util/memory.h"

enum {
    MAX_LIFELINE_WARNINGS = 10
};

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

    if (++edit->skipped <= MAX_LIFELINE_WARNINGS)
        warning("%1$s: skipped %2$s, which covers %3$s, %4$s; to deny it all the same, run "
                "'xdplimit deny --force %2$s'",
                place, range_format(range, entry), prefix_format(lifeline->address, address),
                lifeline->role);
    else if (edit->skipped == MAX_LIFELINE_WARNINGS + 1)
        warning("%s: skipped more such entries, which are not shown", place);
}

static void skip_lifelines(struct edit *edit, const char *path, struct ranges *entries)
{
    size_t kept = 0;

    for (size_t i = 0; i < entries->count; i++) {
        const struct lifeline *lifeline = lifeline_within(edit->context, entries->items[i]);

        if (lifeline)
            warn_skipped(edit, path, entries->items[i], lifeline);
        else
            entries->items[kept++] = entries->items[i];
    }
    entries->count = kept;
}

static enum result add_file(struct edit *edit, struct list_key key, struct words *words)
{
    AUTO_FREE char *path = NULL;
    const char *word = NULL;
    struct list *list = NULL;

    TRY(words_need(words, "the path of a list", &word));
    TRY(path_absolute(edit->directory, word, &path));
    key.path = path;
    if (edit->file && lists_find(edit->policy, key))
        return RESULT_OK;

    TRY(lists_open(edit->policy, key, &list));
    ranges_free(&list->entries);
    TRY(edit->loader.load ? edit->loader.load(edit->loader.state, path, &list->entries)
                          : list_read_file(path, &list->entries));
    if (key.kind == LIST_DENY)
        skip_lifelines(edit, path, &list->entries);
    return entry_count_check(edit->policy);
}

static enum result add_keys(struct edit *edit, struct list_key key, struct words *words)
{
    AUTO_FREE char *path = NULL;
    const char *word = NULL;
    struct key_list *list = NULL;

    if (key.kind != LIST_TIER)
        return BAD_INPUT("'%s' takes only addresses; put the keys in a tier with 'tier NAME keys "
                         "FILE', and name it in a rule for requests",
                         list_kind_name(key.kind));
    TRY(words_need(words, "the path of a file of API keys", &word));
    TRY(path_absolute(edit->directory, word, &path));
    if (edit->file && key_lists_find(edit->policy, key.tier, path))
        return RESULT_OK;

    TRY(key_lists_open(edit->policy, key.tier, path, &list));
    key_list_clear(list);
    TRY(edit->loader.load_keys ? edit->loader.load_keys(edit->loader.state, list)
                               : keys_read_file(list));
    return entry_count_check(edit->policy);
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

    if (range_parse(text, &range) != RESULT_OK)
        return resembles_address(text)
                   ? RESULT_BAD_INPUT
                   : BAD_INPUT("%s, or 'file PATH' for a list", error_message());

    const struct lifeline *lifeline =
        key.kind == LIST_DENY ? lifeline_within(edit->context, range) : NULL;
    if (lifeline && !edit->context->force)
        return spare_lifeline(edit, range, lifeline);

    TRY(lists_open(edit->policy, key, &list));
    APPEND(list->entries.items, list->entries.count, range);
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
        } else {
            TRY(words_need(words, "addresses, prefixes or ranges, or 'file PATH'", &word));
            TRY(add_entry(edit, key, word));
        }
        words_accept(words, ",");
    } while (words_peek(words));
    return RESULT_OK;
}
