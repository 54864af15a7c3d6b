#include "sections/speed.h"

#include <math.h>
#include <stdlib.h>

#include "lab/command.h"
#include "lab/fail.h"
#include "lab/sockets.h"
#include "lists.h"
#include "markdown.h"

enum {
    SSH_PORT = 22,
    USUAL_LIMIT = 1000,
    HASHLIMIT_MAX_RATE = 1000000,
    PASSING_PACE = HASHLIMIT_MAX_RATE / 2,
    /* Whether a crowd is over its limits hangs on its rate, so that must not hang on the CPU. */
    CROWD_PACE = 250000,
    REFLECTORS = 4096,
    MANY_SOURCES = 16384,
    /* More than any burst in the policies that a flood of these draws on. */
    WARM_UP_FRAMES = 32768,
};

static const struct {
    struct label label;
    struct traffic traffic;
    unsigned limit; /* for a source, a second, where the policy leaves it open; 0 for the usual */
} traffics[TRAFFICS] = {
    [SYN_ONE] = {{"syn-one", "SYN, one source"}, {PACKET_SYN, .sources = 1}, 0},
    [SSH_BANNED] = {{"ssh-banned", "SYN to SSH, from a banned source"},
                    {PACKET_SYN, SSH_PORT, .sources = 1},
                    0},
    [SYN_NEW] = {{"syn-new", "SYN, every source new"}, {.packet = PACKET_SYN}, 0},
    [SYN_BLOCK] = {{"syn-block", "SYN, forged from a /16"},
                   {PACKET_SYN, .sources = 65536, .adjacent = true, .pace = CROWD_PACE},
                   0},
    [ACK_NEW] = {{"ack-new", "ACK, every source new"}, {.packet = PACKET_ACK}, 0},
    [SCAN_ONE] = {{"scan-one", "UDP to random ports, one source"},
                  {PACKET_UDP_ANY_PORT, .sources = 1},
                  0},
    [SCAN_NEW] = {{"scan-new", "UDP to random ports, every source new"},
                  {.packet = PACKET_UDP_ANY_PORT},
                  0},
    [NTP_REFLECTION] = {{"ntp", "NTP reflection, 4,096 sources"},
                        {PACKET_NTP_ANSWER, .sources = REFLECTORS, .pace = CROWD_PACE},
                        0},
    [ICMP_ERRORS] = {{"icmp", "ICMP errors, 4,096 sources"},
                     {PACKET_ICMP_ERROR, .sources = REFLECTORS, .pace = CROWD_PACE},
                     0},
    [UDP_ONE] = {{"udp-one", "UDP, one source"}, {.sources = 1}, 0},
    [UDP_TWO_CPUS] = {{"udp-one-cpus", "UDP, one source on two CPUs"},
                      {.sources = 1, .two_cpus = true},
                      0},
    [UDP_MANY] = {{"udp-many", "UDP, 16k sources over the limit"}, {.sources = MANY_SOURCES}, 1},
    [UDP_NEW] = {{"udp-new", "UDP, every source new"}, {.packet = PACKET_UDP}, 0},
    [UDP_NEW_TWO_CPUS] = {{"udp-new-cpus", "UDP, every source new, on two CPUs"},
                          {.two_cpus = true},
                          0},
    [SYN_LISTED] = {{"syn-listed", "SYN, 100,000 sources on the list"},
                    {PACKET_SYN, .pool = POOL_LISTED, .sources = DENIED_SOURCES},
                    0},
    [PASS_ONE] = {{"pass-one", "One source"},
                  {.sources = 1, .one_flow = true, .pace = PASSING_PACE},
                  HASHLIMIT_MAX_RATE},
    [PASS_MANY] = {{"pass-many", "16k sources"},
                   {.sources = MANY_SOURCES, .one_flow = true, .pace = PASSING_PACE},
                   0},
    [PASS_ONE_PORTS] = {{"pass-one-ports", "One source, random ports"},
                        {.sources = 1, .pace = PASSING_PACE},
                        HASHLIMIT_MAX_RATE},
    [PASS_MANY_PORTS] = {{"pass-many-ports", "16k sources, random ports"},
                         {.sources = MANY_SOURCES, .pace = PASSING_PACE},
                         0},
};

const char *traffic_title(enum traffic_id traffic)
{
    return traffics[traffic].label.title;
}

const char *family_title(enum xl_family family)
{
    return family == XL_IPV4 ? "IPv4" : "IPv6";
}

static const char *name_of(struct speed_scene scene)
{
    return text("%s/%s/%d", policies[scene.policy].label.name, traffics[scene.traffic].label.name,
                scene.family == XL_IPV4 ? 4 : 6);
}

