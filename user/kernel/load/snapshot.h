/* The policy in force, read without the lock. */
#pragma once

#include "kernel/compile/compile.h"
#include "kernel/load/limiter.h"
#include "policy/document/document.h"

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
    bool is_old;            /* stored whole by an earlier release, as it stays until a change */
};

enum result snapshot_take(const struct limiter *limiter, enum snapshot_depth depth,
                          struct snapshot *snapshot);

/* The outline, and some of what its files hold. */
enum result snapshot_take_part(const struct limiter *limiter, struct document_part part,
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

/*
 * A `lists` map has this, then document_of_files(), the cells of `files`, and a room for each
 * bank's other cells. All but the rooms never changes, so banks with the same files share one map.
 */
struct lists_header {
    uint64_t document_size;
    uint64_t rooms_cell;
    struct file_tables files;
};

/* Maps the start of an array that allows it. Some kernels count all that is mapped as in use. */
enum result mapping_open_start(int fd, size_t size, struct mapping *mapping);

/* Maps a generation's `lists` up to the end of that document. */
enum result files_open(const struct limiter *limiter, uint64_t generation, struct mapping *mapping,
                       struct document *files);

/* The map that `lists` or `documents` holds for a generation, or -1. */
int bank_open(const struct limiter *limiter, enum map map, uint64_t generation);

/*
 * The kernel ends each update or deletion in a map of maps by waiting for the programs that are
 * running. The order of the steps in policy_commit() relies on that.
 */
enum result bank_set(const struct limiter *limiter, enum map map, uint64_t generation, int fd);

/* Returns once every packet that was in a program before the call has left it. */
enum result wait_for_packets(const struct limiter *limiter);
