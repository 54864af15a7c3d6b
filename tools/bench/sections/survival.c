/* What real clients of real servers get during each everyday flood, and in a crowd of their own. */
#include <math.h>
#include <signal.h>

#include "lab/clock.h"
#include "lab/fail.h"
#include "lab/hoarders.h"
#include "markdown.h"
#include "rig/flood.h"
#include "rig/visitors.h"
#include "section.h"
#include "util/memory.h"

#define CROWD_SCENE "survival/crowd"
#define VICTIM      "198.51.100.77"

#define CALM_SECONDS     0.1
#define SENIOR_SECONDS   10.5 /* makes a source one of xdplimit's regulars */
#define ONSET_SECONDS    0.7
#define FLOOD_SECONDS    1.5
#define PATIENCE_SECONDS 1.3 /* allows one retransmitted SYN */
#define TAIL_SECONDS     0.05
#define HISTORY_SECONDS  3.0 /* gives `defend` calm traffic to judge by */
#define DEFENCE_SECONDS  3.0 /* and time to answer */
#define PULSE_SECONDS    2.0
#define PAUSE_SECONDS    5.0

enum {
    BLOCK_SOURCES = 65536,
    REFLECTORS = 4096,
    /* Spends every burst of the examples, and fills a table of nftables. */
    ONSET_FRAMES = 300000,
    NEWCOMERS = 300,
    DEFENDED_RATE = 20000,
    HOARDED = 5000, /* connections, of which nginx takes 4,096 */
    CROWD = 50000,
    CROWD_PACE = 25000,
    CROWD_PATIENCE_SECONDS = 5,
    USUAL = WITH(NO_LIMITER) | WITH(NFTABLES) | WITH(XDPLIMIT_XDP),
    FOR_TCP = USUAL | WITH(SYNPROXY),
};

enum variant {
    UNDER_EXAMPLE,
    UNDER_NO_POLICY, /* but for `defend` */
    IN_PULSES,       /* under the example and `defend` */
    VARIANTS,
};

static const struct label variants[VARIANTS] = {
    {"", ""}, {"-no-policy", ", `defend` alone"}, {"-pulses", ", in pulses"}};

static const struct attack {
    struct label label;
    enum service_id service;
    unsigned contenders;
    struct traffic traffic;
    unsigned ceiling; /* The example's, a second, for a flood that looks like real traffic. */
    bool at_guests;   /* of a router, of which the server is one */
    bool new_over_udp;
    bool has_pulses;
    unsigned hoarders; /* Real sources that hold connections, instead of `traffic`. */
} attacks[] = {
    {{"survival/syn-new", "SYN, every source new"},
     SERVICE_WEB,
     FOR_TCP,
     {.packet = PACKET_SYN},
     .has_pulses = true},
    {{"survival/syn-block", "SYN, from a /16"},
     SERVICE_WEB,
     FOR_TCP,
     {PACKET_SYN, .sources = BLOCK_SOURCES, .adjacent = true},
     .ceiling = 0},
    {{"survival/ack", "ACK, from a /16"},
     SERVICE_WEB,
     FOR_TCP,
     {PACKET_ACK, .sources = BLOCK_SOURCES, .adjacent = true},
     .ceiling = 0},
    {{"survival/syn-ack", "SYN-ACK, from 4,096 servers"},
     SERVICE_WEB,
     FOR_TCP,
     {PACKET_SYN_ACK, .sources = REFLECTORS},
     .ceiling = 0},
    {{"survival/reflection", "NTP reflection, from 4,096 servers"},
     SERVICE_WEB,
     USUAL,
     {PACKET_NTP_ANSWER, .sources = REFLECTORS},
     .ceiling = 0},
    {{"survival/ping", "Pings, from a /16"},
     SERVICE_WEB,
     USUAL,
     {PACKET_PING, .sources = BLOCK_SOURCES, .adjacent = true},
     .ceiling = 0},
    {{"survival/dns", "DNS queries, from a /16"},
     SERVICE_DNS,
     USUAL,
     {PACKET_UDP, .sources = BLOCK_SOURCES, .adjacent = true},
     .ceiling = 100000},
    {{"survival/game", "Game packets, from a /16"},
     SERVICE_GAME,
     USUAL,
     {PACKET_UDP, .sources = BLOCK_SOURCES, .adjacent = true},
     .ceiling = 50000},
    {{"survival/dns-forged", "DNS queries, every source new"},
     SERVICE_DNS,
     USUAL,
     {.packet = PACKET_UDP},
     100000,
     .new_over_udp = true,
     .has_pulses = true},
    {{"survival/guest", "UDP at another guest"},
     SERVICE_GAME,
     USUAL,
     {PACKET_UDP_ANY_PORT, .sources = REFLECTORS},
     100000,
     .at_guests = true,
     .new_over_udp = true,
     .has_pulses = true},
    {{"survival/carpet", "NTP reflection over a /24 of guests"},
     SERVICE_GAME,
     USUAL,
     {PACKET_NTP_ANSWER, .sources = REFLECTORS, .is_carpet = true},
     .at_guests = true,
     .new_over_udp = true},
    {{"survival/open-25", "25 sources"}, SERVICE_WEB, USUAL, .hoarders = 25},
    {{"survival/open-500", "500 sources"}, SERVICE_WEB, USUAL, .hoarders = 500},
};

