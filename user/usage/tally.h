/* Request counts in memory, by hour, customer, tier and rule. */
#pragma once

#include "policy/model/policy.h"

enum {
    HOUR_MS = 3600 * 1000
};

/* Padded with zeros, to be hashed and compared as bytes. */
struct tally_key {
    char customer[KEY_LABEL_SIZE]; /* "" for clients with no key, which no key's name is */
    char tier[XL_NAME_SIZE];
    char rule[XL_NAME_SIZE];
    uint64_t hour_utc_ms;
};

struct tally_counts {
    uint64_t admitted;
    uint64_t refused;
    int64_t surcharge; /* what the admitted cost, past one each */
};

struct tally_row {
    struct tally_key key;
    struct tally_counts counts;
};

/* With its hash at hand, growing the table reads no row: answers wait for that. */
struct tally_slot {
    uint32_t hash;
    uint32_t row; /* its number plus one, or 0 */
};

/* Empty when zeroed. */
struct tally {
    struct tally_row *rows;
    size_t count;
    struct tally_slot *slots; /* at most half are in use */
    size_t slot_count;        /* a power of two */
    uint64_t requests;
};

void tally_add(struct tally *tally, const struct tally_key *key, struct tally_counts counts);

/* Under a secret of this process, as clients choose their subjects. For one thread. */
uint64_t tally_hash(const void *bytes, size_t size);

/* The numbers of its rows, by hour, customer, tier and rule. The caller frees them. */
uint32_t *tally_order(const struct tally *tally);

void tally_clear(struct tally *tally);
