#include "sections/speed.h"

#include <math.h>
#include <stdlib.h>

#include "lab/clock.h"
#include "lab/command.h"
#include "lab/fail.h"
#include "lab/sockets.h"
#include "markdown.h"
#include "rig/connections.h"
#include "turns.h"

#define FIRST_WARM_UP_SECONDS 0.8
/* A source that has been admitted for 10 s is one of xdplimit's regulars. */
#define OLDEST_SOURCE_SECONDS 9.0

enum {
    USUAL_LIMIT = 1000,
    /* More than any burst that a flood draws on, but for those below. */
    WARM_UP_FRAMES = 32768,
    /* The examples' ceilings on UDP hold up to 100k, and earn as much a second meanwhile. */
    CEILING_FRAMES = 200000,
    /* `guard newcomers` earns up to 20k a second for as long as it rests, and during the warm-up.
     */
    FRAMES_A_RESTED_SECOND = 25000,
};

const char *traffic_title(enum traffic_id traffic)
{
    return traffics[traffic].label.title;
}

const char *family_title(enum xl_family family)
{
    return family == XL_IPV4 ? "IPv4" : "IPv6";
}

const char *hook_title(enum contender hook)
{
    return hook == XDPLIMIT_TC ? "TC" : "XDP";
}

static const char *name_of(struct speed_scene scene)
{
    return text("%s/%s/%d", policies[scene.policy].label.name, traffics[scene.traffic].label.name,
                scene.family == XL_IPV4 ? 4 : 6);
}

struct scene speed_describe(struct speed_scene scene)
{
    const unsigned limit = traffics[scene.traffic].limit;
    const struct setup setup = {scene.policy, scene.family, limit ? limit : USUAL_LIMIT, PER_SECOND,
                                .earns_ban = scene.traffic == SSH_BANNED};

    return (struct scene){name_of(scene), scene.contenders, setup, .takes_peers = true};
}

void speed_prepare(struct speed_scene scene)
{
    relay_open();
    relay_take_answers();
    /* The services are there for a limiter to look up, though the sink lets nothing reach them. */
    tcp_listen(ON_SERVER("::", SSH_PORT));
    tcp_listen(ON_SERVER("::", policies[scene.policy].tcp_port));
    udp_open(ON_SERVER("::", policies[scene.policy].udp_port));
}

static struct traffic traffic_of(struct speed_scene scene)
{
    const struct policy *policy = &policies[scene.policy];
    struct traffic traffic = traffics[scene.traffic].traffic;
    const bool is_udp = traffic.packet == PACKET_UDP || traffic.packet == PACKET_NTP_ANSWER;
    const char *ssh_host = policy->ssh_hosts[scene.family == XL_IPV6];

    traffic.family = scene.family;
    if (traffic.port == SSH_PORT && ssh_host)
        traffic.to = ip(ssh_host);
    if (!traffic.port)
        traffic.port = is_udp ? policy->udp_port : policy->tcp_port;
    return traffic;
}

/* These answer SYNs from behind the sink's hook. */
static bool has_sink(enum contender contender)
{
    return contender != NO_LIMITER && contender != SYNPROXY;
}

void speed_begin(struct stopwatch *watch, struct speed_scene scene, const struct trial *trial)
{
    const struct traffic traffic = traffic_of(scene);

    *watch = (struct stopwatch){.scene = scene, .trial = trial};
    if (has_sink(trial->contender))
        sink_install(scene.family);
    if (traffic.packet == PACKET_SEGMENT && is_xdplimit(trial->contender))
        connections_open(&traffic);
    flood_prepare(&watch->flood, &traffic);
}

static bool meets_ceiling(struct speed_scene scene)
{
    const enum packet packet = traffics[scene.traffic].traffic.packet;

    if (scene.policy == POLICY_ROUTER)
        return packet == PACKET_UDP || packet == PACKET_UDP_ANY_PORT || packet == PACKET_MIXED;
    return policies[scene.policy].is_example && packet == PACKET_UDP;
}

/* Spends what the budgets have earned since the last round, and brings tables back into cache. */
static struct phase later_warm_up(const struct stopwatch *watch)
{
    const enum contender contender = watch->trial->contender;
    const bool is_flood = watch->scene.traffic < FIRST_PASSING;
    double frames = fmax(watch->flood.traffic.sources, WARM_UP_FRAMES / 4.0);

    if (is_flood)
        frames = fmax(frames, meets_ceiling(watch->scene) ? CEILING_FRAMES : WARM_UP_FRAMES);
    if (is_flood && (is_xdplimit(contender) || contender == PEER_OBJECT))
        frames = fmax(frames, (clock_seconds() - watch->round_ended) * FRAMES_A_RESTED_SECOND);
    return (struct phase){MARK_WARM_UP, .frames = (uint64_t)frames};
}

