/* Deciding one request. It asks the judge, and knows nothing of HTTP or of waiting. */
#pragma once

#include "kernel/compile/compiled.h"
#include "serve/reply.h"
#include "usage/meter.h"

enum {
    MAX_EARLIER_ROUTES = 4
};

/* What a web server learns only once it has checked a password. */
enum late_part {
    LATE_KEY = 1,
    LATE_SUBJECT = 2,
    LATE_PARTS = LATE_KEY | LATE_SUBJECT,
};

struct request {
    struct prefix source;
    struct xl_address key; /* the digest of whatever key was given */
    uint32_t surcharge;    /* what it costs past one unit */
    int32_t correction;    /* of a settlement: what it adds to the charge of `age_ms` ago */
    uint32_t age_ms;
    bool settles;
    bool has_key;
    uint8_t late_parts; /* the rules that need these are asked in a second half */
    bool is_second_half;
    bool only_asks;     /* how a request of cost 1 would fare; nothing is charged or counted */
    bool cannot_wait;   /* a queue must refuse it rather than hold it */
    bool caller_delays; /* a queue's reply goes at once, and says how long to hold the request */
    bool route_only;    /* it has been judged with no route, or else under `earlier_routes` */
    uint8_t earlier_count;
    char route[XL_NAME_SIZE];     /* in lower case; "" for none */
    char method[XL_NAME_SIZE];    /* in upper case; "" if unknown */
    char subject[KEY_LABEL_SIZE]; /* as subject_identify() names it; "" for none */
    struct xl_address subject_digest;
    char earlier_routes[MAX_EARLIER_ROUTES][XL_NAME_SIZE];
};

static inline uint64_t request_cost(const struct request *request)
{
    return request->only_asks ? 0 : request->surcharge + 1ULL;
}

/* To begin, set the first four fields, and zero the rest. */
struct checker {
    struct view *view;
    bool has_cluster;
    void (*meter)(void *argument, struct metered metered, bool admitted);
    void *meter_argument;

    /* Worked out from the view's snapshot. */
    uint64_t serial;
    uint64_t selective_rules; /* that name routes or methods */
    uint64_t strict_rules;
    uint64_t leaky_rules;
    uint64_t late_rules[LATE_PARTS + 1]; /* by the parts that are late */
    struct tier_rules rules_by_key_list[POLICY_MAX_LISTS];
};

struct check {
    struct request request;
    struct reply reply;
    bool queued;         /* a `leaky` rule admitted it */
    uint64_t release_us; /* if so, when its reply may go, on the limiter's clock */
    struct judgement judgement;
    struct settlement settlement;
    uint64_t strict_rules;           /* not 0 while the reply awaits check_resume() */
    uint32_t rule_ids[XL_MAX_RULES]; /* then, of the rules it matched: the policy may change */
};

enum {
    MOST_FORESEEN = 32
};

/* Has the cache misses of these requests overlap, so that check_begin() then meets none. */
void checks_foresee(struct checker *checker, struct request *const requests[], size_t count);

/* Charges and meters check->request, and fills in the rest. */
void check_begin(struct checker *checker, struct check *check);

/* Ends a check that has `strict_rules` with what Redis said of them. */
void check_resume(struct checker *checker, struct check *check, struct strict_verdict verdict);
