/* Finding an address in the policy's lists: see xdplimit/lists.h. */
#pragma once

#include "lib/packet.h"
#include "xdplimit/lists.h"

XL_INLINE const union xl_cell *xl_cell_at(void *cells, __u32 index)
{
    return element(cells, index);
}

/* For an address that may be listed. Returns whether it has set `listing`. */
SUBPROGRAM bool search_spans(const struct xl_address_table *table, __u32 bank,
                             const struct xl_address *address, struct listing *listing)
{
    void *cells = element(&xdplimit_lists, bank);

    if (!table || !address || !listing || !cells)
        return false;

    const struct xl_span *span = xl_find_span(table, cells, address);

    if (span)
        *listing = (struct listing){span->rules, span->listed};
    return span;
}

/* The rules whose prefixes or tiers hold the address. */
XL_INLINE __u64 look_up_rules(struct packet *packet, const struct xl_policy *policy,
                              const struct xl_address_table tables[XL_FAMILIES], __u8 family,
                              const struct xl_address *address)
{
    const struct xl_address_table *table = &tables[bounded(family, XL_FAMILIES)];

    return xl_may_be_listed(table, address) &&
                   search_spans(table, policy->bank, address, &packet->listing)
               ? packet->listing.rules
               : 0;
}