/* Spends every burst and, with new sources, fills the tables. */
static struct phase first_warm_up(const struct stopwatch *watch)
{
    const uint32_t sources = watch->flood.traffic.sources;
    uint64_t frames = sources ? 2ULL * sources : policy_capacity(&watch->trial->scene->setup);

    /* There one of its five vectors has to spend the burst of `guard newcomers` alone. */
    if (watch->scene.traffic == MIXED && watch->scene.policy == POLICY_ROUTER)
        frames *= 4;
    return (struct phase){MARK_WARM_UP, frames + WARM_UP_FRAMES, FIRST_WARM_UP_SECONDS};
}

/* A flood's sources are strangers. Its rests must not make them regulars. */
static bool sources_are_too_old(const struct stopwatch *watch)
{
    const struct traffic *traffic = &watch->flood.traffic;

    return watch->scene.traffic < FIRST_PASSING && traffic->sources &&
           traffic->pool == POOL_FLOOD &&
           clock_seconds() + watch->trial->options->seconds >
               watch->sources_began + OLDEST_SOURCE_SECONDS;
}

static void warm_up(struct stopwatch *watch)
{
    struct phase phase;

    if (watch->trial->contender < NFTABLES) {
        phase = (struct phase){MARK_WARM_UP, .frames = WARM_UP_FRAMES / 4};
    } else if (watch->sources_began > 0 && !sources_are_too_old(watch)) {
        phase = later_warm_up(watch);
    } else {
        if (watch->sources_began > 0)
            flood_renew_sources(&watch->flood);
        watch->sources_began = clock_seconds();
        phase = first_warm_up(watch);
    }
    flood_begin(&watch->flood, phase);
    flood_finish(&watch->flood);
}

static void run_beside(const char *script)
{
    MUST(setenv("NAPI_THREADS", text("%d,%d", napi_pid(0), napi_pid(1)), 1) == 0);
    /* Not run(), whose PID namespace would hide those threads from a profiler. */
    /* NOLINTNEXTLINE(cert-env33-c): the command is the user's own */
    REQUIRE(system(text("exec >&2; %s", script)) == 0, "'%s' failed", script);
}

double speed_time_round(struct stopwatch *watch)
{
    const struct options *options = watch->trial->options;

    warm_up(watch);

    const struct wire_count before = relay_count();
    const uint64_t ns_before = napi_run_time();

    flood_begin(&watch->flood, (struct phase){MARK_FLOOD, .seconds = options->seconds});
    if (options->beside)
        run_beside(options->beside);
    flood_finish(&watch->flood);

    const uint64_t ns = napi_run_time() - ns_before;
    const struct wire_count after = relay_count();
    const uint64_t frames = after.delivered - before.delivered;

    REQUIRE(frames, "no frame reached the server");
    watch->round_ended = clock_seconds();
    watch->frames += frames;
    watch->answered += after.answered - before.answered;
    return (double)ns / (double)frames;
}

void speed_end(const struct stopwatch *watch)
{
    json_t *sample = watch->trial->sample;
    const double frames = (double)watch->frames;

    sample_set(sample, "frames", frames);
    sample_set(sample, "percent_answered", 100 * (double)watch->answered / frames);
    if (has_sink(watch->trial->contender))
        sample_set(sample, "percent_in", 100 * (double)sink_count() / frames);
}

void speed_measure(struct speed_scene scene, const struct trial *trial)
{
    struct stopwatch watch;

    speed_begin(&watch, scene, trial);
    for (unsigned round = 0; round < trial->options->rounds; round++) {
        if (round)
            turns_yield();
        sample_set(trial_add_round(trial), "ns", speed_time_round(&watch));
    }
    speed_end(&watch);
}

double speed_cost(const json_t *samples, struct speed_scene scene, enum contender contender)
{
    return summarize(samples, name_of(scene), contenders[contender].name, "ns").median;
}

double speed_percent_in(const json_t *samples, struct speed_scene scene, enum contender contender)
{
    return summarize(samples, name_of(scene), contenders[contender].name, "percent_in").median;
}

double speed_percent_answered(const json_t *samples, struct speed_scene scene,
                              enum contender contender)
{
    return summarize(samples, name_of(scene), contenders[contender].name, "percent_answered")
        .median;
}

double speed_gain(const json_t *samples, struct speed_scene scene, enum contender contender)
{
    return speed_cost(samples, scene, NFTABLES) / speed_cost(samples, scene, contender);
}

bool speed_was_measured(const json_t *samples, struct speed_scene scene)
{
    return summarize(samples, name_of(scene), NULL, "ns").count > 0;
}

void speed_cell(const json_t *samples, struct speed_scene scene, enum contender contender)
{
    const double cost = speed_cost(samples, scene, contender);

    if (isnan(cost) || contender < NFTABLES)
        cell_number(cost, 0, "");
    else
        cell("%.0f (%.0f%%)", cost, speed_percent_in(samples, scene, contender));
}
