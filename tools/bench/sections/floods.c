#include "sections/floods.h"

#include <math.h>

#include "lab/command.h"
#include "markdown.h"

enum {
    FLOOD_POLICIES = POLICY_LISTS + 1,
    SCENES_A_POLICY = 2 * EVERYDAY_FLOODS,
    SCENES = FLOOD_POLICIES * SCENES_A_POLICY,
    /* With more than a quarter let in, the stack's own cost decides, and not the limiter's. */
    MOST_PERCENT_IN = 25,
};

/* Of some figure over the refused floods. */
struct spread {
    size_t count;
    double mean; /* geometric */
    double lowest;
    struct speed_scene lowest_scene;
};

struct speed_scene flood_scene(enum policy_id policy, enum traffic_id flood, enum xl_family family)
{
    return (struct speed_scene){policy, flood, family,
                                WITH(BARE_DROP) | WITH(NFTABLES) | WITH(XDPLIMIT_XDP) |
                                    WITH(XDPLIMIT_TC)};
}

static struct speed_scene nth(size_t index)
{
    return flood_scene(index / SCENES_A_POLICY, index % EVERYDAY_FLOODS,
                       index / EVERYDAY_FLOODS % 2 ? XL_IPV6 : XL_IPV4);
}

/* By either limiter, so that xdplimit cannot improve its mean by letting a flood in. */
static bool is_refused(const json_t *samples, struct speed_scene scene, enum contender hook)
{
    return fmin(speed_percent_in(samples, scene, hook),
                speed_percent_in(samples, scene, NFTABLES)) <= MOST_PERCENT_IN;
}

/* Of `base`'s cost divided by that of `hook`, over scenes [first, end). */
static struct spread spread_of(const json_t *samples, size_t first, size_t end, enum contender base,
                               enum contender hook)
{
    struct spread spread = {.lowest = NAN};
    double logarithms = 0;

    for (size_t index = first; index < end; index++) {
        const struct speed_scene scene = nth(index);
        const double ratio = speed_cost(samples, scene, base) / speed_cost(samples, scene, hook);

        if (isnan(ratio) || !is_refused(samples, scene, hook))
            continue;
        logarithms += log(ratio);
        if (!spread.count++ || ratio < spread.lowest) {
            spread.lowest = ratio;
            spread.lowest_scene = scene;
        }
    }
    spread.mean = spread.count ? exp(logarithms / (double)spread.count) : NAN;
    return spread;
}

static void gain_cell(const json_t *samples, struct speed_scene scene, enum contender hook)
{
    cell_number(speed_gain(samples, scene, hook), 1,
                is_refused(samples, scene, hook) ? "×" : "×, let in");
}

static void print_policy(const json_t *samples, enum policy_id policy)
{
    bool begun = false;

    for (size_t i = 0; i < SCENES_A_POLICY; i++) {
        const struct speed_scene scene = nth((size_t)policy * SCENES_A_POLICY + i);

        if (!speed_was_measured(samples, scene))
            continue;
        if (!begun) {
            printf("\n### %s\n", policies[policy].label.title);
            table_begin(
                "Flood | Over | Bare drop | nftables | XDP | TC | nftables ÷ XDP | nftables ÷ TC",
                2);
        }
        begun = true;
        cell("%s", traffic_title(scene.traffic));
        cell("%s", family_title(scene.family));
        speed_cells(samples, scene);
        gain_cell(samples, scene, XDPLIMIT_XDP);
        gain_cell(samples, scene, XDPLIMIT_TC);
        row_end();
    }
}

static void print_summary_row(const json_t *samples, const char *title, size_t first, size_t end)
{
    const struct spread xdp = spread_of(samples, first, end, NFTABLES, XDPLIMIT_XDP);
    const struct spread tc = spread_of(samples, first, end, NFTABLES, XDPLIMIT_TC);

    if (!xdp.count)
        return;
    cell("%s", title);
    cell("%s, %s", traffic_title(xdp.lowest_scene.traffic), family_title(xdp.lowest_scene.family));
    cell("%zu", xdp.count);
    cell_number(xdp.mean, 1, "×");
    cell_number(xdp.lowest, 1, "×");
    cell_number(tc.mean, 1, "×");
    cell_number(tc.lowest, 1, "×");
    row_end();
}

static void print_summary(const json_t *samples)
{
    const struct spread gain = spread_of(samples, 0, SCENES, NFTABLES, XDPLIMIT_XDP);
    const struct spread bare = spread_of(samples, 0, SCENES, BARE_DROP, XDPLIMIT_XDP);

    if (gain.count) {
        puts("\nHow many times cheaper than nftables the refused floods are. Means are geometric.");
        table_begin("Policy | Worst flood at XDP | Floods refused | XDP, mean | XDP, worst | TC, "
                    "mean | TC, worst",
                    2);
    }
    for (size_t policy = 0; policy < FLOOD_POLICIES; policy++)
        print_summary_row(samples, policies[policy].label.title, policy * SCENES_A_POLICY,
                          (policy + 1) * SCENES_A_POLICY);
    print_summary_row(samples, "**All**", 0, SCENES);
    targets_begin();
    target_row("Worst refused flood at XDP: cheaper than nftables",
               (struct target){AT_LEAST, 4, 2, "×"}, gain.lowest, true);
    target_row("Their mean: cheaper than nftables", (struct target){AT_LEAST, 6, 2, "×"}, gain.mean,
               true);
    target_row("Their mean ÷ a bare drop (stretch)", (struct target){AT_MOST, 2, 2, "×"},
               1 / bare.mean, true);
    target_row("Time to load a million entries", (struct target){AT_MOST, 10, 1, " s"},
               summarize(samples, NULL, NULL, "load_seconds").median, true);
}

static void report(const json_t *samples)
{
    printf(
        "\n## Floods\n\nReceive-side nanoseconds a frame, and the share of the flood that got in. "
        "A flood of which both limiters pass over %d%% is \"let in\", and counts in no mean.\n",
        MOST_PERCENT_IN);
    print_summary(samples);
    for (size_t policy = 0; policy < FLOOD_POLICIES; policy++)
        print_policy(samples, policy);
}

void floods_headline(const json_t *samples)
{
    bool begun = false;

    for (enum traffic_id flood = 0; flood < EVERYDAY_FLOODS; flood++) {
        const struct speed_scene scene = flood_scene(POLICY_WEB, flood, XL_IPV4);

        if (isnan(speed_gain(samples, scene, XDPLIMIT_XDP)))
            continue;
        if (!begun) {
            puts("\n## For the README\n\nIPv4 floods under the web example, at XDP:");
            table_begin(
                "Flood | nftables | xdplimit | Cheaper by | Got in: nftables | Got in: xdplimit",
                1);
        }
        begun = true;
        cell("%s", traffic_title(flood));
        cell_number(speed_cost(samples, scene, NFTABLES), 0, " ns");
        cell_number(speed_cost(samples, scene, XDPLIMIT_XDP), 0, " ns");
        cell_number(speed_gain(samples, scene, XDPLIMIT_XDP), 1, "×");
        cell_number(speed_percent_in(samples, scene, NFTABLES), 0, "%");
        cell_number(speed_percent_in(samples, scene, XDPLIMIT_XDP), 0, "%");
        row_end();
    }
}

SPEED_SECTION(floods_section, "floods", SCENES, nth, report);
