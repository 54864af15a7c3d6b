/* A capture's frames, judged by the real program on a limiter of their own. */
#pragma once

#include "kernel/load/probe.h"
#include "replay/flows.h"
#include "replay/senders.h"
#include "replay/timeline.h"
#include "report/grouping.h"
#include "report/stats.h"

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

/* Starts zeroed. */
struct replay {
    struct replay_options options;
    struct limiter *limiter;
    struct probe probe;
    struct timeline timeline;
    struct senders senders;
    struct flows flows;
    struct replay_counts counts;
    uint64_t observed_by_rule[XL_MAX_RULES];
    bool complete; /* the capture was read to its end */
    struct stats stats;
};

enum result replay_open(struct replay_options options, struct replay *replay);
void replay_close(struct replay *replay);

void replay_note_outgoing(struct replay *replay, const struct frame *frame);

/* Changes the frame. */
enum result replay_judge(struct replay *replay, struct frame *frame);

/* Fills in `stats`, and ranks the senders. */
enum result replay_finish(struct replay *replay);
