/* Receive-side CPU time a frame, which several sections measure. */
#pragma once

#include "rig/flood.h"
#include "section.h"

enum traffic_id {
    SYN_ONE,
    SSH_BANNED,
    SYN_NEW,
    SYN_BLOCK,
    ACK_NEW,
    SCAN_ONE,
    SCAN_NEW,
    NTP_REFLECTION,
    ICMP_ERRORS,
    EVERYDAY_FLOODS,

    UDP_ONE = EVERYDAY_FLOODS,
    UDP_TWO_CPUS,
    UDP_MANY,
    UDP_NEW,
    UDP_NEW_TWO_CPUS,
    SYN_LISTED,
    PASS_ONE,
    PASS_MANY,
    PASS_ONE_PORTS,
    PASS_MANY_PORTS,
    TRAFFICS,
};

/* One kind of traffic under one policy. */
struct speed_scene {
    enum policy_id policy;
    enum traffic_id traffic;
    enum xl_family family;
    unsigned contenders;
};

const char *traffic_title(enum traffic_id traffic);
const char *family_title(enum xl_family family);

/* Starts the flood, unless the trial is warm, and spends the bursts. */
void speed_warm_up(struct speed_scene scene, const struct trial *trial, struct flood *flood);

/* Floods for one round, and adds its "ns" to the trial. Returns the frames delivered. */
uint64_t speed_time_round(const struct trial *trial, struct flood *flood);

/* For a section's members. */
struct scene speed_describe(struct speed_scene scene);
void speed_prepare(struct speed_scene scene);
void speed_measure(struct speed_scene scene, const struct trial *trial);

/* NaN where it was not measured. */
double speed_cost(const json_t *samples, struct speed_scene scene, enum contender contender);
double speed_percent_in(const json_t *samples, struct speed_scene scene, enum contender contender);

/* How many times cheaper than nftables. */
double speed_gain(const json_t *samples, struct speed_scene scene, enum contender contender);

bool speed_was_measured(const json_t *samples, struct speed_scene scene);

/* The cost, and the share that got in: "103 (4%)". */
void speed_cell(const json_t *samples, struct speed_scene scene, enum contender contender);

/* One for each of the scene's contenders. */
void speed_cells(const json_t *samples, struct speed_scene scene);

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
