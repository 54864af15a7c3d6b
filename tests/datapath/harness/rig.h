/*
 * A private limiter with one real program, on a clock that the test sets. The rig tallies every
 * frame that it sends, and at the end of a test the limiter's counters must agree.
 */
#pragma once

#include "e2e/harness/assertions.h"
#include "e2e/harness/machine.h"
#include "kernel/load/probe.h"
#include "kernel/load/snapshot.h"
#include "kernel/state/bans.h"
#include "kernel/state/counters.h"
#include "kernel/state/ledger.h"
#include "lab/frame.h"
#include "util/memory.h"

#define SECOND_MS 1000ULL
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS   (60 * MINUTE_MS)
#define DAY_MS    (24 * HOUR_MS)

#define ASSERT_OK(call) cr_assert((call) == RESULT_OK, "%s: %s", #call, error_message())

/* What became of a packet, as a letter, so that a run of packets reads as a string. */
enum fate {
    PASSED = '+',
    OBSERVED = 'o', /* passed only because the whole policy observes */
    RESET = 'R',
    CHALLENGED = 'C',
    TRUNCATED = 'T',
    ANSWER = 'a', /* to a challenge */
    LIMITED = 'l',
    DENIED = 'd',
    BANNED = 'b',
    CONTROL_GUARD = 'c',
    FRAGMENTS_GUARD = 'f',
    NEWCOMERS_GUARD = 'n',
    SYN_GUARD = 's', /* with no challenge */
    STRAYS_GUARD = 'x',
    MALFORMED = 'm',
};

struct rig_options {
    uint32_t sources; /* if given, it loads programs of its own: see stock.h */
    bool no_ethernet;
};

struct rig {
    struct limiter *limiter;
    struct probe probe;
    struct probe egress; /* loaded for the first frame that goes out */
    struct rig_options options;
    const char *hook; /* for messages */
    uint64_t now_ms;  /* UTC too */
    struct xl_stats tally;

    /* Of the last frame. */
    struct wire sent;
    uint8_t answer[FRAME_CAPACITY];
    struct probe_result result;
};

void rig_open(struct rig *rig, enum program program, struct rig_options options);
void rig_close(struct rig *rig);

void rig_run(enum program program, struct rig_options options, void (*cases)(struct rig *));

/* A test whose body has `rig`, and runs on each hook. The rest are struct rig_options. */
#define ON_BOTH_HOOKS(suite, name, ...)                                                            \
    static void suite##_##name(struct rig *rig);                                                   \
    Test(suite, name)                                                                              \
    {                                                                                              \
        rig_run(PROGRAM_XDP, (struct rig_options){__VA_ARGS__}, suite##_##name);                   \
        rig_run(PROGRAM_TC, (struct rig_options){__VA_ARGS__}, suite##_##name);                    \
    }                                                                                              \
    static void suite##_##name(struct rig *rig)

/* Replaces the policy. Any key file holds the keys "alpha" and "beta". */
void apply(struct rig *rig, const char *format, ...) PRINTF_LIKE(2);

void wait_ms(struct rig *rig, uint64_t duration_ms);

/* Moves on to a midnight by which budgets and bans of up to a day are gone. */
void next_day(struct rig *rig);

/* Starts a case: a new day, and then a policy. */
#define BEGIN(rig, ...) (next_day(rig), apply(rig, __VA_ARGS__))

enum fate send_frame(struct rig *rig, struct frame frame);

/* The same packet going the other way. */
struct frame reversed(struct frame frame);

/* Through the egress program. */
void send_out(struct rig *rig, struct frame frame);

/* Returns how many pass. */
unsigned send_many(struct rig *rig, unsigned count, struct frame frame);

/* Sends the frame once for each letter of `fates`. */
void expect_at(const char *file, int line, struct rig *rig, const char *fates, struct frame frame);
#define EXPECT(rig, fates, frame) expect_at(__FILE__, __LINE__, rig, fates, frame)

/* As the commands do. */
void ban(struct rig *rig, struct prefix prefix, uint64_t duration_ms);
void unban(struct rig *rig, struct prefix prefix);
size_t ban_count(const struct rig *rig);

const struct xl_rule *rule_of(const struct rig *rig, const char *name);
uint64_t bit_of(const struct rig *rig, const char *name);

/* The name of the rule that refused or banned the last frame, or "". */
const char *refuser(const struct rig *rig);

struct xl_stats stats_of(const struct rig *rig);
struct xl_rule_counters counters_of(const struct rig *rig, const char *name);
struct budget budget_of(const struct rig *rig, const char *name, struct prefix source);

/* Runs a case for a source of each family. */
void for_each_family(struct rig *rig, void (*run)(struct rig *rig, struct prefix source));