struct scene speed_describe(struct speed_scene scene)
{
    const unsigned limit = traffics[scene.traffic].limit;
    struct setup setup = {scene.policy, scene.family, limit ? limit : USUAL_LIMIT,
                          .period = PER_SECOND};

    setup.earns_ban = scene.traffic == SSH_BANNED && policies[scene.policy].is_example;
    if (scene.traffic == SSH_BANNED && !setup.earns_ban) {
        struct sources sources = sources_start(POOL_FLOOD, 1, 0);

        setup.banned = source_address(scene.family, sources_next(&sources));
    }
    return (struct scene){name_of(scene), scene.contenders, setup};
}

void speed_prepare(struct speed_scene scene)
{
    relay_open();
    relay_take_answers();
    sink_install(scene.family);
    /* The services are there for a limiter to look up, though the sink lets nothing reach them. */
    tcp_listen(ON_SERVER("::", SSH_PORT));
    tcp_listen(ON_SERVER("::", policies[scene.policy].tcp_port));
    udp_open(ON_SERVER("::", policies[scene.policy].udp_port));
}

static struct traffic traffic_of(struct speed_scene scene)
{
    const struct policy *policy = &policies[scene.policy];
    struct traffic traffic = traffics[scene.traffic].traffic;
    const bool is_tcp = traffic.packet == PACKET_SYN || traffic.packet == PACKET_ACK;

    traffic.family = scene.family;
    if (!traffic.port)
        traffic.port = is_tcp ? policy->tcp_port : policy->udp_port;
    return traffic;
}

/* Enough to spend every budget or, with new sources, any first burst and the peers' tables. */
static uint64_t warm_up_frames(const struct trial *trial, const struct traffic *traffic)
{
    const uint64_t capacity = policy_capacity(&trial->scene->setup);

    if (trial->contender < NFTABLES)
        return WARM_UP_FRAMES / 4;
    if (traffic->sources)
        return WARM_UP_FRAMES + traffic->sources;
    if (trial->is_warm)
        return WARM_UP_FRAMES;
    /* xdplimit's first burst is half its table, plus what it earns meanwhile. */
    return WARM_UP_FRAMES + (is_xdplimit(trial->contender) ? capacity * 3 / 5 : capacity);
}

static void run_beside(const char *script)
{
    MUST(setenv("NAPI_THREADS", text("%d,%d", napi_pid(0), napi_pid(1)), 1) == 0);
    /* Not run(), whose PID namespace would hide those threads from a profiler. */
    /* NOLINTNEXTLINE(cert-env33-c): the command is the user's own */
    REQUIRE(system(text("exec >&2; %s", script)) == 0, "'%s' failed", script);
}

uint64_t speed_time_round(const struct trial *trial, struct flood *flood)
{
    const uint64_t frames_before = relay_count().delivered, ns_before = napi_run_time();

    flood_begin(flood, (struct phase){MARK_FLOOD, .seconds = trial->options->seconds});
    if (trial->options->beside)
        run_beside(trial->options->beside);
    flood_finish(flood);

    const uint64_t ns = napi_run_time() - ns_before;
    const uint64_t frames = relay_count().delivered - frames_before;

    REQUIRE(frames, "no frame reached the server");
    sample_set(trial_add_round(trial), "ns", (double)ns / (double)frames);
    return frames;
}

void speed_warm_up(struct speed_scene scene, const struct trial *trial, struct flood *flood)
{
    const struct traffic traffic = traffic_of(scene);

    if (trial->is_warm)
        napi_find();
    else
        flood_prepare(flood, &traffic);
    flood_begin(flood, (struct phase){MARK_WARM_UP, .frames = warm_up_frames(trial, &traffic)});
    flood_finish(flood);
}

void speed_measure(struct speed_scene scene, const struct trial *trial)
{
    /* It carries on when the limiter does, so that new sources stay new. */
    static struct flood flood;
    const uint64_t passed_before = sink_count();
    uint64_t frames = 0;

    speed_warm_up(scene, trial, &flood);
    for (unsigned round = 0; round < trial->options->rounds; round++)
        frames += speed_time_round(trial, &flood);
    sample_set(trial->sample, "frames", (double)frames);
    sample_set(trial->sample, "percent_in",
               100 * (double)(sink_count() - passed_before) / (double)frames);
}

double speed_cost(const json_t *samples, struct speed_scene scene, enum contender contender)
{
    return summarize(samples, name_of(scene), contenders[contender].name, "ns").median;
}

double speed_percent_in(const json_t *samples, struct speed_scene scene, enum contender contender)
{
    return summarize(samples, name_of(scene), contenders[contender].name, "percent_in").median;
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

void speed_cells(const json_t *samples, struct speed_scene scene)
{
    for (enum contender contender = 0; contender < CONTENDERS; contender++)
        if (scene.contenders & WITH(contender))
            speed_cell(samples, scene, contender);
}
