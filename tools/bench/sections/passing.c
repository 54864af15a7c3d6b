/* Traffic under its limits, where every matching rule must be charged. */
#include "sections/passing.h"

#include <math.h>

#include "lab/command.h"
#include "markdown.h"
#include "sections/speed.h"
#include "util/memory.h"

enum {
    ALL = WITH(BARE_PASS) | WITH(NFTABLES) | WITH(XDPLIMIT_XDP) | WITH(XDPLIMIT_TC)
};

static const struct speed_scene scenes[] = {
    {POLICY_WEB, QUIC_FEW, XL_IPV4, ALL},    {POLICY_WEB, QUIC_MANY, XL_IPV4, ALL},
    {POLICY_WEB, TCP_FEW, XL_IPV4, ALL},     {POLICY_WEB, TCP_MANY, XL_IPV4, ALL},
    {POLICY_ONE, PASS_ONE, XL_IPV4, ALL},    {POLICY_ONE, PASS_MANY_PORTS, XL_IPV4, ALL},
    {POLICY_THREE, PASS_MANY, XL_IPV4, ALL},
};

static struct speed_scene nth(size_t index)
{
    return scenes[index];
}

static double added(const json_t *samples, struct speed_scene scene, enum contender contender)
{
    return speed_cost(samples, scene, contender) - speed_cost(samples, scene, BARE_PASS);
}

/* Infinite where noise has nftables adding nothing, so that it meets no target. */
static double share_added(const json_t *samples, struct speed_scene scene, enum contender hook)
{
    const double base = added(samples, scene, NFTABLES), own = added(samples, scene, hook);

    return base <= 0 && !isnan(own) ? INFINITY : own / base;
}

static void added_cell(const json_t *samples, struct speed_scene scene, enum contender contender)
{
    const double percent_in = speed_percent_in(samples, scene, contender);

    cell_number(added(samples, scene, contender), 0,
                percent_in < ALL_PERCENT_IN ? text(" († %.1f%% got in)", percent_in) : "");
}

static void report(const json_t *samples)
{
    puts("\n## Passing traffic\n\nReceive-side nanoseconds a frame for a bare pass, and what each "
         "limiter adds to that. The three rules count packets for each source and each /24, and "
         "bytes for each source.");
    table_begin("Policy | Traffic | Bare pass | nftables adds | XDP adds | TC adds | "
                "XDP ÷ nftables | TC ÷ nftables",
                2);
    for (const struct speed_scene *scene = scenes; scene < scenes + ARRAY_SIZE(scenes); scene++) {
        if (!speed_was_measured(samples, *scene))
            continue;
        cell("%s", policies[scene->policy].label.title);
        cell("%s", traffic_title(scene->traffic));
        speed_cell(samples, *scene, BARE_PASS);
        added_cell(samples, *scene, NFTABLES);
        added_cell(samples, *scene, XDPLIMIT_XDP);
        added_cell(samples, *scene, XDPLIMIT_TC);
        cell_number(share_added(samples, *scene, XDPLIMIT_XDP), 2, "×");
        cell_number(share_added(samples, *scene, XDPLIMIT_TC), 2, "×");
        row_end();
    }
    targets_begin();
    /* Dropping is cheaper than passing, so a scene in which any is dropped meets no target. */
    for (const struct speed_scene *scene = scenes; scene->policy == POLICY_WEB; scene++)
        target_row(text("%s: added at XDP ÷ added by nftables", traffic_title(scene->traffic)),
                   (struct target){AT_MOST, 0.5, 2, "×"},
                   share_added(samples, *scene, XDPLIMIT_XDP),
                   speed_percent_in(samples, *scene, XDPLIMIT_XDP) >= ALL_PERCENT_IN &&
                       speed_percent_in(samples, *scene, NFTABLES) >= ALL_PERCENT_IN);
}

void passing_headline(const json_t *samples)
{
    for (enum contender hook = XDPLIMIT_XDP; hook <= XDPLIMIT_TC; hook++) {
        const struct speed_scene *worst = NULL;

        for (const struct speed_scene *scene = scenes; scene < scenes + ARRAY_SIZE(scenes); scene++)
            if (share_added(samples, *scene, hook) >
                (worst ? share_added(samples, *worst, hook) : -INFINITY))
                worst = scene;
        if (worst)
            printf("\nAt worst, %s adds %.2f times what nftables adds to traffic that passes (%s; "
                   "%s).\n",
                   hook_title(hook), share_added(samples, *worst, hook),
                   policies[worst->policy].label.title, traffic_title(worst->traffic));
    }
}

SPEED_SECTION(passing_section, "passing", ARRAY_SIZE(scenes), nth, report);
