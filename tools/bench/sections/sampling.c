/* What sampling adds to a frame's cost. One limiter has it on and off in turn, so that both see the
 * same tables and the same neighbours. */
#include <math.h>

#include "lab/command.h"
#include "markdown.h"
#include "sections/speed.h"
#include "util/memory.h"

enum {
    TURNS_A_ROUND = 2
};

/* The cheapest flood, where it shows most, one that is challenged, and traffic that passes. */
static const struct speed_scene scenes[] = {
    {POLICY_WEB, SCAN_ONE, XL_IPV6, WITH(XDPLIMIT_XDP)},
    {POLICY_WEB, SYN_NEW, XL_IPV4, WITH(XDPLIMIT_XDP)},
    {POLICY_ONE, PASS_ONE, XL_IPV4, WITH(XDPLIMIT_XDP)},
};

static struct scene describe(size_t index)
{
    struct scene scene = speed_describe(scenes[index]);

    scene.name = text("sampling/%s", scene.name);
    scene.takes_peers = false;
    return scene;
}

static void prepare(size_t index)
{
    speed_prepare(scenes[index]);
}

static double cost_with(struct stopwatch *watch, const char *setting)
{
    run("xdplimit sampling %s", setting);
    return speed_time_round(watch);
}

static void measure(const struct trial *trial)
{
    struct stopwatch watch;

    speed_begin(&watch, scenes[trial->index], trial);
    for (unsigned turn = 0; turn < TURNS_A_ROUND * trial->options->rounds; turn++) {
        const double off = cost_with(&watch, "off"), on = cost_with(&watch, "on");
        json_t *pair = trial_add_round(trial);

        sample_set(pair, "ns_off", off);
        sample_set(pair, "ns_on", on);
        sample_set(pair, "percent_added", 100 * (on - off) / off);
    }
}

static void report(const json_t *samples)
{
    double worst = NAN;

    puts("\n## Sampling\n\nWhat sampling adds to a frame's cost at XDP: the median over pairs of "
         "rounds with it off and on.");
    table_begin("Policy | Traffic | Added", 2);
    for (size_t i = 0; i < ARRAY_SIZE(scenes); i++) {
        const char *name = describe(i).name, *xdplimit = contenders[XDPLIMIT_XDP].name;
        const struct summary added = summarize(samples, name, xdplimit, "percent_added");

        if (!added.count)
            continue;
        cell("%s", policies[scenes[i].policy].label.title);
        cell("%s, %s", traffic_title(scenes[i].traffic), family_title(scenes[i].family));
        cell_number(added.median, 1, "%");
        row_end();
        worst = fmax(worst, added.median);
    }
    targets_begin();
    target_row("Added by sampling, worst scene", (struct target){AT_MOST, 5, 1, "%"}, worst, true);
}

const struct section sampling_section = {"sampling", ARRAY_SIZE(scenes), describe, prepare, measure,
                                         report};
