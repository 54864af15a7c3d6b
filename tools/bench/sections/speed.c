#include "sections/speed.h"

#include "lab/clock.h"
#include "lab/sink.h"

enum {
    MANY_SOURCES = 16384,
    HASHLIMIT_MAX_RATE = 1000000,
    UNDER_LIMIT_PACE = HASHLIMIT_MAX_RATE / 2,
    WARM_UP_FRAMES = 8192,

    RULES = 1U << XDPLIMIT_MANY_RULES,
    WIDER = 1U << XDPLIMIT_WIDER_RULE,
    DENY = 1U << XDPLIMIT_DENY_UNLISTED | 1U << XDPLIMIT_DENY_LISTED,
    LARGE = 1U << XDPLIMIT_LARGE_TABLE,
    EPHEMERAL = 1U << XDPLIMIT_EPHEMERAL,
};

const struct speed_scene speed_scenes[SPEED_SCENES] = {
    [SCENE_ONE] = {.label = {"one", "One source"},
                   .traffic = {.sources = 1},
                   .packets_a_second = 1000,
                   .job = JOB_HOLD_TO_LIMIT,
                   .variants = RULES | DENY | EPHEMERAL,
                   .nftables_factor = 4},
    [SCENE_TWO_CPUS] = {.label = {"two-cpus", "One source on two CPUs"},
                        .traffic = {.sources = 1, .two_cpus = true},
                        .packets_a_second = 1000,
                        .job = JOB_HOLD_TO_LIMIT,
                        .nftables_factor = 4},
    [SCENE_IPV6] = {.label = {"ipv6", "One IPv6 source"},
                    .traffic = {.sources = 1, .ipv6 = true},
                    .packets_a_second = 1000,
                    .job = JOB_HOLD_TO_LIMIT},
    [SCENE_MANY] = {.label = {"many", "16k sources, all over the limit"},
                    .traffic = {.sources = MANY_SOURCES},
                    .packets_a_second = 1,
                    .job = JOB_HOLD_TO_LIMIT,
                    .variants = RULES | WIDER | LARGE,
                    .nftables_factor = 3},
    [SCENE_NEW] = {.label = {"new", "Every source new"},
                   .packets_a_second = 1000,
                   .job = JOB_SHED_FORGED,
                   .variants = RULES | WIDER | DENY | LARGE | EPHEMERAL,
                   .nftables_factor = 4},
    [SCENE_NEW_TWO_CPUS] = {.label = {"new-two-cpus", "Every source new, on two CPUs"},
                            .traffic = {.two_cpus = true},
                            .packets_a_second = 1000,
                            .job = JOB_SHED_FORGED},
    [SCENE_UNDER_ONE] = {.label = {"under-one", "One source under the limit"},
                         .traffic = {.sources = 1, .pace = UNDER_LIMIT_PACE},
                         .packets_a_second = HASHLIMIT_MAX_RATE,
                         .job = JOB_PASS_ALL,
                         .variants = RULES | WIDER,
                         .nftables_factor = 1.3},
    [SCENE_UNDER_MANY] = {.label = {"under-many", "16k sources under the limit"},
                          .traffic = {.sources = MANY_SOURCES, .pace = UNDER_LIMIT_PACE},
                          .packets_a_second = 1000,
                          .job = JOB_PASS_ALL,
                          .variants = WIDER,
                          .nftables_factor = 1.3},
};

struct outcome {
    uint64_t ns;
    uint64_t delivered;
    struct sink_count passed;
    double seconds; /* With the warm-up. */
};

static struct traffic traffic_of(const struct trial *trial)
{
    struct traffic traffic = speed_scenes[trial->scene].traffic;

    traffic.pool = POOL_FLOOD;
    traffic.ephemeral = trial->contender == XDPLIMIT_EPHEMERAL;
    if (trial->contender == XDPLIMIT_DENY_LISTED) {
        traffic.pool = POOL_LISTED;
        traffic.sources = traffic.sources ? traffic.sources : DENY_LIST_ENTRIES;
    }
    return traffic;
}

/* Enough to spend every budget or, with new sources, any first burst and the peers' tables. */
static uint64_t warm_up_frames(const struct trial *trial)
{
    const struct speed_scene *scene = &speed_scenes[trial->scene];

    if (scene->job != JOB_SHED_FORGED)
        return WARM_UP_FRAMES + 2ULL * scene->traffic.sources;
    /* xdplimit's first burst is half its table, plus what it earns meanwhile. */
    if (trial->contender == XDPLIMIT_LARGE_TABLE)
        return 3ULL * TABLE_SOURCES * LARGE_TABLE_FACTOR / 5;
    if (trial->contender < NFTABLES || trial->contender == XDPLIMIT_DENY_LISTED)
        return WARM_UP_FRAMES;
    return (uint64_t)WARM_UP_FRAMES + TABLE_SOURCES;
}

