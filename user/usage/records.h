/* Stored usage, read back from the state folders of any number of servers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "usage/database.h"

/* The texts last until the next record. */
struct usage_record {
    uint64_t utc_ms; /* the start of its hour, day or month, or when a credit was given */
    const char *host;
    const char *customer; /* "" for clients with no key */
    const char *tier;
    const char *rule;
    uint64_t admitted;
    uint64_t refused;
    int64_t units;         /* what the admitted cost, or a credit's amount */
    uint64_t end_utc_ms;   /* of a credit */
    const char *reference; /* likewise; "" for none */
};

/* All but the first and the last sum over hosts, which then read as "". */
enum listing {
    LIST_HOURS_OF_HOSTS,
    LIST_HOURS,
    LIST_DAYS,
    LIST_MONTHS,
    LIST_SUMS, /* over the whole selection, with a time of 0 */
    LIST_CREDITS,
};

struct usage_selection {
    uint64_t since_utc_ms; /* hours that start at or after this */
    uint64_t until_utc_ms; /* and before this */
    const char *customer;  /* NULL for all */
};

/* Empty when zeroed, but for the selection. */
struct usage_records {
    struct usage_selection selection;
    struct usage_source *sources;
    size_t count;
    enum listing listing;
    void *references;   /* a tree of those that have been listed */
    enum result result; /* a failure if the records ended early */
};

/* A folder with no database has no records. Refuses a copy of one that was added before. */
enum result records_add_folder(struct usage_records *records, const char *state_dir);

/* Starts over. Records come in order of time, host, customer, tier and rule. */
void records_list(struct usage_records *records, enum listing listing);
bool records_next(struct usage_records *records, struct usage_record *record);
void records_close(struct usage_records *records);
