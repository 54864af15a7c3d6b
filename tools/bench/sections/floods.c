#include "sections/floods.h"

#include <math.h>

#include "lab/command.h"
#include "markdown.h"
#include "util/memory.h"

enum {
    /* Past this share of challenges, a flood at TC is compared with synproxy. */
    CHALLENGED_PERCENT = 50,
    LEAST_PERCENT_ANSWERED = 99,
};

/* The floods under one policy in one family, and how many times cheaper they should be at XDP. */
static const struct group {
    enum policy_id policy;
    enum xl_family family;
    double least_mean; /* 0 for no target */
    double least_worst;
} groups[] = {
    {POLICY_WEB, XL_IPV4, 7, 4},      {POLICY_WEB, XL_IPV6, 7, 4},
    {POLICY_DNS, XL_IPV4, 6, 3.5},    {POLICY_GAME, XL_IPV4, 6, 3.5},
    {POLICY_ROUTER, XL_IPV4, 6, 3.5}, {POLICY_ONE, XL_IPV4, 0, 0},
    {POLICY_LISTS, XL_IPV4, 6, 3.5},
};

/* The last group has one more flood, from the sources on its list. */
enum {
    GROUPS = ARRAY_SIZE(groups),
    SCENES = GROUPS * EVERYDAY_FLOODS + 1,
};

/* Of how many times cheaper some floods are. */
struct spread {
    struct mean mean;
    double lowest;
    struct speed_scene lowest_scene;
};

/* Beyond the web example, TC gets the floods that cost nftables least, where it is at its worst. */
static bool is_timed_at_tc(enum policy_id policy, enum traffic_id flood)
{
    return policy == POLICY_WEB || flood == NTP_REFLECTION || flood == SYN_LISTED ||
           (policy != POLICY_LISTS && (flood == SYN_ONE || flood == ACK_NEW));
}

struct speed_scene flood_scene(enum policy_id policy, enum traffic_id flood, enum xl_family family)
{
    unsigned set = WITH(NFTABLES) | WITH(XDPLIMIT_XDP);

    if (is_timed_at_tc(policy, flood))
        set |= WITH(XDPLIMIT_TC);
    if (policy == POLICY_WEB && family == XL_IPV4)
        set |= WITH(BARE_DROP) | (flood == SYN_NEW ? WITH(NO_LIMITER) | WITH(BARE_TX) : 0);
    if (policy == POLICY_WEB && flood == SYN_NEW)
        set |= WITH(SYNPROXY);
    return (struct speed_scene){policy, flood, family, set};
}

static const struct group *group_of(size_t index)
{
    return &groups[index < SCENES - 1 ? index / EVERYDAY_FLOODS : GROUPS - 1];
}

static struct speed_scene nth(size_t index)
{
    return flood_scene(group_of(index)->policy,
                       index < SCENES - 1 ? index % EVERYDAY_FLOODS : SYN_LISTED,
                       group_of(index)->family);
}

static const char *group_title(const struct group *group)
{
    return text("%s, %s", policies[group->policy].label.title, family_title(group->family));
}

/* By either limiter, so that xdplimit cannot improve its mean by letting a flood in. */
static bool is_refused(const json_t *samples, struct speed_scene scene, enum contender hook)
{
    return fmin(speed_percent_in(samples, scene, hook),
                speed_percent_in(samples, scene, NFTABLES)) <= REFUSED_PERCENT_IN;
}

/* At TC a challenge goes through the stack, as synproxy's answer does, and no drop is its like. */
static bool is_challenged(const json_t *samples, struct speed_scene scene, enum contender hook)
{
    return hook == XDPLIMIT_TC && speed_percent_answered(samples, scene, hook) > CHALLENGED_PERCENT;
}

/* How many times cheaper than nftables or, if it is challenged, than an answer by synproxy. */
static double gain_of(const json_t *samples, struct speed_scene scene, enum contender hook)
{
    if (!is_challenged(samples, scene, hook))
        return speed_gain(samples, scene, hook);
    return speed_cost(samples, flood_scene(POLICY_WEB, SYN_NEW, scene.family), SYNPROXY) /
           speed_cost(samples, scene, hook);
}