enum {
    CROWD_INDEX = ARRAY_SIZE(attacks) * VARIANTS,
    SCENES,
};

static const char *scene_name(const struct attack *attack, enum variant variant)
{
    return text("%s%s", attack->label.name, variants[variant].name);
}

static struct scene describe(size_t index)
{
    if (index == CROWD_INDEX)
        return (struct scene){CROWD_SCENE, WITH(NO_LIMITER) | WITH(XDPLIMIT_XDP),
                              .setup = {.policy = POLICY_WEB, .family = XL_IPV4}};

    const struct attack *attack = &attacks[index / VARIANTS];
    const unsigned entrants[VARIANTS] = {attack->contenders, WITH(XDPLIMIT_XDP),
                                         attack->has_pulses ? WITH(XDPLIMIT_XDP) : 0};

    return (struct scene){
        scene_name(attack, index % VARIANTS), entrants[index % VARIANTS],
        .setup = {.policy = attack->at_guests ? POLICY_ROUTER : services[attack->service].policy,
                  .family = XL_IPV4}};
}

static void add_counter(const char *table, const char *hook, const char *match)
{
    run("nft 'add table inet %1$s; add chain inet %1$s count { type filter hook %2$s priority 100; "
        "}\n"
        "add rule inet %1$s count %3$s counter'",
        table, hook, match);
}

/* The server counts behind every contender, just before its sockets. */
static void prepare(size_t index)
{
    relay_open();
    relay_take_answers();
    visitors_prepare();
    if (index == CROWD_INDEX)
        return;

    const struct attack *attack = &attacks[index / VARIANTS];
    /* Not bare ACKs, which can be on their way while the counters are read. */
    const char *requests =
        text("ip saddr " REGULARS_NETWORKS " %s", services[attack->service].udp_request.iov_len
                                                      ? "meta l4proto udp"
                                                      : "tcp flags & psh == psh");

    add_counter("flood", attack->at_guests ? "prerouting" : "input",
                text("ip ttl %d ip saddr != " VISITORS_NETWORKS, MARK_FLOOD));
    add_counter("arrived", "input", requests);
    lab_enter(HOST_PEER);
    add_counter("sent", "output", requests);
    /* Or `defend` would tell the flood by its mark. */
    run("echo %d >/proc/sys/net/ipv4/ip_default_ttl", MARK_FLOOD);
    lab_enter(HOST_SERVER);
}

/* The regulars' packets so far. */
struct passage {
    double sent;
    double arrived;
};

static struct passage count_passage(void)
{
    lab_enter(HOST_PEER);

    const double sent = (double)counter_of("sent");

    lab_enter(HOST_SERVER);
    return (struct passage){sent, (double)counter_of("arrived")};
}

static void note_newcomers(json_t *sample, struct visit_result result, unsigned newcomers)
{
    if (!newcomers)
        return;
    sample_set(sample, "percent_served", 100.0 * result.served / newcomers);
    sample_set(sample, "percent_prompt", 100.0 * result.served_promptly / newcomers);
}

static uint64_t send_phase(struct flood *flood, struct phase phase)
{
    flood_begin(flood, phase);
    return flood_finish(flood);
}

/*
 * The flood is counted once it has spent the bursts, and `defend` has had its time; a pulse, from
 * its start. It lasts until the last visitor is done.
 */
