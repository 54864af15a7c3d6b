/* Floods that the programs are not tuned to, beside a bare drop. */
#include <math.h>

#include "lab/command.h"
#include "markdown.h"
#include "sections/speed.h"

enum {
    FLOODS = UNTUNED_END - FIRST_UNTUNED,
    SCENES = (POLICY_LISTS - POLICY_WEB + 1) * FLOODS,
};

static struct speed_scene nth(size_t index)
{
    struct speed_scene scene = {POLICY_WEB + index / FLOODS, FIRST_UNTUNED + index % FLOODS,
                                XL_IPV4, WITH(BARE_DROP) | WITH(XDPLIMIT_XDP)};

    /* That example lets a guest have 1M/s of other protocols, which is more than one CPU sends. */
    if (scene.policy == POLICY_ROUTER && scene.traffic == ANY_PROTOCOL)
        scene.contenders = 0;
    return scene;
}

/* Every flood counts in the means, however much of it gets in. */
static void report(const json_t *samples)
{
    struct mean means[POLICIES] = {0};

    puts("\n## Floods that nothing is tuned to\n\nReceive-side nanoseconds a frame over IPv4, and "
         "the share that got in. Means are geometric.");
    table_begin("Policy | Flood | Bare drop | XDP | XDP ÷ bare drop", 2);
    for (size_t index = 0; index < SCENES; index++) {
        const struct speed_scene scene = nth(index);
        const double drops =
            speed_cost(samples, scene, XDPLIMIT_XDP) / speed_cost(samples, scene, BARE_DROP);

        if (!speed_was_measured(samples, scene))
            continue;
        cell("%s", policies[scene.policy].label.title);
        cell("%s", traffic_title(scene.traffic));
        speed_cell(samples, scene, BARE_DROP);
        speed_cell(samples, scene, XDPLIMIT_XDP);
        cell_number(drops, 1, "×");
        row_end();
        if (!isnan(drops))
            mean_add(&means[scene.policy], drops);
    }
    targets_begin();
    for (size_t policy = 0; policy < POLICIES; policy++)
        target_row(text("%s: mean ÷ a bare drop", policies[policy].label.title),
                   (struct target){AT_MOST, 2.5, 2, "×"}, mean_value(means[policy]), true);
}

SPEED_SECTION(untuned_section, "untuned", SCENES, nth, report);
