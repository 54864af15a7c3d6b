/* Sizing the table of API keys from the policy, so that no listed key's spending is forgotten. */
#pragma once

#include "kernel/load/limiter.h"
#include "kernel/state/records.h"
#include "policy/model/policy.h"

/* How many entries the table should hold under `policy`, or 0 if it is large enough. */
uint64_t key_room_wanted(const struct limiter *limiter, const struct policy *policy);

/* For a restore, which may bring more keys than the policy still lists. */
struct key_room {
    const struct limiter *limiter;
    const struct policy *policy; /* with its keys */
    uint64_t spare;              /* entries that no listed key can need */
    size_t left_out;
    /* By a rule's position, once asked for: a policy of only the key lists that it may take. */
    struct policy *taken[XL_MAX_RULES];
};

struct key_room key_room_of(const struct limiter *limiter, const struct policy *policy);
void key_room_free(struct key_room *room);

/* False for a record that would take the place of one that a listed key may need. */
bool key_room_take(struct key_room *room, const struct xl_rule *rule, const struct record *record);

/* Warns of any such records. */
void key_room_report(const struct key_room *room);
