/*
 * The way from a request to its verdict. It knows nothing of HTTP or of key files. Only a ban costs
 * it a system call.
 */
#pragma once

#include "kernel/load/snapshot.h"
#include "kernel/state/subject.h"

/* Sets of rules go by their numbers in the judge's policy. */
struct ask {
    struct prefix source;
    struct xl_address api_key;  /* the digest of a key that is in a tier */
    struct xl_address customer; /* and of its customer, if `rules` has one that is per customer */
    uint64_t rules;             /* those for the request's route and method */
    uint64_t key_rules;         /* those that name a tier which holds the key */
    uint64_t provisional;       /* an admission by any of these awaits judge_confirm() */
    uint32_t cost;              /* from 1 to XL_MAX_COST */
    bool has_key;
    bool only_looks; /* nothing is charged or counted */
};

struct judgement {
    struct ask ask;
    struct xl_verdict verdict;
    uint64_t now_ms;
    bool meets_shortage; /* of a total, so that its source grows no older */
};

/* To begin, zero it. */
struct judge {
    const struct limiter *limiter; /* these two are borrowed */
    const struct xl_policy *policy;
    uint64_t generation;
    int importer;
    struct mapping lists;
};

/* Opens the judge unless it is open, and has it go by the snapshot's policy. */
enum result judge_follow(struct judge *judge, const struct limiter *limiter,
                         const struct snapshot *snapshot);
void judge_close(struct judge *judge);

/* Fills in the rest from the ask. False if the policy has changed, and nothing was done. */
bool judge_request(const struct judge *judge, struct judgement *judgement);

/*
 * Counts a provisional admission, or takes it back if the caller has made its verdict a refusal.
 * Returns as judge_request().
 */
bool judge_confirm(const struct judge *judge, struct judgement *judgement);

/* What `rule` counts a request under. */
struct subject ask_subject(const struct ask *ask, const struct xl_rule *rule);
