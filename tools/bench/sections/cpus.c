/* What a second CPU on the same budget adds to a frame's cost. One limiter has one CPU's traffic
 * and two CPUs' in turn. */

#include "lab/command.h"
#include "markdown.h"
#include "sections/speed.h"
#include "turns.h"
#include "util/memory.h"

enum {
    REFUSED = WITH(BARE_DROP) | WITH(XDPLIMIT_XDP),
    PASSED = WITH(BARE_PASS) | WITH(XDPLIMIT_XDP),
};

static const struct speed_scene scenes[] = {
    {POLICY_TOTAL, UDP_FEW, XL_IPV4, REFUSED}, {POLICY_TOTAL, PASS_UDP_FEW, XL_IPV4, PASSED},
    {POLICY_ONE, UDP_ONE, XL_IPV4, REFUSED},   {POLICY_ONE, PASS_UDP_ONE, XL_IPV4, PASSED},
    {POLICY_GUARD, ACK_FEW, XL_IPV4, REFUSED}, {POLICY_GUARD, PASS_ACK_FEW, XL_IPV4, PASSED},
};

static struct scene describe(size_t index)
{
    return speed_describe(scenes[index]);
}

static void prepare(size_t index)
{
    speed_prepare(scenes[index]);
}

static void measure(const struct trial *trial)
{
    struct stopwatch watch;

    speed_begin(&watch, scenes[trial->index], trial);
    watch.flood.in_step = true;
    for (unsigned round = 0; round < trial->options->rounds; round++) {
        json_t *pair = trial_add_round(trial);

        if (round)
            turns_yield();
        watch.flood.lane_count = 1;

        const double one = speed_time_round(&watch);

        watch.flood.lane_count = LANES;

        const double two = speed_time_round(&watch);

        sample_set(pair, "ns", one);
        sample_set(pair, "ns_two_cpus", two);
        sample_set(pair, "two_by_one", two / one);
    }
    speed_end(&watch);
}

static double figure(const json_t *samples, size_t index, enum contender contender,
                     const char *field)
{
    return summarize(samples, describe(index).name, contenders[contender].name, field).median;
}

static void report(const json_t *samples)
{
    puts("\n## Two CPUs on one budget\n\nReceive-side nanoseconds a frame at XDP. Ratios are the "
         "median over pairs of rounds. The last column is what the machine itself makes of a "
         "second CPU.");
    table_begin("Policy | Traffic | One CPU | Two CPUs | Two ÷ one | The same, for a bare drop or "
                "pass",
                2);
    for (size_t i = 0; i < ARRAY_SIZE(scenes); i++) {
        const enum contender bare = scenes[i].contenders == PASSED ? BARE_PASS : BARE_DROP;

        if (!speed_was_measured(samples, scenes[i]))
            continue;
        cell("%s", policies[scenes[i].policy].label.title);
        cell("%s", traffic_title(scenes[i].traffic));
        speed_cell(samples, scenes[i], XDPLIMIT_XDP);
        cell_number(figure(samples, i, XDPLIMIT_XDP, "ns_two_cpus"), 0, "");
        cell_number(figure(samples, i, XDPLIMIT_XDP, "two_by_one"), 2, "×");
        cell_number(figure(samples, i, bare, "two_by_one"), 2, "×");
        row_end();
    }
    targets_begin();
    for (size_t i = 0; i < ARRAY_SIZE(scenes); i++) {
        const double percent_in = speed_percent_in(samples, scenes[i], XDPLIMIT_XDP);

        target_row(text("%s; %s: two CPUs ÷ one", policies[scenes[i].policy].label.title,
                        traffic_title(scenes[i].traffic)),
                   (struct target){AT_MOST, 1.15, 2, "×"},
                   figure(samples, i, XDPLIMIT_XDP, "two_by_one"),
                   scenes[i].contenders == PASSED ? percent_in >= ALL_PERCENT_IN
                                                  : percent_in <= REFUSED_PERCENT_IN);
    }
}

const struct section cpus_section = {"cpus", ARRAY_SIZE(scenes), describe, prepare, measure,
                                     report};
