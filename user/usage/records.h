/* Stored usage, read back. */
#pragma once

#include <stdint.h>

#include "usage/database.h"

/* The texts last until the next record. */
struct record {
    uint64_t hour_utc_ms;
    const char *host;
    const char *customer; /* "" for clients with no key */
    const char *tier;
    const char *rule;
    uint64_t admitted;
    uint64_t refused;
};

struct selection {
    uint64_t since_utc_ms; /* hours that start at or after this */
    uint64_t until_utc_ms; /* and before this */
    bool summed;           /* over hours and hosts, which then read as 0 and "" */
};

struct records {
    struct database database;
    sqlite3_stmt *query;
    enum result result; /* a failure if the records ended early */
};

/* A folder with no database has no records. */
enum result records_open(const char *state_dir, struct selection selection,
                         struct records *records);
bool records_next(struct records *records, struct record *record);
void records_close(struct records *records);
