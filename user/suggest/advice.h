/*
 * The statements that stop a flood. vectors.c cuts the traffic into kinds by what an attacker
 * cannot cheaply vary, remedy.c writes statements for each kind that has grown, and trial.c runs
 * flood and calm traffic through the real program under them.
 */
#pragma once

#include "suggest/evidence.h"
#include "suggest/marks.h"

enum {
    MOST_STATEMENTS = 8,
    VECTOR_TITLE_SIZE = 96,
};

enum remedy {
    REMEDY_DROP,       /* calm traffic has nothing of this kind */
    REMEDY_CAP,        /* it has next to nothing with this mark */
    REMEDY_PER_SOURCE, /* its sources send far less */
    REMEDY_CHALLENGE,  /* its SYNs look the same, but their senders can answer */
    REMEDY_CEILING,    /* nothing separates it, or too little of it is known */
    REMEDY_OPEN,       /* its sources hold far more connections: see hoarding.c */
};

struct statement {
    struct rule rule; /* whose lists are in the arena */
    char title[VECTOR_TITLE_SIZE];
    enum remedy remedy;
    double rate; /* of the flood that it is for */

    double flood_share; /* that it stops */
    double calm_share;  /* that it drops during the flood */
    bool is_unsafe;

    /* Of REMEDY_OPEN, in place of the rate. */
    size_t connections;
    struct prefix *culprits; /* that hold more than the rule allows */
    size_t culprit_count;
};

enum finding {
    FOUND_NO_FLOOD,
    FOUND_GRADUAL_RISE,
    FOUND_FLOOD,
    FOUND_HOARDING, /* and no flood of packets */
};

/* Starts zeroed. */
struct advice {
    struct arena arena;
    enum finding finding;
    bool knows_calm;
    bool defers_to_total; /* a ceiling was left out, as the policy has its own */
    double rate;          /* that gets in, of what is not expected */
    double calm_rate;     /* likewise */
    struct statement statements[MOST_STATEMENTS];
    size_t count;
    double flood_share; /* these two of the safe ones together */
    double calm_share;
};

enum result advice_make(const struct evidence *evidence, struct sandbox *sandbox,
                        struct advice *advice);
void advice_free(struct advice *advice);

/* For a statement that is yet to be counted. */
void advice_name_rule(const struct advice *advice, const char *stem, struct rule *rule);

static inline bool advice_finds_attack(const struct advice *advice)
{
    return advice->finding == FOUND_FLOOD || advice->finding == FOUND_HOARDING;
}

size_t advice_safe_statements(const struct advice *advice);

/* As a policy, with all else in comments. */
void advice_print(const struct advice *advice, const struct evidence *evidence, FILE *out);
void advice_print_json(const struct advice *advice, const struct evidence *evidence,
                       bool is_applied);

/* Adds a statement for each port whose connections are hoarded. The evidence must be live. */
enum result hoarding_answer(const struct limiter *limiter, const struct evidence *evidence,
                            struct advice *advice);

/*
 * Adds the safe statements as automatic rules. One takes the place of an automatic rule with its
 * match, or where there are too many, of the one that ends first. It never touches a rule of the
 * operator's.
 */
enum result automatic_rules_add(struct policy *policy, const struct advice *advice,
                                uint64_t duration_ms);

/* A new total knows no regulars, so it is told of the sources of calm traffic and the lifelines. */
void automatic_add_regulars(const struct limiter *limiter, const struct evidence *evidence);

/* Once the rules are in force: bans those that hold too much, and closes their sockets there. */
enum result automatic_evict_culprits(const struct limiter *limiter, const struct advice *advice);

/* After the pattern of the examples. If the limiter is loaded, it suits the peaks seen. */
enum result first_policy_print(const struct limiter *limiter, FILE *out);

/* One kind of traffic. */
struct vector {
    struct scope scope;
    const char *name; /* for its rules */
    const char *title;
    bool has_service; /* clients may send it: to a UDP port in use, or through a tunnel */
    bool may_drop;    /* whole, if calm traffic has none of it: nothing here is known to want it */
};

/* The steps of advice_make(). */
void vectors_answer(const struct evidence *evidence, struct advice *advice);
void vector_answer(const struct evidence *evidence, struct vector vector, struct advice *advice);
enum result advice_try(const struct evidence *evidence, struct sandbox *sandbox,
                       struct advice *advice);

/* Whether floods come from this UDP port so often that a first policy limits it. */
bool is_notorious_reflector(uint16_t port);
