/* The credits that were given on this server, in the usage database. */
#pragma once

#include <stdint.h>

#include "usage/database.h"
#include "xdplimit/base.h"

struct stored_credit {
    uint64_t id; /* random, and never 0. Storing chooses it */
    uint64_t utc_ms;
    const char *customer;
    const char *rule;
    uint32_t period_ms;        /* the rule's, then */
    struct xl_address subject; /* the digest that the rule counts the customer under */
    uint64_t amount;
    uint64_t total; /* with the period's earlier credits */
    uint64_t end_utc_ms;
};

/* It is on the disk when this returns. */
enum result credit_store(const char *state_dir, const struct stored_credit *credit);

/* The texts last until it returns. */
typedef void (*credit_visitor)(const struct stored_credit *credit, void *state);

/* Those that have not ended, oldest first. A folder with no database has none. */
enum result credits_visit(const char *state_dir, uint64_t now_utc_ms, credit_visitor visit,
                          void *state);
