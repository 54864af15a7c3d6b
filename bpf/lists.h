/* Finding an address in the policy's lists. */
#pragma once

#include "maps.h"
#include "xdplimit/lists.h"

/* In: an address. Out: what the lists say of it; untouched if nothing. */
struct listing {
    struct xl_address address;
    __u64 rules;
    __u32 listed;
    __u32 bank;
};

XL_INLINE const union xl_cell *xl_cell_at(void *cells, __u32 index)
{
    return element(cells, index);
}

SUBPROGRAM int search_spans(const struct xl_address_table *table, struct listing *listing)
{
    if (!table || !listing)
        return 0;

    void *cells = element(&xdplimit_lists, listing->bank);
    const struct xl_span *span = cells ? xl_find_span(table, cells, &listing->address) : NULL;

    if (span) {
        listing->rules = span->rules;
        listing->listed = span->listed;
    }
    return 0;
}

XL_INLINE struct listing look_up(const struct xl_policy *policy,
                                 const struct xl_address_table tables[XL_FAMILIES], __u8 family,
                                 const struct xl_address *address)
{
    const struct xl_address_table *table = &tables[bounded(family, XL_FAMILIES)];

    if (!xl_may_be_listed(table, address))
        return (struct listing){};

    struct listing listing = {.address = *address, .bank = policy->bank};

    search_spans(table, &listing);
    return listing;
}