/* Over the refused floods of a group, or with NULL of all: the challenged ones, or the others. */
static struct spread spread_of(const json_t *samples, const struct group *group,
                               enum contender hook, bool challenged)
{
    struct spread spread = {.lowest = NAN};

    for (size_t index = 0; index < SCENES; index++) {
        const struct speed_scene scene = nth(index);

        if (group && group != group_of(index))
            continue;

        const double gain = gain_of(samples, scene, hook);

        if (isnan(gain) || !is_refused(samples, scene, hook) ||
            is_challenged(samples, scene, hook) != challenged)
            continue;
        if (!spread.mean.count || gain < spread.lowest) {
            spread.lowest = gain;
            spread.lowest_scene = scene;
        }
        mean_add(&spread.mean, gain);
    }
    return spread;
}

static void gain_cell(const json_t *samples, struct speed_scene scene, enum contender hook)
{
    const char *unit = is_challenged(samples, scene, hook) ? "×, of `synproxy`" : "×";

    cell_number(gain_of(samples, scene, hook), 1,
                is_refused(samples, scene, hook) ? unit : "×, let in");
}

static void print_floods(const json_t *samples)
{
    static const enum contender columns[] = {BARE_DROP, NFTABLES, XDPLIMIT_XDP, XDPLIMIT_TC};
    const struct group *begun = NULL;

    for (size_t index = 0; index < SCENES; index++) {
        const struct speed_scene scene = nth(index);

        if (!speed_was_measured(samples, scene))
            continue;
        if (begun != group_of(index)) {
            begun = group_of(index);
            printf("\n### %s\n", group_title(begun));
            table_begin("Flood | Bare drop | nftables | XDP | TC | nftables ÷ XDP | nftables ÷ TC",
                        1);
        }
        cell("%s", traffic_title(scene.traffic));
        for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
            speed_cell(samples, scene, columns[i]);
        gain_cell(samples, scene, XDPLIMIT_XDP);
        gain_cell(samples, scene, XDPLIMIT_TC);
        row_end();
    }
}

/* xdplimit's own figures for this flood are in the tables before. */
static void print_answers(const json_t *samples)
{
    static const struct {
        enum contender contender;
        enum xl_family family;
    } rows[] = {
        {BARE_TX, XL_IPV4}, {NO_LIMITER, XL_IPV4}, {SYNPROXY, XL_IPV4}, {SYNPROXY, XL_IPV6}};
    bool begun = false;

    for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
        const enum contender contender = rows[i].contender;
        const struct speed_scene scene = flood_scene(POLICY_WEB, SYN_NEW, rows[i].family);

        if (isnan(speed_cost(samples, scene, contender)))
            continue;
        if (!begun) {
            puts("\n### Other ways to answer a forged SYN");
            table_begin("Answered by | Over | Cost | Answered", 2);
        }
        begun = true;
        cell("%s",
             contender == NO_LIMITER ? "The kernel's SYN cookie" : contenders[contender].title);
        cell("%s", family_title(scene.family));
        cell_number(speed_cost(samples, scene, contender), 0, "");
        cell_number(speed_percent_answered(samples, scene, contender), 0, "%");
        row_end();
    }
}

static void print_summary_row(const json_t *samples, const struct group *group)
{
    const struct spread xdp = spread_of(samples, group, XDPLIMIT_XDP, false);
    const struct spread tc = spread_of(samples, group, XDPLIMIT_TC, false);

    if (!xdp.mean.count)
        return;
    cell("%s", group ? group_title(group) : "**All**");
    cell("%s", traffic_title(xdp.lowest_scene.traffic));
    cell("%zu", xdp.mean.count);
    cell_number(mean_value(xdp.mean), 1, "×");
    cell_number(xdp.lowest, 1, "×");
    cell_number(tc.lowest, 1, "×");
    row_end();
}

