/* What real clients of real servers get during each everyday flood, and in a crowd of their own. */
#include <math.h>

#include "lab/clock.h"
#include "lab/fail.h"
#include "markdown.h"
#include "rig/flood.h"
#include "rig/visitors.h"
#include "section.h"
#include "util/memory.h"

#define CROWD_SCENE "survival/crowd"

#define CALM_SECONDS     0.1
#define SENIOR_SECONDS   10.5 /* makes a source one of xdplimit's regulars */
#define ONSET_SECONDS    0.7
#define FLOOD_SECONDS    1.5
#define PATIENCE_SECONDS 1.3 /* allows one retransmitted SYN */
#define TAIL_SECONDS     0.05

enum {
    BLOCK_SOURCES = 65536,
    REFLECTORS = 4096,
    /* Spends every burst of the examples, and fills a table of nftables. */
    ONSET_FRAMES = 300000,
    NEWCOMERS = 300,
    CROWD = 50000,
    CROWD_PACE = 25000,
    CROWD_PATIENCE_SECONDS = 5,
    USUAL = WITH(NO_LIMITER) | WITH(NFTABLES) | WITH(XDPLIMIT_XDP),
    FOR_TCP = USUAL | WITH(SYNPROXY),
};

static const struct attack {
    struct label label;
    enum service_id service;
    unsigned contenders;
    struct traffic traffic;
    unsigned ceiling; /* The example's, a second, for a flood that looks like real traffic. */
} attacks[] = {
    {{"survival/syn-new", "SYN, every source new"},
     SERVICE_WEB,
     FOR_TCP,
     {.packet = PACKET_SYN},
     0},
    {{"survival/syn-block", "SYN, from a /16"},
     SERVICE_WEB,
     FOR_TCP,
     {PACKET_SYN, .sources = BLOCK_SOURCES, .adjacent = true},
     0},
    {{"survival/ack", "ACK, from a /16"},
     SERVICE_WEB,
     FOR_TCP,
     {PACKET_ACK, .sources = BLOCK_SOURCES, .adjacent = true},
     0},
    {{"survival/syn-ack", "SYN-ACK, from 4,096 servers"},
     SERVICE_WEB,
     FOR_TCP,
     {PACKET_SYN_ACK, .sources = REFLECTORS},
     0},
    {{"survival/reflection", "NTP reflection, from 4,096 servers"},
     SERVICE_WEB,
     USUAL,
     {PACKET_NTP_ANSWER, .sources = REFLECTORS},
     0},
    {{"survival/ping", "Pings, from a /16"},
     SERVICE_WEB,
     USUAL,
     {PACKET_PING, .sources = BLOCK_SOURCES, .adjacent = true},
     0},
    {{"survival/dns", "DNS queries, from a /16"},
     SERVICE_DNS,
     USUAL,
     {PACKET_UDP, .sources = BLOCK_SOURCES, .adjacent = true},
     100000},
    {{"survival/game", "Game packets, from a /16"},
     SERVICE_GAME,
     USUAL,
     {PACKET_UDP, .sources = BLOCK_SOURCES, .adjacent = true},
     50000},
};

enum {
    CROWD_INDEX = ARRAY_SIZE(attacks),
    SCENES,
};

static struct scene describe(size_t index)
{
    if (index == CROWD_INDEX)
        return (struct scene){CROWD_SCENE, WITH(NO_LIMITER) | WITH(XDPLIMIT_XDP),
                              .setup = {.policy = POLICY_WEB, .family = XL_IPV4}};
    return (struct scene){
        attacks[index].label.name, attacks[index].contenders,
        .setup = {.policy = services[attacks[index].service].policy, .family = XL_IPV4}};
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

    /* Not bare ACKs, which can be on their way while the counters are read. */
    const char *requests =
        text("ip saddr " REGULARS_NETWORKS " %s",
             services[attacks[index].service].udp_request.iov_len ? "meta l4proto udp"
                                                                  : "tcp flags & psh == psh");

    add_counter("flood", "input", text("ip ttl %d", MARK_FLOOD));
    add_counter("arrived", "input", requests);
    lab_enter(HOST_PEER);
    add_counter("sent", "output", requests);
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

/* The flood is counted once it has spent the bursts, and lasts until the last visitor is done. */
static void flood_visitors(const struct trial *trial, struct flood *flood,
                           struct visitors *visitors)
{
    const struct visit visit = {
        .seconds = ONSET_SECONDS + FLOOD_SECONDS,
        .newcomers = visitors->service->tcp_request.iov_len ? NEWCOMERS : 0,
        .newcomers_start = ONSET_SECONDS,
        .newcomers_pace = NEWCOMERS / FLOOD_SECONDS,
        .patience_seconds = PATIENCE_SECONDS,
    };
    const uint64_t in_before = counter_of("flood");
    const uint64_t lost_before = relay_count().lost;
    const struct passage before = count_passage();

