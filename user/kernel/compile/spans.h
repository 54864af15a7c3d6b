/* Overlapping lists, flattened into spans that each say all there is about their addresses. */
#pragma once

#include "policy/text/address.h"
#include "xdplimit/policy.h"

/* What one list says of its entries. */
struct layer {
    const struct ranges *ranges; /* sorted */
    uint64_t rules;
    uint32_t listed; /* enum xl_listed */
};

/* Sorted. The first starts at the lowest address, and no two neighbours say the same. */
struct spans {
    struct xl_span *items;
    size_t count;
};

struct spans spans_flatten(const struct layer *layers, size_t count, enum xl_family family);
void spans_free(struct spans *spans);