static void print_summary(const json_t *samples)
{
    if (!spread_of(samples, NULL, XDPLIMIT_XDP, false).mean.count)
        return;
    puts("\nHow many times cheaper than nftables the refused floods are. Means are geometric.");
    table_begin("Policy | Worst flood at XDP | Floods refused | XDP, mean | XDP, worst | "
                "TC, worst dropped",
                2);
    for (size_t i = 0; i < GROUPS; i++)
        print_summary_row(samples, &groups[i]);
    print_summary_row(samples, NULL);
}

static void print_targets(const json_t *samples)
{
    const struct spread challenged = spread_of(samples, NULL, XDPLIMIT_TC, true);
    const struct speed_scene proxied =
        flood_scene(POLICY_WEB, SYN_NEW, challenged.lowest_scene.family);

    targets_begin();
    for (const struct group *group = groups; group < groups + GROUPS; group++) {
        const struct spread xdp = spread_of(samples, group, XDPLIMIT_XDP, false);

        if (group->least_mean <= 0)
            continue;
        target_row(text("%s: cheaper than nftables at XDP, mean", group_title(group)),
                   (struct target){AT_LEAST, group->least_mean, 2, "×"}, mean_value(xdp.mean),
                   true);
        target_row(text("%s: the same, worst", group_title(group)),
                   (struct target){AT_LEAST, group->least_worst, 2, "×"}, xdp.lowest, true);
    }
    target_row("Worst dropped flood at TC: cheaper than nftables",
               (struct target){AT_LEAST, 1, 2, "×"},
               spread_of(samples, NULL, XDPLIMIT_TC, false).lowest, true);
    target_row("Worst challenged flood at TC: cheaper than `synproxy`",
               (struct target){AT_LEAST, 1, 2, "×"}, challenged.lowest,
               speed_percent_answered(samples, proxied, SYNPROXY) >= LEAST_PERCENT_ANSWERED);
    target_row("Time to load a million entries", (struct target){AT_MOST, 10, 1, " s"},
               summarize(samples, NULL, contenders[XDPLIMIT_XDP].name, "load_seconds").median,
               true);
}

static void report(const json_t *samples)
{
    printf(
        "\n## Floods\n\nReceive-side nanoseconds a frame, and the share of the flood that got in. "
        "A flood of which both limiters pass over %d%% is \"let in\", and counts in no mean. One "
        "that TC mostly answers with challenges is compared with `synproxy`.\n",
        REFUSED_PERCENT_IN);
    print_summary(samples);
    print_targets(samples);
    print_floods(samples);
    print_answers(samples);
}

static void print_worst(const json_t *samples, enum contender hook, bool challenged)
{
    const struct spread spread = spread_of(samples, NULL, hook, challenged);
    const struct speed_scene worst = spread.lowest_scene;

    if (spread.mean.count)
        printf(
            "\nAt %s, %zu %s floods are %.1f times cheaper than %s in the mean, and %.1f times at "
            "worst (%s; %s; %s).\n",
            hook_title(hook), spread.mean.count, challenged ? "challenged" : "refused",
            mean_value(spread.mean), challenged ? "`synproxy`" : "nftables", spread.lowest,
            policies[worst.policy].label.title, traffic_title(worst.traffic),
            family_title(worst.family));
}

void floods_headline(const json_t *samples)
{
    bool begun = false;

    for (enum traffic_id flood = 0; flood < EVERYDAY_FLOODS; flood++) {
        const struct speed_scene scene = flood_scene(POLICY_WEB, flood, XL_IPV4);

        if (isnan(speed_gain(samples, scene, XDPLIMIT_XDP)))
            continue;
        if (!begun) {
            puts("\nIPv4 floods under the web example, at XDP:");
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
    print_worst(samples, XDPLIMIT_XDP, false);
    print_worst(samples, XDPLIMIT_TC, false);
    print_worst(samples, XDPLIMIT_TC, true);
}

SPEED_SECTION(floods_section, "floods", SCENES, nth, report);
