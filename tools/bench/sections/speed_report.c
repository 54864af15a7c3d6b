#include "markdown.h"
#include "sections/speed.h"

#define MIB (1024.0 * 1024.0)

static double ratio(const json_t *samples, size_t scene, size_t contender, size_t base)
{
    return speed_cost(samples, scene, contender).median / speed_cost(samples, scene, base).median;
}

static void cost_cell(const json_t *samples, size_t scene, size_t contender)
{
    cell_summary(speed_cost(samples, scene, contender), 0,
                 speed_did_job(samples, scene, contender));
}

static void print_costs(const json_t *samples)
{
    table_begin("Scene | Bare `XDP_DROP` | Bare `XDP_PASS` | One lookup | nftables | hashlimit | "
                "xdplimit | nftables ÷ xdplimit | hashlimit ÷ xdplimit",
                1);
    for (size_t scene = 0; scene < SPEED_SCENES; scene++) {
        if (!summarize(samples, speed_scenes[scene].label.name, NULL, "ns").count)
            continue;
        cell("%s", speed_scenes[scene].label.title);
        for (size_t contender = 0; contender <= XDPLIMIT_PLAIN; contender++)
            cost_cell(samples, scene, contender);
        cell_number(ratio(samples, scene, NFTABLES, XDPLIMIT_PLAIN), 2, "×");
        cell_number(ratio(samples, scene, HASHLIMIT, XDPLIMIT_PLAIN), 2, "×");
        row_end();
    }
}

static void print_failed_jobs(const json_t *samples)
{
    for (size_t scene = 0; scene < SPEED_SCENES; scene++)
        for (size_t contender = 0; contender < CONTENDERS; contender++) {
            const struct summary passed = summarize(samples, speed_scenes[scene].label.name,
                                                    contenders[contender].name, "passed_percent");

            if (passed.count && !speed_did_job(samples, scene, contender))
                printf("\n† %s: %s did not do its job in every round; %.2f%% to %.2f%% got in.\n",
                       speed_scenes[scene].label.title, contenders[contender].title, passed.low,
                       passed.high);
        }
}

static double memory_mib(const json_t *samples, const char *scene, size_t contender)
{
    return summarize(samples, scene, contenders[contender].name, "memory_bytes").high / MIB;
}

static void print_variants(const json_t *samples)
{
    bool begun = false;

    for (size_t variant = XDPLIMIT_PLAIN + 1; variant < CONTENDERS; variant++)
        for (size_t scene = 0; scene < SPEED_SCENES; scene++) {
            if (!speed_cost(samples, scene, variant).count)
                continue;
            if (!begun)
                table_begin("xdplimit with | Scene | ns a frame | ÷ plain xdplimit | Memory", 2);
            begun = true;
            cell("%s", contenders[variant].title);
            cell("%s", speed_scenes[scene].label.title);
            cost_cell(samples, scene, variant);
            cell_number(ratio(samples, scene, variant, XDPLIMIT_PLAIN), 2, "×");
            cell_number(memory_mib(samples, speed_scenes[scene].label.name, variant), 0, " MiB");
            row_end();
        }
}

static void scene_target(const json_t *samples, size_t scene, size_t contender, const char *what,
                         struct target target, double measured)
{
    AUTO_FREE char *title = format_text("%s: %s", speed_scenes[scene].label.title, what);

    target_row(title, target, measured, speed_did_job(samples, scene, contender));
}

static void print_targets(const json_t *samples)
{
    const char *deny = contenders[XDPLIMIT_DENY_UNLISTED].name;

    targets_begin();
    for (size_t scene = 0; scene < SPEED_SCENES; scene++)
        if (speed_scenes[scene].nftables_factor > 0)
            scene_target(samples, scene, XDPLIMIT_PLAIN, "cheaper than nftables",
                         (struct target){AT_LEAST, speed_scenes[scene].nftables_factor, 2, "×"},
                         ratio(samples, scene, NFTABLES, XDPLIMIT_PLAIN));
    for (size_t scene = 0; scene < SPEED_SCENES; scene++)
        scene_target(samples, scene, XDPLIMIT_MANY_RULES, "cost with 63 further rules",
                     (struct target){AT_MOST, 1.2, 2, "×"},
                     ratio(samples, scene, XDPLIMIT_MANY_RULES, XDPLIMIT_PLAIN));
    for (size_t scene = 0; scene < SPEED_SCENES; scene++)
        scene_target(samples, scene, XDPLIMIT_DENY_UNLISTED, "cost with the deny list, unlisted",
                     (struct target){AT_MOST, 2, 2, "×"},
                     ratio(samples, scene, XDPLIMIT_DENY_UNLISTED, XDPLIMIT_PLAIN));
    target_row("Time to load a million prefixes", (struct target){AT_MOST, 10, 1, " s"},
               summarize(samples, NULL, deny, "load_seconds").median, true);
    target_row("Default memory (the bound is for 2 CPUs)", (struct target){AT_MOST, 128, 0, " MiB"},
               memory_mib(samples, NULL, XDPLIMIT_PLAIN), true);
}

static void print_stretch_goals(const json_t *samples)
{
    for (size_t scene = 0; scene < SPEED_SCENES; scene++) {
        const double cost = speed_cost(samples, scene, XDPLIMIT_PLAIN).median;
        const double bare = speed_cost(samples, scene, speed_floor(scene)).median;
        const double factor = speed_scenes[scene].traffic.sources == 1 ? 1.5 : 2;

        if (speed_scenes[scene].nftables_factor <= 0)
            continue;
        if (speed_floor(scene) == BARE_XDP_PASS)
            scene_target(samples, scene, XDPLIMIT_PLAIN, "over a bare `XDP_PASS` (stretch)",
                         (struct target){AT_MOST, 50, 0, " ns"}, cost - bare);
        else
            scene_target(samples, scene, XDPLIMIT_PLAIN, "÷ a bare `XDP_DROP` (stretch)",
                         (struct target){AT_MOST, factor, 2, "×"}, cost / bare);
    }
}

void speed_report(const json_t *samples)
{
    puts("\n## CPU time a frame\n\nReceive-side nanoseconds; lower is better.");
    print_costs(samples);
    print_variants(samples);
    print_failed_jobs(samples);
    print_targets(samples);
    print_stretch_goals(samples);
}
