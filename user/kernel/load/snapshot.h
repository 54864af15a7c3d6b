/* The policy in force, read without the lock. */
#pragma once

#include "kernel/compile/compile.h"
#include "kernel/load/limiter.h"
#include "policy/document.h"

enum snapshot_depth {
    SNAPSHOT_COMPILED,
    SNAPSHOT_OUTLINE, /* as written, with the entries of list and key files left unread */
    SNAPSHOT_KEYS,    /* and the API keys */
    SNAPSHOT_WRITTEN, /* and the addresses, which may take 80 MiB */
};

/* All of one generation. Rule number N of `compiled` is
 * written->rules[compiled->rules[N].position]. */
struct snapshot {
    uint64_t generation;
    struct xl_policy *compiled;
    struct policy *written; /* NULL unless asked for. It names no interfaces */
};

enum result snapshot_take(const struct limiter *limiter, enum snapshot_depth depth,
                          struct snapshot *snapshot);

/* The outline, and the addresses that overlap a range. */
enum result snapshot_take_around(const struct limiter *limiter, struct range range,
                                 struct snapshot *snapshot);
void snapshot_free(struct snapshot *snapshot);

uint64_t generation_in_force(const struct limiter *limiter);

struct xl_policy *bank_of(const struct limiter *limiter, uint64_t generation);

/* The live bank itself. It holds still only for the holder of the lock. */
const struct xl_policy *policy_in_force(const struct limiter *limiter);

/* The rules of `compiled` that have not ended. */
uint64_t rules_in_force(const struct limiter *limiter, const struct xl_policy *compiled);

/* Moves the end of one of the snapshot's temporary rules, unless it has ended or is gone. */
void rule_extend(const struct limiter *limiter, const struct snapshot *snapshot,
                 const struct xl_rule *rule, uint64_t end_ms);

/* The first cell of a `documents` map, which the document follows. */
struct document_header {
    uint64_t size;
    uint64_t unused[3];
};

/* The map that `lists` or `documents` holds for a generation, or -1. */
int bank_open(const struct limiter *limiter, enum map map, uint64_t generation);