static bool job_done(const struct trial *trial, const struct outcome *outcome)
{
    const struct speed_scene *scene = &speed_scenes[trial->scene];
    const double passed = (double)(outcome->passed.flood + outcome->passed.warm_up);
    const double budget = (double)scene->traffic.sources * scene->packets_a_second;
    enum job job = scene->job;

    if (trial->contender == BARE_XDP_DROP || trial->contender == BARE_XDP_LOOKUP ||
        trial->contender == XDPLIMIT_DENY_LISTED)
        job = JOB_DROP_ALL;
    if (trial->contender == BARE_XDP_PASS)
        job = JOB_PASS_ALL;
    switch (job) {
    case JOB_HOLD_TO_LIMIT:
        /* A token bucket starts full; the margins allow for clock ticks. */
        return passed >= 0.98 * budget && passed <= budget * (outcome->seconds + 1.02);
    case JOB_SHED_FORGED:
        return passed > 0 && outcome->passed.flood * 100 <= outcome->delivered * FORGED_PERCENT;
    case JOB_PASS_ALL:
        return outcome->passed.flood == outcome->delivered;
    default:
        return passed == 0;
    }
}

static enum result run_beside(const char *script, const struct napi *napi)
{
    AUTO_FREE char *pids = format_text("%d,%d", napi->threads[0].pid, napi->threads[1].pid);

    if (setenv("NAPI_THREADS", pids, 1))
        return FAIL("cannot set NAPI_THREADS: %m");
    return command_shell(script);
}

static enum result run_flood(const struct trial *trial, struct outcome *outcome)
{
    const struct traffic traffic = traffic_of(trial);
    AUTO_NAPI struct napi napi = {0};
    AUTO_FLOOD struct flood flood = {0};
    struct wire_count wire_before;
    struct wire_count wire_after;
    uint64_t ns_before = 0;

    TRY(napi_open(&napi, trial->lab));
    flood_prepare(&flood, &traffic, trial->lab, &napi);
    const double start = clock_seconds();
    TRY(flood_start(&flood, (struct phase){MARK_WARM_UP, .frames = warm_up_frames(trial)}));
    flood_finish(&flood);

    TRY(lab_count_wire(trial->lab, &wire_before));
    TRY(napi_run_time(&napi, &ns_before));
    TRY(flood_start(&flood, (struct phase){MARK_FLOOD, .seconds = trial->options->seconds}));
    if (trial->options->beside)
        TRY(run_beside(trial->options->beside, &napi));
    flood_finish(&flood);
    outcome->seconds = clock_seconds() - start;
    TRY(napi_run_time(&napi, &outcome->ns));
    TRY(lab_count_wire(trial->lab, &wire_after));

    outcome->ns -= ns_before;
    outcome->delivered = wire_after.delivered - wire_before.delivered;
    if (!outcome->delivered)
        return FAIL("no frame reached the server");
    return sink_read(&outcome->passed);
}

static enum result measure(const struct trial *trial)
{
    const struct speed_scene *scene = &speed_scenes[trial->scene];
    const struct limit limit = {scene->packets_a_second, PER_SECOND};
    struct outcome outcome = {0};

    TRY(sink_install());
    TRY(contender_install(trial->contender, trial->lab, limit, scene->traffic.ipv6, trial->sample));
    TRY(run_flood(trial, &outcome));

    const double frames = (double)outcome.delivered;
    sample_set(trial->sample, "frames", frames);
    sample_set(trial->sample, "ns", (double)outcome.ns / frames);
    sample_set(trial->sample, "passed_percent", 100 * (double)outcome.passed.flood / frames);
    sample_set(trial->sample, "passed_in_warm_up", (double)outcome.passed.warm_up);
    sample_set(trial->sample, "did_job", job_done(trial, &outcome));
    return contender_remove(trial->contender, scene->traffic.ipv6);
}

static const struct label *scene_label(size_t index)
{
    return &speed_scenes[index].label;
}

static bool takes_part(size_t scene, size_t contender)
{
    if (contender == BARE_XDP_LOOKUP)
        return speed_scenes[scene].job == JOB_SHED_FORGED;
    return contender <= XDPLIMIT_PLAIN || speed_scenes[scene].variants & 1U << contender;
}

const struct section speed_section = {
    .name = "speed",
    .scene_count = SPEED_SCENES,
    .scene = scene_label,
    .contender_count = CONTENDERS,
    .contenders = contenders,
    .timed = true,
    .takes_part = takes_part,
    .measure = measure,
    .report = speed_report,
};
