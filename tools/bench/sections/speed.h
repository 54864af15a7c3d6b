/* Receive-side CPU time a frame, which several sections measure. */
#pragma once

#include "section.h"
#include "sections/traffics.h"

/* With more of a flood let in, the stack's own cost decides, and not the limiter's. */
#define REFUSED_PERCENT_IN 25
#define ALL_PERCENT_IN     99.9

/* One kind of traffic under one policy. */
struct speed_scene {
    enum policy_id policy;
    enum traffic_id traffic;
    enum xl_family family;
    unsigned contenders;
};

const char *traffic_title(enum traffic_id traffic);
const char *family_title(enum xl_family family);
const char *hook_title(enum contender hook);

/* One contender's flood, from round to round. */
struct stopwatch {
    struct flood flood;
    struct speed_scene scene;
    const struct trial *trial;
    double sources_began; /* Times are 0 before the first round. */
    double round_ended;
    uint64_t frames; /* of all rounds, without their warm-ups */
    uint64_t answered;
};

void speed_begin(struct stopwatch *watch, struct speed_scene scene, const struct trial *trial);

/* Spends what the budgets hold, and then floods for one round. Returns nanoseconds a frame. */
double speed_time_round(struct stopwatch *watch);

/* Notes "frames", "percent_in" and "percent_answered". */
void speed_end(const struct stopwatch *watch);

/* For a section's members. */
struct scene speed_describe(struct speed_scene scene);
void speed_prepare(struct speed_scene scene);
void speed_measure(struct speed_scene scene, const struct trial *trial);

/* NaN where it was not measured. */
double speed_cost(const json_t *samples, struct speed_scene scene, enum contender contender);
double speed_percent_in(const json_t *samples, struct speed_scene scene, enum contender contender);
double speed_percent_answered(const json_t *samples, struct speed_scene scene,
                              enum contender contender);

/* How many times cheaper than nftables. */
double speed_gain(const json_t *samples, struct speed_scene scene, enum contender contender);

bool speed_was_measured(const json_t *samples, struct speed_scene scene);

/* The cost, and the share that got in: "103 (4%)". */
void speed_cell(const json_t *samples, struct speed_scene scene, enum contender contender);

/* Defines `symbol`, whose scenes are nth(0) to nth(count - 1). */
#define SPEED_SECTION(symbol, name, count, nth, report)                                            \
    static struct scene describe(size_t index)                                                     \
    {                                                                                              \
        return speed_describe(nth(index));                                                         \
    }                                                                                              \
    static void prepare(size_t index)                                                              \
    {                                                                                              \
        speed_prepare(nth(index));                                                                 \
    }                                                                                              \
    static void measure(const struct trial *trial)                                                 \
    {                                                                                              \
        speed_measure(nth(trial->index), trial);                                                   \
    }                                                                                              \
    const struct section symbol = {name, count, describe, prepare, measure, report}
