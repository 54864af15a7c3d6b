#include "cli/target.h"

#include <string.h>

#include "kernel/compile/compiled.h"
#include "util/memory.h"

enum result target_parse(const char *text, struct target *target)
{
    target->is_address = !strchr(text, '/');
    return prefix_parse(text, &target->prefix);
}

struct prefix target_resolve(struct target target, const struct xl_policy *compiled)
{
    const struct prefix client = compiled_untranslate(compiled, target.prefix);

    return target.is_address ? prefix_key(client, SOURCE_LENGTH_IPV6) : client;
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

static void add_prefixes(struct ranges *prefixes, struct range range,
                         const struct xl_policy *compiled)
{
    const bool is_address = !xl_address_below(range.first, range.last);

    for (;;) {
        const struct prefix piece = first_prefix(range);
        const struct xl_address last = prefix_range(piece).last;

        APPEND(prefixes->items, prefixes->count,
               prefix_range(target_resolve((struct target){piece, is_address}, compiled)));
        if (!xl_address_below(last, range.last))
            return;
        range.first = address_after(last);
    }
}

enum result targets_of_list(const struct ranges *entries, const struct xl_policy *compiled,
                            size_t most, struct targets *targets)
{
    CLEANUP(ranges_free) struct ranges prefixes = {0};

    for (size_t i = 0; i < entries->count && prefixes.count <= POLICY_MAX_ENTRIES; i++)
        add_prefixes(&prefixes, entries->items[i], compiled);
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
