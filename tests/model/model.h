/*
 * The algorithms as the manual states them, for one key: slow, plain, and sharing no code with the
 * product. A model either decides by itself (model_charge), or follows a limiter's decisions and
 * says when one breaks the contract (model_check). Time is in milliseconds and never steps back.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum model_algorithm {
    MODEL_SLIDING,
    MODEL_FIXED,
    MODEL_ANCHORED,
    MODEL_BUCKET,
    MODEL_LEAKY,
    MODEL_ALGORITHMS,
};

struct model_limit {
    enum model_algorithm algorithm;
    uint64_t amount; /* at least 1 */
    uint64_t period_ms;
    uint64_t burst;   /* bucket; 0 means the amount */
    uint64_t tick_ms; /* bucket: it holds at least a clock tick's worth and one token */
    uint64_t queue;   /* leaky */
    uint64_t unused;  /* how much room a refusal may leave */
    bool monthly;     /* fixed: its windows are the months of UTC, and its period is 31 days */
};

struct model_entry {
    uint64_t amount;
    uint64_t until_ms;
};

/* Amounts that count until a time, soonest first. */
struct model_log {
    struct model_entry *entries;
    size_t count;
    __int128 total;
};

/* Start with `struct model model = {.limit = ...}`. */
struct model {
    struct model_limit limit;
    uint64_t now_ms;
    __int128 debt;          /* admitted past the room, and not yet paid */
    struct model_log exact; /* sliding: what must still count */
    struct model_log late;  /* sliding: what may still count */
    uint64_t debt_until_ms; /* sliding: a limiter that is late may have debt until then */
    uint64_t window_end_ms;
    __int128 window_spent;
    __int128 missing; /* bucket: tokens; leaky: requests yet to leave; both times period_ms */
    uint64_t credit;  /* by which `limit` is raised */
    uint64_t credit_until_ms;
};

void model_free(struct model *model);

/* What could be admitted now, one at a time. */
uint64_t model_room(struct model *model, uint64_t now_ms);

/* Until there is room; 0 if there is. */
uint64_t model_wait(struct model *model, uint64_t now_ms);

/* Leaky: how long a request admitted now would wait for its turn, rounded up. */
uint64_t model_delay(struct model *model, uint64_t now_ms);

bool model_must_refuse(struct model *model, uint64_t now_ms);
bool model_may_refuse(struct model *model, uint64_t now_ms);

/* Books an admission, room or none. */
void model_add(struct model *model, uint64_t now_ms, uint64_t cost);

/* The ideal decision, booked. */
bool model_charge(struct model *model, uint64_t now_ms, uint64_t cost);

/* Books a limiter's decision. Returns NULL, or how it breaks the contract. */
const char *model_check(struct model *model, uint64_t now_ms, uint64_t cost, bool admitted);

/* Likewise for the wait that a limiter states after its decision; 0 means that there is room. */
const char *model_check_wait(struct model *model, uint64_t now_ms, uint64_t wait_ms);

/* These two are for requests, whose cost is admitted whole or not at all. */
bool model_charge_whole(struct model *model, uint64_t now_ms, uint64_t cost);
const char *model_check_whole(struct model *model, uint64_t now_ms, uint64_t cost, bool admitted);

/* For requests too. It lasts to the end of the window, or else a period from the first one. */
void model_credit(struct model *model, uint64_t now_ms, uint64_t amount);

/* Keeps what is spent. The algorithm and the period must stay. */
void model_change(struct model *model, uint64_t now_ms, struct model_limit limit);

/*
 * Corrects what a request was charged. More counts in full, past the limit too, for as long as any
 * admission does. Less comes off the newest spending, as far as there is any.
 */
void model_settle(struct model *model, uint64_t now_ms, int64_t correction);