static void flood_visitors(const struct trial *trial, struct flood *flood,
                           struct visitors *visitors)
{
    static const double onsets[VARIANTS] = {ONSET_SECONDS, DEFENCE_SECONDS, 0};
    const enum variant variant = trial->index % VARIANTS;
    const bool over_udp = attacks[trial->index / VARIANTS].new_over_udp;
    const double counted = variant == IN_PULSES ? PULSE_SECONDS : FLOOD_SECONDS;
    const struct visit visit = {
        .seconds = onsets[variant] + counted,
        .newcomers = over_udp || visitors->service->tcp_request.iov_len ? NEWCOMERS : 0,
        .newcomers_start = onsets[variant],
        .newcomers_pace = NEWCOMERS / counted,
        .patience_seconds = PATIENCE_SECONDS,
        .over_udp = over_udp,
    };
    /* `defend` must meet one flood, and not a new one in each phase. */
    const enum mark uncounted = variant == UNDER_EXAMPLE ? MARK_WARM_UP : MARK_FLOOD;
    uint64_t in = counter_of("flood");
    const uint64_t lost_before = relay_count().lost;
    const struct passage before = count_passage();

    visitors_begin(visitors, visit);
    if (variant != IN_PULSES)
        send_phase(flood,
                   (struct phase){uncounted, trial->contender == NO_LIMITER ? 0 : ONSET_FRAMES,
                                  onsets[variant]});
    if (uncounted == MARK_FLOOD)
        in = counter_of("flood");

    const double start = clock_seconds();
    const double frames = (double)send_phase(flood, (struct phase){MARK_FLOOD, .seconds = counted});
    const double seconds = clock_seconds() - start;

    in = counter_of("flood") - in;
    while (!visitors->is_done)
        send_phase(flood, (struct phase){uncounted, .seconds = TAIL_SECONDS});

    const struct visit_result result = visitors_finish(visitors);
    const struct passage after = count_passage();

    REQUIRE(after.sent - before.sent >= result.asked, "the regulars' requests were not counted");
    sample_set(trial->sample, "rate", frames / seconds);
    sample_set(trial->sample, "rate_in", (double)in / seconds);
    sample_set(trial->sample, "percent_in", 100 * (double)in / frames);
    sample_set(trial->sample, "percent_lost",
               100 - 100 * (after.arrived - before.arrived) / (after.sent - before.sent));
    sample_set(trial->sample, "percent_unanswered", 100 - 100.0 * result.answered / result.asked);
    sample_set(trial->sample, "lost_on_wire", (double)(relay_count().lost - lost_before));
    note_newcomers(trial->sample, result, visit.newcomers);
}

static void measure_flood(const struct trial *trial, const struct attack *attack,
                          struct visitors *visitors)
{
    const struct service *service = visitors->service;
    struct traffic traffic = attack->traffic;
    struct flood flood;

    traffic.port = service->port;
    traffic.family = XL_IPV4;
    traffic.two_cpus = true;
    traffic.payload = service->udp_request;
    if (attack->at_guests)
        traffic.to = ip(VICTIM);
    flood_prepare(&flood, &traffic);
    if (trial->index % VARIANTS == IN_PULSES) {
        visitors_begin(visitors, (struct visit){.seconds = PULSE_SECONDS + PAUSE_SECONDS});
        send_phase(&flood, (struct phase){MARK_FLOOD, .seconds = PULSE_SECONDS});
        visitors_finish(visitors);
    }
    flood_visitors(trial, &flood, visitors);
}

/* A full nginx closes the regulars' idle connections, so only newcomers tell. */
static void measure_hoarding(const struct trial *trial, unsigned sources, struct visitors *visitors)
{
    const pid_t hoarders =
        hoarders_start((struct hoarders){100, sources, HOARDED / sources, .returns = true});

    visitors_begin(visitors, (struct visit){.newcomers = NEWCOMERS,
                                            .newcomers_start = DEFENCE_SECONDS + ONSET_SECONDS,
                                            .newcomers_pace = NEWCOMERS / FLOOD_SECONDS,
                                            .patience_seconds = PATIENCE_SECONDS});
    note_newcomers(trial->sample, visitors_finish(visitors), NEWCOMERS);
    hoarders_stop(hoarders);
}

static void measure_attack(const struct trial *trial, const struct attack *attack)
{
    const enum variant variant = trial->index % VARIANTS;
    const bool is_ours = is_xdplimit(trial->contender);
    const bool is_defended = is_ours && (variant != UNDER_EXAMPLE || attack->hoarders);
    const bool needs_seniority = is_ours && attack->ceiling && !attack->at_guests;
    const double calm_seconds = is_defended ? HISTORY_SECONDS : CALM_SECONDS;
    struct process daemon = {0};
    struct visitors visitors;

    if (variant == UNDER_NO_POLICY)
        run("xdplimit apply /dev/null");
    if (is_defended) {
        run("xdplimit defend %d/s", DEFENDED_RATE);
        daemon = process_start("exec xdplimit serve --state-dir /run/state", false);
    }
    service_start(attack->service);
    visitors_open(&visitors, &services[attack->service]);
    visitors_begin(&visitors,
                   (struct visit){.seconds = needs_seniority ? SENIOR_SECONDS : calm_seconds});
    REQUIRE(visitors_finish(&visitors).answered, "the server does not answer, with no flood");
    if (attack->hoarders)
        measure_hoarding(trial, attack->hoarders, &visitors);
    else
        measure_flood(trial, attack, &visitors);
    visitors_close(&visitors);
    service_stop();
    if (is_defended) {
        kill(daemon.pid, SIGTERM);
        process_finish(daemon);
    }
}

