/* Spans, indexed for the packet path. bpf/lists.h reads what this writes. */
#pragma once

#include "kernel/compile/spans.h"

struct cells {
    union xl_cell *items;
    size_t count;
};

/* Fills a zeroed table, and appends what it refers to. */
void address_table_build(struct xl_address_table *table, const struct spans *spans,
                         struct cells *cells);
