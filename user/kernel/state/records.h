/*
 * What one key has spent or been banned for, apart from any table: the form in which state moves to
 * another format, another size or a file.
 */
#pragma once

#include "kernel/load/snapshot.h"
#include "kernel/state/subject.h"

enum record_kind {
    RECORD_BUDGET,
    RECORD_STRIKES,
    RECORD_BAN,
    RECORD_CREDIT, /* usage.spent is its amount, and usage.at_ms its end in UTC */
    RECORD_KINDS,
};

/* Release 0.2.0 stored all but its last field. Times are on the limiter's clock, and in UTC for a
 * fixed window. */
struct record {
    struct xl_address address;
    uint8_t key_kind; /* enum xl_key_kind */
    uint8_t prefix_length;
    uint8_t kind; /* enum record_kind */
    uint8_t rule; /* its number */
    uint8_t unused[4];
    union {
        struct xl_usage usage;
        struct {
            uint64_t end_ms;
            uint64_t start_utc_ms;
            char subject[KEY_LABEL_SIZE]; /* its name, if it is a subject that has one known */
        } ban;
    };
    uint64_t own_amount; /* the N that a budget was last charged under, if not the rule's; else 0 */
};

#define RECORD_SIZE_OF_0_2 offsetof(struct record, own_amount)

_Static_assert(RECORD_SIZE_OF_0_2 == 184, "records are stored");

/* False if the entry is free, or its rule is none of `compiled`. */
bool record_of_entry(const struct xl_policy *compiled, enum xl_table table,
                     const struct xl_entry *entry, struct record *record);

/* For one from a file: whether the limiter can take it. */
bool record_is_sound(const struct record *record);

struct subject record_subject(const struct record *record);

/*
 * Brings a record up to `then_ms` on its own clock, which is `now_ms` on another, and moves it to
 * that one. Returns whether anything is left of it.
 */
bool record_shift(struct record *record, const struct xl_rule *rule, uint64_t then_ms,
                  uint64_t now_ms, uint64_t utc_ms);

/*
 * Puts a record into the limiter. If `earlier` was put for the
 * same key, this adds what was spent since; if that is NULL, the key ends with the greater of what
 * it has and what the record says.
 */
enum result record_put(const struct limiter *limiter, int importer, const struct record *record,
                       const struct record *earlier);

/* The same without the lock. Once another policy is in force than this one, it puts nothing. */
enum result record_put_under(const struct limiter *limiter, int importer,
                             const struct snapshot *policy, const struct record *record,
                             const struct record *earlier);