static void measure_crowd(const struct trial *trial)
{
    struct visitors visitors;

    service_start(SERVICE_WEB);
    visitors_open(&visitors, &services[SERVICE_WEB]);
    visitors_begin(&visitors, (struct visit){.newcomers = CROWD,
                                             .newcomers_pace = CROWD_PACE,
                                             .patience_seconds = CROWD_PATIENCE_SECONDS});

    const struct visit_result result = visitors_finish(&visitors);

    note_newcomers(trial->sample, result, CROWD);
    sample_set(trial->sample, "rate", CROWD / result.seconds);
    if (is_xdplimit(trial->contender)) {
        AUTO_JSON json_t *stats = xdplimit_json("stats");
        json_int_t answers = 0;

        REQUIRE(json_unpack(stats, "{s:I}", "answers", &answers) == 0,
                "'stats --json' lacks answers");
        sample_set(trial->sample, "answers", (double)answers);
    }
    visitors_close(&visitors);
    service_stop();
}

static void measure(const struct trial *trial)
{
    if (trial->index == CROWD_INDEX)
        measure_crowd(trial);
    else
        measure_attack(trial, &attacks[trial->index / VARIANTS]);
}

static double figure(const json_t *samples, const char *scene, enum contender contender,
                     const char *field)
{
    return summarize(samples, scene, contenders[contender].name, field).median;
}

static void print_attack(const json_t *samples, const struct attack *attack, enum variant variant)
{
    static const char *const shares[] = {"percent_in", "percent_lost", "percent_unanswered",
                                         "percent_served", "percent_prompt"};
    const char *scene = scene_name(attack, variant), *title = variant ? "" : attack->label.title;

    for (enum contender contender = 0; contender < CONTENDERS; contender++) {
        if (isnan(figure(samples, scene, contender, "rate")))
            continue;
        cell("%s", title);
        cell("%s%s", contenders[contender].title, variants[variant].title);
        cell_number(figure(samples, scene, contender, "rate") / 1000, 0, "k/s");
        cell_number(figure(samples, scene, contender, "rate_in") / 1000, 1, "k/s");
        for (size_t i = 0; i < ARRAY_SIZE(shares); i++)
            cell_number(figure(samples, scene, contender, shares[i]), 1, "%");
        row_end();
        title = "";
    }
}

/* Each target is judged by xdplimit's worst flood. fmax() and fmin() pass over NaN. */
static void print_targets(const json_t *samples)
{
    double in = NAN, of_ceiling = NAN, lost = NAN, lost_under_ceiling = NAN, served = NAN,
           prompt = NAN;
    bool reached_ceilings = true;

    for (const struct attack *attack = attacks; attack < attacks + ARRAY_SIZE(attacks); attack++) {
        const char *scene = attack->label.name;
        const double loss = figure(samples, scene, XDPLIMIT_XDP, "percent_lost");

        if (attack->hoarders)
            continue;
        if (attack->ceiling) {
            of_ceiling = fmax(of_ceiling, 100 * figure(samples, scene, XDPLIMIT_XDP, "rate_in") /
                                              attack->ceiling);
            reached_ceilings &= !(figure(samples, scene, XDPLIMIT_XDP, "rate") < attack->ceiling);
            lost_under_ceiling = fmax(lost_under_ceiling, loss);
        } else {
            in = fmax(in, figure(samples, scene, XDPLIMIT_XDP, "percent_in"));
            lost = fmax(lost, loss);
        }
        served = fmin(served, figure(samples, scene, XDPLIMIT_XDP, "percent_served"));
        prompt = fmin(prompt, figure(samples, scene, XDPLIMIT_XDP, "percent_prompt"));
    }
    targets_begin();
    target_row("Worst flood: got in", (struct target){AT_MOST, 5, 1, "%"}, in, true);
    target_row("Worst flood of real-looking packets: got in, of the example's ceiling",
               (struct target){AT_MOST, 100, 1, "%"}, of_ceiling, reached_ceilings);
    target_row("Open connections: lost", (struct target){AT_MOST, 0, 2, "%"}, lost, true);
    target_row("Regulars under a ceiling: lost", (struct target){AT_MOST, 1, 2, "%"},
               lost_under_ceiling, reached_ceilings);
    target_row("New clients: served", (struct target){AT_LEAST, 99, 1, "%"}, served, true);
    target_row("New clients: served within 100 ms", (struct target){AT_LEAST, 95, 1, "%"}, prompt,
               true);
    if (!reached_ceilings)
        puts("\n† This machine sent less than the ceiling, so the figure shows nothing.");

    const double lost_on_wire =
        summarize(samples, NULL, contenders[XDPLIMIT_XDP].name, "lost_on_wire").high;

    if (lost_on_wire > 0)
        printf(
            "\nUp to %.0f frames a trial found a ring full before they reached xdplimit. Those of "
            "regulars count as lost.\n",
            lost_on_wire);
}

