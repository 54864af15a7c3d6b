/*
 * The way from a request to its verdict. It knows nothing of HTTP or of key files. Only a ban costs
 * it a system call.
 */
#pragma once

#include "kernel/load/snapshot.h"
#include "kernel/state/subject.h"

/* A key's own N under the rule with this id. */
struct own_amount {
    uint32_t rule_id;
    uint64_t amount;
};

/* Sets of rules go by their numbers in the judge's policy. */
struct ask {
    struct prefix source;
    struct xl_address api_key;  /* the digest of a key that is in a tier */
    struct xl_address customer; /* and of its customer, if `rules` has one that is per customer */
    struct xl_address subject;
    const char *subject_name; /* NULL if it has no subject */
    uint64_t rules;           /* those for the request's route and method */
    uint64_t key_rules;       /* those that name a tier which holds the key */
    uint64_t earlier;         /* those that an earlier question about it has asked */
    uint64_t elsewhere;       /* of `rules`, those of the other half of a question in two halves */
    uint64_t provisional;     /* an admission by any of these awaits judge_confirm() */
    uint32_t cost;            /* from 1 to XL_MAX_COST */
    bool has_key;
    bool only_looks;    /* nothing is charged or counted */
    bool is_first_half; /* so it is not yet counted as admitted */
    uint8_t amount_count;
    struct own_amount amounts[KEY_MAX_AMOUNTS];
    __uint128_t crowded; /* by budget slot: those with no room for its subject. The judge sets it */
};

struct judgement {
    struct ask ask;
    struct xl_verdict verdict;
    uint64_t now_ms;
    uint64_t other_half; /* the rules of `ask.elsewhere` that it matches */
    bool meets_shortage; /* of a total, so that its source grows no older */
};

/* To begin, zero it. */
struct judge {
    const struct limiter *limiter; /* these two are borrowed */
    const struct xl_policy *policy;
    uint64_t generation;
    uint64_t per_subject;       /* rules */
    uint64_t sharers;           /* the rules that share their budget */
    uint64_t kin[XL_MAX_RULES]; /* with which */
    int importer;
    struct mapping lists;
};

/* Opens the judge unless it is open, and has it go by the snapshot's policy. */
enum result judge_follow(struct judge *judge, const struct limiter *limiter,
                         const struct snapshot *snapshot);
void judge_close(struct judge *judge);

/* Where the first few budgets of an ask may stand. */
struct foresight {
    struct xl_place places[4];
    size_t count;
};

/* Begins the cache misses of judging it: see ledger_prefetch_place(). */
struct foresight judge_foresee(const struct judge *judge, const struct ask *ask);

/* Fills in the rest from the ask. False if the policy has changed, and nothing was done. */
bool judge_request(const struct judge *judge, struct judgement *judgement);

/*
 * Counts a provisional admission, or takes it back if the caller has made its verdict a refusal.
 * Returns as judge_request().
 */
bool judge_confirm(const struct judge *judge, struct judgement *judgement);

/* A correction of what an admitted request was charged, by the ask's cost. */
struct settlement {
    bool gives_back;
    uint64_t age_ms; /* of the charge, or 0 if that is not known */

    /* The judge sets these. */
    uint64_t changed;    /* the rules whose budgets it concerns */
    uint64_t unreturned; /* under a provisional rule: the part that was not spent on this server */
};

/* Refuses nothing. Returns as judge_request(), and sets the verdict's rules. */
bool judge_settle(const struct judge *judge, struct judgement *judgement,
                  struct settlement *settlement);

/* What `rule` counts a request under, and by which N. */
struct subject ask_subject(const struct ask *ask, const struct xl_rule *rule);
