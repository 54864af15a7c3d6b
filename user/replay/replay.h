/* A capture's frames, judged by the real program on a limiter of their own. */
#pragma once

#include "kernel/load/probe.h"
#include "replay/senders.h"
#include "report/sources.h"
#include "report/stats.h"
#include "traffic/flows.h"

struct replay_options {
    const struct policy *policy;
    const char *interface; /* that the capture stands for; "" if no rule asks */
    bool skips_loopback;
    uint32_t sources;
    struct grouping grouping;
};

/* Of the capture's packets. */
struct replay_counts {
    uint64_t read;
    uint64_t outgoing; /* these two are skipped */
    uint64_t filtered;
    uint64_t loopback; /* skipped too, if the options say so */
    uint64_t not_ip;
    uint64_t replies;
    uint64_t syns;
    uint64_t thinned; /* samples that stand for more than one packet */
    uint64_t truncated;
    uint64_t headers_cut;
    uint64_t oversized; /* TCP above the usual MTU: merged, or else jumbo */
};

/* A clock that never runs backward, made from the capture's times. */
struct timeline {
    bool started;
    uint64_t earliest_utc_ms;
    uint64_t latest_utc_ms;
    uint64_t now_ms;
    uint64_t shift_ms;
    uint64_t steps_back; /* of more than a second */
};

/* Starts zeroed. */
struct replay {
    struct replay_options options;
    struct limiter *limiter;
    struct probe probe;
    struct timeline timeline;
    struct senders senders;
    struct flows *flows;
    struct replay_counts counts;
    uint64_t observed_by_rule[XL_MAX_RULES];
    bool complete; /* the capture was read to its end */
    struct stats stats;
};

/* To the capture's end, a break in it or Ctrl-C. Then it fills `stats` and ranks the senders. */
enum result replay_run(struct replay_options options, struct capture *capture,
                       struct replay *replay);
void replay_close(struct replay *replay);

/* The report, on standard output, with at most `rows` sources. */
void outcome_print(const struct replay *replay, size_t rows);
void outcome_print_json(const struct replay *replay, size_t rows);

/* On standard error: what makes the figures differ from those of a live limiter. */
void outcome_warn(const struct replay *replay);