static void print_hoarding(const json_t *samples)
{
    bool has_begun = false;

    for (size_t index = 0; index < CROWD_INDEX; index++) {
        const struct attack *attack = &attacks[index / VARIANTS];
        const char *scene = describe(index).name;

        for (enum contender contender = 0; attack->hoarders && contender < CONTENDERS;
             contender++) {
            if (isnan(figure(samples, scene, contender, "percent_served")))
                continue;
            if (!has_begun) {
                printf("\n### Open connections\n\nReal sources open %d connections to nginx, which "
                       "takes 4,096, and never finish a request. xdplimit has `defend` on.\n",
                       HOARDED);
                table_begin("Attack | Limiter | New clients: served | Within 100 ms", 2);
            }
            has_begun = true;
            cell("%s", attack->label.title);
            cell("%s%s", contenders[contender].title, variants[index % VARIANTS].title);
            cell_number(figure(samples, scene, contender, "percent_served"), 1, "%");
            cell_number(figure(samples, scene, contender, "percent_prompt"), 1, "%");
            row_end();
        }
    }
}

static void print_crowd(const json_t *samples)
{
    if (!summarize(samples, CROWD_SCENE, NULL, "rate").count)
        return;
    printf("\n### A real crowd\n\n%d new clients of nginx, each from its own address, with no "
           "flood.\n",
           CROWD);
    table_begin("Limiter | Clients a second | Answered a challenge | Served | Within 100 ms", 1);
    for (enum contender contender = 0; contender < CONTENDERS; contender++) {
        if (isnan(figure(samples, CROWD_SCENE, contender, "rate")))
            continue;
        cell("%s", contenders[contender].title);
        cell_number(figure(samples, CROWD_SCENE, contender, "rate"), 0, "");
        cell_number(figure(samples, CROWD_SCENE, contender, "answers"), 0, "");
        cell_number(figure(samples, CROWD_SCENE, contender, "percent_served"), 3, "%");
        cell_number(figure(samples, CROWD_SCENE, contender, "percent_prompt"), 1, "%");
        row_end();
    }
    targets_begin();
    target_row("The crowd: served", (struct target){AT_LEAST, 100, 3, "%"},
               figure(samples, CROWD_SCENE, XDPLIMIT_XDP, "percent_served"), true);
}

static void report(const json_t *samples)
{
    puts("\n## Survival");
    if (summarize(samples, NULL, NULL, "percent_in").count) {
        printf(
            "\nIPv4 floods at nginx, NSD and a UDP echo, under the examples. Two "
            "CPUs send as fast as the server takes frames, so a slower server gets a slower flood. "
            "%d regulars ask on open connections, or over UDP: \"lost\" is their packets that "
            "did not pass the limiter, and \"unanswered\" includes what the server dropped. %d "
            "new clients ask once, and give up after %g s. \"`defend` alone\" has no rule but "
            "`defend %d/s`, and is counted after %g s. \"In pulses\" has that beside the example, "
            "and counts the second of two pulses of %g s that are %g s apart.\n",
            REGULARS, NEWCOMERS, PATIENCE_SECONDS, DEFENDED_RATE, DEFENCE_SECONDS, PULSE_SECONDS,
            PAUSE_SECONDS);
        table_begin("Flood | Limiter | Sent | Got in | Share | Regulars: lost | Unanswered | "
                    "New clients: served | Within 100 ms",
                    2);
    }
    for (size_t index = 0; index < CROWD_INDEX; index++)
        print_attack(samples, &attacks[index / VARIANTS], index % VARIANTS);
    print_targets(samples);
    print_hoarding(samples);
    print_crowd(samples);
}

const struct section survival_section = {"survival", SCENES, describe, prepare, measure, report};
