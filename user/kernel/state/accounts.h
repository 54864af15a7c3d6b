/* Writing the ledger for requests. A subject has an account under each rule that counts them. */
#pragma once

#include "kernel/state/request_lock.h"
#include "kernel/state/subject.h"

enum account_kind {
    ACCOUNT_BUDGET,
    ACCOUNT_STRIKES,
    ACCOUNT_CREDIT, /* see XL_KEY_CREDIT */
};

/* It holds while the lock is held. */
struct account {
    const struct request_lock *lock;
    const struct xl_rule *rule;
    struct xl_address address;
    uint32_t owner;        /* as in struct xl_entry */
    uint64_t own_amount;   /* the subject's N, if it has its own; else 0 */
    struct xl_limit limit; /* with the subject's credit */
    uint64_t time_ms;      /* on the clock that the limit goes by */
};

/* A total ignores the subject. */
struct account account_of(const struct request_lock *lock, const struct xl_rule *rule,
                          struct subject subject, enum account_kind kind);

/* As it was last stored. All zero for an account that has no entry. */
struct xl_usage account_stored(const struct account *account);

/* Brought up to the time. The limit must not be 0. */
struct xl_usage account_usage(const struct account *account);

/* Does nothing if there is no memory for a new entry. */
void account_store(const struct account *account, const struct xl_usage *usage);

/* These two are for what was spent or given back elsewhere. What is past the limit becomes debt. */
void account_impose(const struct account *account, uint64_t amount);
uint64_t account_give_back(const struct account *account, uint64_t amount);

/*
 * These two are for this server's own requests, which the others hear of under a shared rule. What
 * is charged past the limit counts for as long as the rest. Refunds return how much there was.
 */
void account_charge(const struct account *account, uint32_t cost);
uint64_t account_refund(const struct account *account, uint32_t cost);

/* Whether what was charged so long ago still counts. */
bool account_recalls(const struct account *account, uint64_t age_ms);

/* Whether it has an entry, or may have one. Only subjects are ever refused one. */
bool account_has_place(const struct account *account);

/* Notes that it has no room until then. Returns whether that is news. */
bool account_mark_refusal(const struct account *account, uint64_t until_ms);
