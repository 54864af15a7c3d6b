#include "cli/target.h"

#include <string.h>

#include "policy/list_file.h"
#include "policy/rule.h"
#include "util/memory.h"

enum result target_parse(const char *text, struct prefix *prefix)
{
    TRY(prefix_parse(text, prefix));
    if (prefix->family == XL_IPV6 && !strchr(text, '/'))
        *prefix = prefix_widen(*prefix, SOURCE_LENGTH_IPV6);
    return RESULT_OK;
}

/* The widest prefix that starts where the range does and lies within it. */
static struct prefix first_prefix(struct range range)
{
    struct prefix prefix = {range.first, range.family, family_bits(range.family)};

    while (prefix.length &&
           range_contains(range, prefix_range(prefix_widen(prefix, prefix.length - 1))))
        prefix = prefix_widen(prefix, prefix.length - 1);
    return prefix;
}

static void add_prefixes(struct ranges *prefixes, struct range range)
{
    if (range.family == XL_IPV6 && !xl_address_below(range.first, range.last))
        range = prefix_range(prefix_widen(first_prefix(range), SOURCE_LENGTH_IPV6));
    for (;;) {
        const struct range piece = prefix_range(first_prefix(range));

        APPEND(prefixes->items, prefixes->count, piece);
        if (!xl_address_below(piece.last, range.last))
            return;
        range.first = address_after(piece.last);
    }
}

enum result targets_read(size_t most, struct targets *targets)
{
    CLEANUP(ranges_free) struct ranges entries = {0};
    CLEANUP(ranges_free) struct ranges prefixes = {0};

    TRY(list_read_stream(stdin, "stdin", &(struct selection){0}, &entries));
    for (size_t i = 0; i < entries.count && prefixes.count <= POLICY_MAX_ENTRIES; i++)
        add_prefixes(&prefixes, entries.items[i]);
    if (prefixes.count <= POLICY_MAX_ENTRIES)
        ranges_sort(&prefixes);
    if (prefixes.count > most)
        return FAIL("the table of bans would be full: it holds %zu; keep long lists in 'deny file "
                    "PATH'",
                    most);
    for (size_t i = 0; i < prefixes.count; i++)
        APPEND(targets->items, targets->count, first_prefix(prefixes.items[i]));
    return RESULT_OK;
}

void targets_free(struct targets *targets)
{
    free(targets->items);
    *targets = (struct targets){0};
}
