/* The credits that were given on this server, in the usage database. */
#pragma once

#include <stdint.h>

#include "usage/database.h"
#include "xdplimit/base.h"

struct stored_credit {
    uint64_t id; /* never 0. Storing chooses it: at random, or by the reference */
    uint64_t utc_ms;
    const char *customer;
    const char *rule;
    const char *budget;
    const char *reference;     /* what its giver calls it, or NULL */
    uint32_t period_ms;        /* the rule's, then */
    struct xl_address subject; /* the digest that the rule counts the customer under */
    uint64_t amount;
    uint64_t total; /* with the period's earlier credits */
    uint64_t end_utc_ms;
};

/* The same on every server. No random id is one. */
uint64_t reference_id(const char *reference);

static inline bool is_reference(uint64_t id)
{
    return id % 2 == 0;
}

/* It is on the disk when this returns. */
enum result credit_store(const char *state_dir, const struct stored_credit *credit);

/* The texts last until it returns. */
typedef void (*credit_visitor)(const struct stored_credit *credit, void *state);

/* Those that have not ended, oldest first. A folder with no database has none. */
enum result credits_visit(const char *state_dir, uint64_t now_utc_ms, credit_visitor visit,
                          void *state);

/* The one with this reference, if there is one, even if it has ended. */
enum result credit_find(const char *state_dir, const char *reference, credit_visitor visit,
                        void *state);
