/* Receive-side CPU time a frame. A sample holds "ns", "passed_percent" and "did_job". */
#pragma once

#include "lab/flood.h"
#include "section.h"

enum speed_scene_id {
    SCENE_ONE,
    SCENE_TWO_CPUS,
    SCENE_IPV6,
    SCENE_MANY,
    SCENE_NEW,
    SCENE_NEW_TWO_CPUS,
    SCENE_UNDER_ONE,
    SCENE_UNDER_MANY,
    SPEED_SCENES,
};

enum job {
    JOB_HOLD_TO_LIMIT,
    JOB_SHED_FORGED,
    JOB_PASS_ALL,
    JOB_DROP_ALL,
};

/* The most that may get in of a flood whose every source is new. */
enum {
    FORGED_PERCENT = 10
};

struct speed_scene {
    struct label label;
    struct traffic traffic;
    unsigned packets_a_second;
    enum job job;
    unsigned variants;      /* Of xdplimit: a bit for each contender. */
    double nftables_factor; /* How many times cheaper xdplimit must be; 0 for no target. */
};

extern const struct speed_scene speed_scenes[SPEED_SCENES];

static inline struct summary speed_cost(const json_t *samples, size_t scene, size_t contender)
{
    return summarize(samples, speed_scenes[scene].label.name, contenders[contender].name, "ns");
}

static inline bool speed_did_job(const json_t *samples, size_t scene, size_t contender)
{
    return did_job(samples, speed_scenes[scene].label.name, contenders[contender].name);
}

/* The bare program that does with the scene's frames what a limiter should. */
static inline enum contender_id speed_floor(size_t scene)
{
    return speed_scenes[scene].job == JOB_PASS_ALL ? BARE_XDP_PASS : BARE_XDP_DROP;
}

void speed_report(const json_t *samples);

/* Draws nothing if there are no samples. */
enum result speed_chart(const json_t *samples, const char *path);
