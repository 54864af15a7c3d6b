#include "policy/document/statement_part.h"

#include "policy/grammar/edit.h"
#include "policy/model/missing.h"
#include "policy/text/words.h"
#include "util/memory.h"

static bool names_file(const struct words *words)
{
    for (size_t i = 1; i < words->count; i++)
        if (keyword_is(words->items[i], "file") || keyword_is(words->items[i], "keys"))
            return true;
    return false;
}

/* Whoever removes an entry is told of the files that still hold it. */
static struct document_part around_entries(const struct words *words, struct range *hull)
{
    struct document_part part = {0};
    struct range range;

    for (size_t i = 1; i < words->count; i++) {
        if (range_parse(words->items[i], &range) != RESULT_OK)
            continue;
        if (!part.around)
            *hull = range;
        if (range.family != hull->family)
            return (struct document_part){.addresses = true};
        hull->first = xl_address_below(range.first, hull->first) ? range.first : hull->first;
        hull->last = xl_address_below(hull->last, range.last) ? range.last : hull->last;
        part = (struct document_part){.addresses = true, .around = hull};
    }
    return part;
}

struct document_part statement_part(const struct policy *outline, bool removes, size_t count,
                                    char *const words[], struct range *hull)
{
    CLEANUP(words_free) struct words split = {0};
    CLEANUP(missing_files_free) struct missing_files missing = missing_files_of(outline);

    if (words_from_arguments(&split, count, words) != RESULT_OK || split.count < 2)
        return (struct document_part){0};

    const char *kind = split.items[0];

    if (keyword_is(kind, "limit")) {
        const struct rule *old = policy_rule(outline, split.items[1]);

        /* If more than its rate changes, the notice counts the customers behind its keys. */
        return (struct document_part){.keys = old && old->per_key == XL_BY_KEY && split.count != 3};
    }
    /* An allow that names a missing tier suspends wide entries of the deny lists. */
    if (names_file(&split) || keyword_is(kind, "nat64") ||
        (keyword_is(kind, "allow") && missing.count) ||
        (keyword_is(kind, "tier") && split.count == 2))
        return DOCUMENT_WHOLE;
    return removes ? around_entries(&split, hull) : (struct document_part){0};
}
