/*
 * This server's share of each strict budget. Its kernel counts only what it has admitted itself, so
 * that is what it claims of Redis, which adds whatever it lacks. Claiming twice changes nothing.
 */
#pragma once

#include "cluster/ban_book.h"
#include "cluster/names.h"
#include "view/view.h"

enum {
    SHORTEST_SHARED_MS = 10000, /* a shorter budget is whole again before a repair would matter */
};

/* What strict.lua found of a budget. */
enum finding {
    FOUND_MISSING = 1,   /* it is new, or Redis has lost it whole */
    FOUND_LOST = 2,      /* Redis lacked something that it had been told */
    FOUND_VOID = 4,      /* the ledger must forget it */
    FOUND_HELD_BACK = 8, /* the ledger's bucket must be whole no sooner than the share in Redis */
};

struct strict_key {
    struct subject subject; /* all zero for a total */
    uint32_t ledger_id;
    uint8_t rule;
};

/* For two of them, with the sign of strcmp(). */
int strict_key_compare(const void *a, const void *b);

/* To begin, set the first three fields, and zero the rest. */
struct shares {
    const struct view *view;
    const struct moment *clocks;
    const char *state_dir;

    uint64_t view_serial;
    char server[SENDER_SIZE];
    uint64_t fingerprints[XL_MAX_RULES]; /* by rule number; 0 unless it is strict */
    uint64_t kept;                       /* the rules that have shares */
    uint64_t inherited;                  /* those of them that were `shared` */
    uint64_t edition;                    /* changes with those rules, and with the limiter */
    void *provisional;                   /* a tree of what awaits Redis's word */
};

/* Catches up with the view, which must have a limiter. Cheap if that is unchanged. */
void shares_follow(struct shares *shares);

struct strict_key shares_key(const struct shares *shares, uint8_t rule, struct subject subject);

/* A provisional charge is not claimed, from the first of these until the second. */
void shares_hold(struct shares *shares, const struct strict_key *key, uint64_t cost);
void shares_release(struct shares *shares, const struct strict_key *key, uint64_t cost);

/* For what was admitted, or given back, without asking. */
void shares_note_alone(const struct shares *shares, const struct strict_key *key, int64_t cost);

/* Adds the claim to a call of strict.lua. */
void shares_claim(const struct shares *shares, const struct strict_key *key, struct query *query);

/* Brings the ledger in line with Redis's answer to a call of `age_ms` ago. */
void shares_settle(const struct shares *shares, const struct strict_key *key, unsigned findings,
                   uint64_t whole_in_ms, uint64_t age_ms);

/* Call it when every budget has been claimed. */
void shares_end_inheritance(struct shares *shares);
