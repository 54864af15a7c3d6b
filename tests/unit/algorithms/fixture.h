/* One key under one of the product's algorithms, with the model watching every decision. */
#pragma once

#include "e2e/harness/assertions.h"
#include "model/model.h"
#include "model/random.h"
#include "util/memory.h"
#include "xdplimit/algorithm.h"

#define SECOND_MS 1000ULL
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS   (60 * MINUTE_MS)
#define DAY_MS    (24 * HOUR_MS)

/* A midnight in UTC, far past what 32 bits hold. */
#define START_MS (20000 * DAY_MS)

#define AUTO_KEY CLEANUP(key_free) struct key

struct key {
    struct xl_limit limit;
    struct xl_usage usage;
    struct model model;
    uint64_t seed; /* for messages */
};

struct xl_limit product_limit(struct model_limit limit);

struct key key_under(struct model_limit limit);
void key_free(struct key *key);

/* These fail the test if the product breaks the contract. */
struct xl_decision key_charge(struct key *key, uint64_t now_ms, uint64_t cost);
void key_impose(struct key *key, uint64_t now_ms, uint64_t cost);

/* How many of `count` packets at one time are admitted. */
uint64_t key_burst(struct key *key, uint64_t now_ms, uint64_t count);

void key_change(struct key *key, uint64_t now_ms, uint64_t amount);

/* Leaves the key as it is. */
uint64_t key_room(const struct key *key, uint64_t now_ms);

/* Periods from 100 ms to 31 days. */
struct model_limit random_limit(struct random *random, enum model_algorithm algorithm,
                                uint64_t most_amount);

/* Until the next packet: mostly near `usual_ms`, but also none, just around the wait, or ages. */
uint64_t random_gap(struct random *random, uint64_t period_ms, uint64_t usual_ms, uint64_t wait_ms);