    visitors_begin(visitors, visit);
    send_phase(flood,
               (struct phase){MARK_WARM_UP, trial->contender == NO_LIMITER ? 0 : ONSET_FRAMES,
                              ONSET_SECONDS});

    const double start = clock_seconds();
    const double frames =
        (double)send_phase(flood, (struct phase){MARK_FLOOD, .seconds = FLOOD_SECONDS});
    const double seconds = clock_seconds() - start;

    while (!visitors->is_done)
        send_phase(flood, (struct phase){MARK_WARM_UP, .seconds = TAIL_SECONDS});

    const struct visit_result result = visitors_finish(visitors);
    const double in = (double)(counter_of("flood") - in_before);
    const struct passage after = count_passage();

    REQUIRE(after.sent - before.sent >= result.asked, "the regulars' requests were not counted");
    sample_set(trial->sample, "rate", frames / seconds);
    sample_set(trial->sample, "rate_in", in / seconds);
    sample_set(trial->sample, "percent_in", 100 * in / frames);
    sample_set(trial->sample, "percent_lost",
               100 - 100 * (after.arrived - before.arrived) / (after.sent - before.sent));
    sample_set(trial->sample, "percent_unanswered", 100 - 100.0 * result.answered / result.asked);
    sample_set(trial->sample, "lost_on_wire", (double)(relay_count().lost - lost_before));
    note_newcomers(trial->sample, result, visit.newcomers);
}

static void measure_attack(const struct trial *trial, const struct attack *attack)
{
    const struct service *service = &services[attack->service];
    const bool needs_seniority = attack->ceiling && is_xdplimit(trial->contender);
    struct traffic traffic = attack->traffic;
    struct visitors visitors;
    struct flood flood;

    traffic.port = service->port;
    traffic.family = XL_IPV4;
    traffic.two_cpus = true;
    traffic.payload = service->udp_request;
    flood_prepare(&flood, &traffic);
    service_start(attack->service);
    visitors_open(&visitors, service);
    visitors_begin(&visitors,
                   (struct visit){.seconds = needs_seniority ? SENIOR_SECONDS : CALM_SECONDS});
    REQUIRE(visitors_finish(&visitors).answered, "the server does not answer, with no flood");
    flood_visitors(trial, &flood, &visitors);
    visitors_close(&visitors);
    service_stop();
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
        measure_attack(trial, &attacks[trial->index]);
}

static double figure(const json_t *samples, const char *scene, enum contender contender,
                     const char *field)
{
    return summarize(samples, scene, contenders[contender].name, field).median;
}

static void print_attack(const json_t *samples, const struct attack *attack)
{
    static const char *const shares[] = {"percent_in", "percent_lost", "percent_unanswered",
                                         "percent_served", "percent_prompt"};
    const char *scene = attack->label.name, *title = attack->label.title;

    for (enum contender contender = 0; contender < CONTENDERS; contender++) {
        if (isnan(figure(samples, scene, contender, "rate")))
            continue;
        cell("%s", title);
        cell("%s", contenders[contender].title);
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
    target_row("New TCP clients: served", (struct target){AT_LEAST, 99, 1, "%"}, served, true);
    target_row("New TCP clients: served within 100 ms", (struct target){AT_LEAST, 95, 1, "%"},
               prompt, true);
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
            "\nIPv4 floods at nginx, NSD and a UDP echo, under the web, DNS and game examples. Two "
            "CPUs send as fast as the server takes frames, so a slower server gets a slower flood. "
            "%d regulars ask on open connections, or over UDP: \"lost\" is their packets that "
            "did not pass the limiter, and \"unanswered\" includes what the server dropped. %d "
            "new TCP clients connect and ask once, and give up after %g s.\n",
            REGULARS, NEWCOMERS, PATIENCE_SECONDS);
        table_begin("Flood | Limiter | Sent | Got in | Share | Regulars: lost | Unanswered | "
                    "New clients: served | Within 100 ms",
                    2);
    }
    for (size_t i = 0; i < ARRAY_SIZE(attacks); i++)
        print_attack(samples, &attacks[i]);
    print_targets(samples);
    print_crowd(samples);
}

const struct section survival_section = {"survival", SCENES, describe, prepare, measure, report};
