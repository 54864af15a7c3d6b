/* Spans, indexed for the packet path. bpf/lists.h reads what this writes. */
#pragma once

#include "kernel/compile/spans.h"

struct cells {
    union xl_cell *items;
    size_t count;
    size_t first; /* the number that items[0] will have in its map. Never 0 */
};

/* Returns the first of the new cells, which are zero, and sets `number` to its number. */
union xl_cell *cells_add(struct cells *cells, size_t count, __u32 *number);
void cells_free(struct cells *cells);

/* Fills a zeroed table, and appends what it refers to. It also covers `files`, unless NULL. */
void address_table_build(struct xl_address_table *table, const struct spans *spans,
                         const struct xl_address_table *files, struct cells *cells);
