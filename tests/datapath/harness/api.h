/* Requests put straight to the judge, under the rig's policy and clock. */
#pragma once

#include "model/model.h"
#include "policy/model/keys.h"
#include "requests/judge.h"
#include "rig.h"

struct api {
    struct rig rig;
    struct snapshot snapshot;
    struct judge judge;
};

struct call_by {
    struct prefix source; /* 192.0.2.7 unless given */
    unsigned key;         /* from 1 on; 0 for none */
    uint64_t cost;        /* 1 unless given */
    bool only_looks;
    const char *subject;
    const char *route;
    uint64_t amount; /* its own N under the first rule, if not 0 */
};

void api_open(struct api *api, uint32_t sources);
void api_close(struct api *api);

/* The key file /N holds the keys 1 to N. Keys 1 and 2 are the customer c0, 3 and 4 are c1, and so
 * on. */
void api_apply(struct api *api, const char *text);

struct xl_address api_key(unsigned key);
struct ask api_question(const struct api *api, struct call_by call);

/* PASSED, LIMITED or BANNED. */
enum fate api_call(struct api *api, struct call_by call);
#define CALL(api, ...) api_call(api, (struct call_by){__VA_ARGS__})

/* How many of `count` pass. */
unsigned api_calls(struct api *api, unsigned count, struct call_by call);
#define CALLS(api, count, ...) api_calls(api, count, (struct call_by){__VA_ARGS__})

/* Of a request that was charged so long ago. */
void api_settle(struct api *api, int64_t correction, uint64_t age_ms, struct call_by call);
#define SETTLE(api, correction, age_ms, ...)                                                       \
    api_settle(api, correction, age_ms, (struct call_by){__VA_ARGS__})

struct budget api_budget(const struct api *api, const char *rule, struct call_by call);
#define BUDGET(api, rule, ...) api_budget(api, rule, (struct call_by){__VA_ARGS__})

void api_credit(struct api *api, const char *customer, const char *rule, uint64_t amount);

/* Each way to count a quota: the words after its "N/", and the same for the model. */
static const struct {
    const char *words;
    struct model_limit limit;
} quota_kinds[] = {
    {"h sliding", {MODEL_SLIDING, .period_ms = HOUR_MS}},
    {"h fixed", {MODEL_FIXED, .period_ms = HOUR_MS}},
    {"h anchored", {MODEL_ANCHORED, .period_ms = HOUR_MS}},
    {"h bucket", {MODEL_BUCKET, .period_ms = HOUR_MS}},
    {"month", {MODEL_FIXED, .period_ms = 31 * DAY_MS, .monthly = true}},
};
