/* How well, and how soon, `suggest` and `defend` answer floods that no rule foresaw. */
#include <math.h>
#include <signal.h>
#include <string.h>

#include "lab/clock.h"
#include "lab/fail.h"
#include "lab/stage.h"
#include "markdown.h"
#include "rig/relay.h"
#include "rig/visitors.h"
#include "section.h"
#include "util/memory.h"

#define CALM_SECONDS    3.0
#define SENIOR_SECONDS  10.5 /* makes a source a regular */
#define ONSET_SECONDS   1.5
#define BURST_SECONDS   0.3
#define COUNTED_SECONDS 1.5
#define LOOK_SECONDS    0.1
#define MOST_SECONDS    10.0

enum {
    CALM_RATE = 2000,
    FLOOD_RATE = 100000,
    DEFENDED_RATE = 5000,
    NEWCOMERS = 150,
};

/* The other known attacks each have their like among the unseen ones. */
static const char *const known[] = {"syn-like", "random-ports", "game-botnet", "dns-like"};

enum {
    KNOWN = ARRAY_SIZE(known)
};

static const struct attack *attack_at(size_t index)
{
    return index < KNOWN ? attack_named(known[index]) : &unseen_attacks[index - KNOWN];
}

static struct scene describe(size_t index)
{
    return (struct scene){text("answers/%s", attack_at(index)->name), WITH(XDPLIMIT_XDP),
                          .setup = {.policy = POLICY_WEB, .family = XL_IPV4}};
}

/* A veth sends from XDP only if its other end polls. */
static void prepare(size_t index __attribute__((unused)))
{
    run("ip netns exec peer ethtool -K %s gro on", rig_wire());
    visitors_prepare();
}

struct bench {
    struct stage stage;
    struct visitors visitors;
};

/* A request that is not answered, or a connection that fails, counts as a packet lost. */
static void run_with_visitors(struct bench *bench, double seconds, struct stage_count *sum)
{
    const unsigned newcomers = (unsigned)(NEWCOMERS * seconds);

    visitors_begin(&bench->visitors, (struct visit){.seconds = seconds,
                                                    .newcomers = newcomers,
                                                    .newcomers_pace = NEWCOMERS,
                                                    .patience_seconds = 0.5});

    const struct stage_count count = stage_run(&bench->stage, seconds);
    const struct visit_result result = visitors_finish(&bench->visitors);

    sum->flood.sent += count.flood.sent;
    sum->flood.got_in += count.flood.got_in;
    sum->calm.sent += count.calm.sent + result.asked + newcomers;
    sum->calm.got_in += count.calm.got_in + result.answered + result.served;
}

static void be_calm(struct bench *bench, double seconds)
{
    bench->stage.attacker.attack = NULL;
    run_with_visitors(bench, seconds, &(struct stage_count){0});
}

static void measure_suggest(const struct trial *trial, struct bench *bench)
{
    const struct attack *attack = attack_at(trial->index);
    struct stage_count count = {0};
    double longest = 0;

    be_calm(bench, CALM_SECONDS);
    bench->stage.attacker.attack = attack;
    for (unsigned part = 0; part <= attack->changes; part++) {
        bench->stage.attacker.has_changed = part;
        stage_run(&bench->stage, ONSET_SECONDS);

        const double start = clock_seconds();

        fputs(stage_run_during(&bench->stage, "xdplimit suggest --apply 1min | grep ^limit || :"),
              stderr);
        longest = fmax(longest, clock_seconds() - start);
        stage_run(&bench->stage, BURST_SECONDS);
        run_with_visitors(bench, COUNTED_SECONDS, &count);
    }

    AUTO_JSON json_t *stats = xdplimit_json("stats");

    sample_set(trial->sample, "statements",
               (double)json_array_size(json_object_get(stats, "rules")));
    sample_set(trial->sample, "percent_stopped", 100 * share_lost(count.flood));
    sample_set(trial->sample, "percent_lost", 100 * share_lost(count.calm));
    sample_set(trial->sample, "answer_seconds", longest);
}

static bool copies_calm(const struct attack *attack)
{
    for (size_t i = 0; i < MOST_VECTORS; i++)
        if (attack->vectors[i].copies_calm)
            return true;
    return false;
}

