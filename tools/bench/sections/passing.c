/* Traffic under its limits, where every matching rule must be charged. */
#include "lab/command.h"
#include "markdown.h"
#include "sections/speed.h"

enum {
    SCENES = 3 * (TRAFFICS - PASS_ONE)
};

static struct speed_scene nth(size_t index)
{
    static const enum policy_id by_rules[] = {POLICY_ONE, POLICY_TWO, POLICY_THREE};

    return (struct speed_scene){by_rules[index % 3], PASS_ONE + index / 3, XL_IPV4,
                                WITH(BARE_PASS) | WITH(NFTABLES) | WITH(XDPLIMIT_XDP) |
                                    WITH(XDPLIMIT_TC)};
}

static void report(const json_t *samples)
{
    puts("\n## Passing traffic\n\nUDP under its limits: receive-side nanoseconds a frame, and the "
         "share that got in. The rules count packets for each source, then for each /24 too, then "
         "bytes for each source too.");
    table_begin(
        "Traffic | Matching | Bare pass | nftables | XDP | TC | nftables ÷ XDP | nftables ÷ TC", 2);
    for (size_t index = 0; index < SCENES; index++) {
        const struct speed_scene scene = nth(index);

        if (!speed_was_measured(samples, scene))
            continue;
        cell("%s", traffic_title(scene.traffic));
        cell("%s", policies[scene.policy].label.title);
        speed_cells(samples, scene);
        cell_number(speed_gain(samples, scene, XDPLIMIT_XDP), 2, "×");
        cell_number(speed_gain(samples, scene, XDPLIMIT_TC), 2, "×");
        row_end();
    }
    targets_begin();
    for (size_t index = 0; index < SCENES; index++) {
        const struct speed_scene scene = nth(index);

        /* Dropping is cheaper than passing, so a limiter that drops any meets no target. */
        target_row(text("%s; %s: cheaper than nftables at XDP", traffic_title(scene.traffic),
                        policies[scene.policy].label.title),
                   (struct target){AT_LEAST, 1.3, 2, "×"}, speed_gain(samples, scene, XDPLIMIT_XDP),
                   speed_percent_in(samples, scene, XDPLIMIT_XDP) >= 99.9);
    }
}

SPEED_SECTION(passing_section, "passing", SCENES, nth, report);
