#include "policy/model/link_sources.h"

#include "util/memory.h"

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