/* The flood is down once less of it gets in than `defend` tolerates. */
static void measure_defend(const struct trial *trial, struct bench *bench)
{
    const struct attack *attack = attack_at(trial->index);
    const struct process daemon =
        process_start("exec xdplimit serve --state-dir /run/state", false);
    struct stage_count count = {0};
    double longest = 0;

    run("xdplimit apply /dev/null; xdplimit defend %d/s", DEFENDED_RATE);
    be_calm(bench, copies_calm(attack) ? SENIOR_SECONDS : ONSET_SECONDS);
    bench->stage.attacker.attack = attack;
    for (unsigned part = 0; part <= attack->changes; part++) {
        const double start = clock_seconds();

        bench->stage.attacker.has_changed = part;
        while ((double)stage_run(&bench->stage, LOOK_SECONDS).flood.got_in >
                   DEFENDED_RATE * LOOK_SECONDS &&
               clock_seconds() < start + MOST_SECONDS)
            continue;
        longest = fmax(longest, clock_seconds() - start);
        run_with_visitors(bench, 1, &count);
    }
    sample_set(trial->sample, "down_seconds", longest);
    sample_set(trial->sample, "percent_lost_defended", 100 * share_lost(count.calm));
    kill(daemon.pid, SIGTERM);
    process_finish(daemon);
}

static void measure(const struct trial *trial)
{
    struct bench bench;

    run("xdplimit apply /dev/null");
    stage_open(&bench.stage, sender_open(HOST_PEER, rig_wire(), lab_server_end(LINK_FIRST)),
               HOST_SERVER, rig_interface());
    bench.stage.calm_rate = CALM_RATE;
    bench.stage.flood_rate = FLOOD_RATE;
    service_start(SERVICE_WEB);
    visitors_open(&bench.visitors, &services[SERVICE_WEB]);
    measure_suggest(trial, &bench);
    measure_defend(trial, &bench);
    visitors_close(&bench.visitors);
    service_stop();
}

static const struct column {
    const char *field;
    const char *what;
    struct target target;
} columns[] = {
    {"percent_stopped", "flood stopped", {AT_LEAST, 95, 1, "%"}},
    {"percent_lost", "calm traffic lost", {AT_MOST, 0.5, 2, "%"}},
    {"answer_seconds", "time to answer", {AT_MOST, 2, 1, " s"}},
    {"down_seconds", "time until down with `defend`", {AT_MOST, 5, 1, " s"}},
    {"percent_lost_defended", "calm traffic lost with `defend`", {AT_MOST, 0.5, 2, "%"}},
};

static double figure_of(const json_t *samples, size_t index, const char *field)
{
    return summarize(samples, describe(index).name, contenders[XDPLIMIT_XDP].name, field).median;
}

static void report_part(const json_t *samples, const char *title, size_t first, size_t end)
{
    printf("\n%s\n", title);
    table_begin("Flood | Statements | Stopped | Calm lost | Answer in | `defend`: down in | "
                "`defend`: calm lost",
                1);
    for (size_t index = first; index < end; index++) {
        if (isnan(figure_of(samples, index, "statements")))
            continue;
        cell("%s", attack_at(index)->title);
        cell_number(figure_of(samples, index, "statements"), 0, "");
        for (const struct column *column = columns; column < columns + ARRAY_SIZE(columns);
             column++)
            cell_number(figure_of(samples, index, column->field), column->target.decimals,
                        column->target.unit);
        row_end();
    }
    targets_begin();
    for (const struct column *column = columns; column < columns + ARRAY_SIZE(columns); column++) {
        double worst = NAN;

        for (size_t index = first; index < end; index++)
            worst = (column->target.bound == AT_LEAST ? fmin : fmax)(
                worst, figure_of(samples, index, column->field));
        target_row(text("Worst %s", column->what), column->target, worst, true);
    }
}

static void report(const json_t *samples)
{
    printf(
        "\n## Floods that no rule foresaw\n\nEach has %d packets a second, over %d of calm traffic "
        "and real clients of nginx, with no policy. All is counted on later packets than "
        "`suggest` saw.\n",
        FLOOD_RATE, CALM_RATE);
    report_part(samples, "Some of those that the method was made with:", 0, KNOWN);
    report_part(samples, "Those that were written after it, with no sight of it:", KNOWN,
                KNOWN + UNSEEN_ATTACKS);
}

const struct section answers_section = {
    "answers", KNOWN + UNSEEN_ATTACKS, describe, prepare, measure, report};
