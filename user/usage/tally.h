/*
 * Request counts in memory, by hour, customer, tier and rule. Rows lie in pages, in the order of
 * their first request, so that a page can be stored as it is.
 */
#pragma once

#include "policy/model/policy.h"

enum {
    HOUR_MS = 3600 * 1000,
    TALLY_PAGE_SIZE = 4000, /* one fits a page of SQLite's */
    TALLY_STAGED = 16,
    MAX_TALLY_NAMES = KEY_LABEL_SIZE + 2 * XL_NAME_SIZE,
};

struct tally_counts {
    uint64_t admitted;
    uint64_t refused;
    int64_t surcharge; /* what the admitted cost, past one each */
};

/* It is stored, little-endian. The next row follows its names at a multiple of 8. */
struct tally_row {
    struct tally_counts counts;
    uint32_t hour; /* since 1970 */
    uint8_t names_size;
    char names[]; /* the customer or "", the tier and the rule, each with its NUL */
};

struct tally_page {
    uint32_t size;
    bool has_changed;
    _Alignas(struct tally_row) char bytes[TALLY_PAGE_SIZE];
};

/* Empty when zeroed. */
struct tally {
    struct tally_page **pages;
    size_t page_count;
    size_t count;
    struct tally_slot *slots; /* at most half are in use */
    size_t slot_count;        /* a power of two */
    uint64_t requests;

    /* These are added together, so that their cache misses overlap. */
    struct staged_row {
        uint32_t hash;
        _Alignas(struct tally_row) char bytes[sizeof(struct tally_row) + MAX_TALLY_NAMES];
    } staged[TALLY_STAGED];
    size_t staged_count;
};

struct tally_key {
    const char *customer; /* "" for clients with no key, which no key's name is */
    const char *tier;
    const char *rule;
    uint64_t utc_ms;
};

void tally_add(struct tally *tally, struct tally_key key, struct tally_counts counts);

/* Puts all that was added into the pages. */
void tally_settle(struct tally *tally);

/* Under a secret of this process, as clients choose their subjects. For one thread. */
uint64_t tally_hash(const void *bytes, size_t size);

/* The row at `*offset`, which moves on. NULL at the end, or at what is no sound row. */
const struct tally_row *tally_page_next(const struct tally_page *page, size_t *offset);
struct tally_key tally_row_key(const struct tally_row *row);

/* Of a settled one: its rows by hour, customer, tier and rule. The caller frees the array. */
const struct tally_row **tally_order(const struct tally *tally);

void tally_clear(struct tally *tally);
