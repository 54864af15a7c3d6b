/* The ledger as commands see it. They take no lock, so what they read may be a packet behind. */
#pragma once

#include "kernel/load/limiter.h"
#include "kernel/state/subject.h"
#include "xdplimit/priority.h"

/* Slot numbers: [first, end). */
struct slots {
    uint32_t first;
    uint32_t end;
};

/* Empty for a table whose maps do not exist. */
struct slots ledger_slots(const struct limiter *limiter, enum xl_table table);

/* Of the totals and all tables. */
uint32_t ledger_slot_count(const struct limiter *limiter);

enum xl_table ledger_table_of(const struct limiter *limiter, uint32_t slot);
bool ledger_is_used(const struct limiter *limiter, uint32_t slot);

/* Entries in use have low numbers, at most two chunks past ledger_slot_count(). */
uint32_t ledger_entry_number(const struct limiter *limiter, uint32_t slot);

/* For a slot of the tables for requests: one more than its entry's place in the chunks, or 0. */
uint32_t *ledger_chunk_place(const struct limiter *limiter, uint32_t slot);

/* A slot that was never used has a blank one. */
struct xl_entry *ledger_entry(const struct limiter *limiter, uint32_t slot);
__u16 *ledger_tag(const struct limiter *limiter, uint32_t slot);
union xl_priority *ledger_priority(const struct limiter *limiter, uint32_t slot);
__s32 *ledger_unsent(const struct limiter *limiter, uint32_t slot);

/* A copy that no charge was halfway through. */
struct xl_entry ledger_read(const struct limiter *limiter, uint32_t slot);

/* For the holder of the lock for requests, and an entry of theirs. `amount` is its own N, or 0. */
void ledger_write(const struct limiter *limiter, uint32_t slot, const struct xl_usage *usage,
                  uint64_t amount);

static inline uint32_t ledger_total_slot(const struct xl_rule *rule)
{
    return rule->budget_slot + (rule->unit == XL_REQUESTS ? XL_REQUEST_TOTALS : 0);
}

/* Does nothing to a slot that is free. */
void ledger_set_priority(const struct limiter *limiter, uint32_t slot, uint32_t worth,
                         uint64_t lapse_ms);

/* Where a key may stand, and its slot or XL_NO_SLOT. `owner` is as in struct xl_entry. */
struct xl_place ledger_place(const struct limiter *limiter, enum xl_table table, uint32_t owner,
                             struct xl_address address);
uint32_t ledger_find_owned(const struct limiter *limiter, enum xl_table table, uint32_t owner,
                           struct xl_address address);

/* The slot of a key, or XL_NO_SLOT. `id` is a ledger id, or a rule's id among the bans. */
uint32_t ledger_find(const struct limiter *limiter, enum xl_table table, uint32_t id,
                     struct subject subject);

/* The same for what a subject has spent of a rule or of its strikes. A total ignores the subject.
 */
uint32_t ledger_find_budget(const struct limiter *limiter, const struct xl_rule *rule,
                            struct subject subject, bool of_strikes);

/*
 * A budget's cache misses cost more than all else about a request, so those of many are made to
 * overlap. The place comes first, and once that has arrived, the entry that it leads to.
 */
struct xl_place ledger_budget_place(const struct limiter *limiter, const struct xl_rule *rule,
                                    struct subject subject);
void ledger_prefetch_place(const struct limiter *limiter, struct xl_place place);
void ledger_prefetch_holder(const struct limiter *limiter, struct xl_place place);

static inline void ledger_prefetch_entry(const struct xl_entry *entry)
{
    for (size_t at = 0; at < sizeof(*entry); at += 64)
        __builtin_prefetch((const char *)entry + at);
}

/* The rule whose budget or ban an entry is, or NULL if that rule is gone. */
const struct xl_rule *ledger_owner(const struct xl_policy *compiled, enum xl_table table,
                                   const struct xl_entry *entry);

/* The second also ends the refusals that CPUs have cached. */
void ledger_free(const struct limiter *limiter, uint32_t slot);
void ledger_forget(const struct limiter *limiter, uint32_t slot);

/* Frees the slots whose rule is gone. */
void ledger_sweep(const struct limiter *limiter, const struct xl_policy *compiled);

/* Forgets what every key within a prefix has spent, and its strikes. Returns how many there were.
 */
size_t ledger_forget_within(const struct limiter *limiter, const struct xl_policy *compiled,
                            struct prefix prefix);

/* The same for an API key or a customer, whose credits stay. */
size_t ledger_forget_key(const struct limiter *limiter, const struct xl_policy *compiled,
                         struct subject subject);

/* All the credits of one period. */
struct top_up {
    uint64_t amount;
    uint64_t end_utc_ms;
};

/* The credit in force, or zeros. */
struct top_up credit_of(const struct limiter *limiter, const struct xl_rule *rule,
                        struct subject subject);

struct budget {
    bool tracked;
    uint64_t amount;   /* the subject's N */
    uint64_t capacity; /* that, or the size of a bucket or a queue */
    uint64_t limit;    /* the greater of the two, with the credit */
    uint64_t credit;
    uint64_t remaining;
    uint64_t wait_ms;      /* until the cost fits: 0 if it does, XL_FOREVER if it never will */
    uint64_t whole_in_ms;  /* until all that was spent is back */
    struct xl_usage usage; /* brought up to the time given */
};

/* `now_ms` is on the limiter's clock. A total ignores the subject. */
struct budget ledger_budget_for(const struct limiter *limiter, const struct xl_rule *rule,
                                struct subject subject, uint64_t now_ms, uint64_t cost);

/* For a cost of 1. */
struct budget ledger_budget(const struct limiter *limiter, const struct xl_rule *rule,
                            struct subject subject, uint64_t now_ms);

struct table_use {
    uint64_t tracked; /* (key, rule) pairs, up to the capacity */
    uint64_t capacity;
    uint64_t remembered_ms; /* how long an idle source stays; XL_FOREVER while there is room */
    bool has_forgotten;     /* some spending, within its period */
};

struct table_use ledger_use(const struct limiter *limiter, const struct xl_policy *compiled,
                            enum xl_table table);

/* The rules that have lost an entry of this table before its time, within their period or a minute.
 */
uint64_t ledger_forgetful_rules(const struct limiter *limiter, const struct xl_policy *compiled,
                                enum xl_table table);

/* How many entries must not be forgotten yet. */
uint64_t ledger_owing(const struct limiter *limiter, enum xl_table table);
