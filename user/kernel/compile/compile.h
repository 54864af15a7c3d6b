/* From a policy as written to the one that the packet path reads. */
#pragma once

#include "kernel/compile/compiled.h"

struct compilation {
    const struct policy *policy;
    const struct xl_policy *previous; /* whose rules hand on their identities, by name */
    struct xl_control *control;       /* gives out ids */
    uint64_t now_ms;
    struct xl_policy *compiled; /* zeroed */
};

/* All but the address tables. */
void compile(struct compilation *compilation);

/* These two are its parts. The first puts the rules in their order, which the second relies on. */
void compile_rules(struct compilation *compilation);
void compile_matches(struct compilation *compilation);

struct cells {
    union xl_cell *items;
    size_t count;
    size_t first; /* the number that items[0] will have in its map. Never 0 */
};

void cells_free(struct cells *cells);

/* They depend on the list files, the translators and missing exemptions, and on no rule. */
struct file_tables {
    struct xl_address_table sources[XL_FAMILIES];
    struct xl_address_table ipv4_destinations; /* which no translator stands for */
};

/* These follow compile(). Only the first needs the entries of list files. */
void compile_files(const struct compilation *compilation, struct file_tables *tables,
                   struct cells *cells);
void compile_addresses(const struct compilation *compilation, const struct file_tables *files,
                       struct cells *cells);
