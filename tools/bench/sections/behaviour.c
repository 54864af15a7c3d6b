/* How real clients and abusers fare during a flood of forged sources. */
#include <assert.h>

#include "lab/clock.h"
#include "lab/fail.h"
#include "markdown.h"
#include "rig/clients.h"
#include "sections/forged.h"
#include "util/memory.h"

/* Rates are packets a second, and times milliseconds. */
enum {
    LIMIT = 100,
    KNOWN_RATE = LIMIT / 2,
    ABUSE_RATE = LIMIT * 10,
    NEWCOMERS = 1000,
    NEWCOMER_GAP = 2,
    RETRY_AFTER = 1000,
    BEFORE_FLOOD = 300,
    FIRST_BURST = 1000,
    WINDOW = NEWCOMERS * NEWCOMER_GAP + RETRY_AFTER,
    /* Abusers stop this early, so that no delay carries a packet into a further period. */
    ABUSE_MARGIN = 100,
    MOST_PERCENT_IN = 10,
};

enum {
    KNOWN,
    EARLY_ABUSER,
    LATE_ABUSER,
    FIRST_NEWCOMER
};

static_assert(FIRST_NEWCOMER + NEWCOMERS <= MAX_CLIENTS, "each newcomer needs an address");

static void send_newcomers(struct clients *clients, unsigned ms)
{
    if (ms % NEWCOMER_GAP)
        return;
    if (ms / NEWCOMER_GAP < NEWCOMERS)
        clients_send(clients, FIRST_NEWCOMER + ms / NEWCOMER_GAP, SERVICE_PORT);
    if (ms >= RETRY_AFTER) {
        const unsigned client = FIRST_NEWCOMER + (ms - RETRY_AFTER) / NEWCOMER_GAP;
        if (!clients->received[client])
            clients_send(clients, client, SERVICE_PORT);
    }
}

/* The late abuser and the newcomers send only in the measured window. */
static void run_clients(struct clients *clients, unsigned duration, bool measured)
{
    const double start = clock_seconds();

    for (unsigned ms = 0; ms < duration; ms++) {
        while ((clock_seconds() - start) * 1000 < ms)
            clock_nap_ms(1);
        const bool abusing = (clock_seconds() - start) * 1000 < duration - ABUSE_MARGIN &&
                             ms % (1000 / ABUSE_RATE) == 0;

        if (ms % (1000 / KNOWN_RATE) == 0)
            clients_send(clients, KNOWN, SERVICE_PORT);
        if (abusing)
            clients_send(clients, EARLY_ABUSER, SERVICE_PORT);
        if (abusing && measured)
            clients_send(clients, LATE_ABUSER, SERVICE_PORT);
        if (measured)
            send_newcomers(clients, ms);
        clients_collect(clients);
    }
}

static void note_clients(json_t *sample, const struct clients *clients, unsigned early_before)
{
    const double allowed = LIMIT * WINDOW / 1000.0;
    unsigned admitted = 0;

    for (unsigned i = 0; i < NEWCOMERS; i++)
        admitted += clients->received[FIRST_NEWCOMER + i] > 0;
    sample_set(sample, "known_sent", clients->sent[KNOWN]);
    sample_set(sample, "known_lost", clients->sent[KNOWN] - clients->received[KNOWN]);
    sample_set(sample, "newcomers_percent", 100.0 * admitted / NEWCOMERS);
    sample_set(sample, "early_abuser", (clients->received[EARLY_ABUSER] - early_before) / allowed);
    sample_set(sample, "late_abuser", clients->received[LATE_ABUSER] / allowed);
}

static void measure(const struct trial *trial)
{
    const struct traffic traffic = forged_traffic(trial->index);
    const uint64_t passed_before = sink_count(), lost_before = relay_count().lost;
    CLEANUP(clients_close) struct clients clients;
    struct flood flood;

    flood_prepare(&flood, &traffic);
    clients_open(&clients, traffic.family);
    run_clients(&clients, BEFORE_FLOOD, false);
    REQUIRE(clients.received[KNOWN], "no client got in even before the flood");

    flood_begin(&flood, (struct phase){MARK_WARM_UP, 3ULL * TABLE_SOURCES, FIRST_BURST / 1000.0});
    run_clients(&clients, FIRST_BURST, false);
    flood_finish(&flood);

    const unsigned early_before = clients.received[EARLY_ABUSER];
    flood_begin(&flood, (struct phase){MARK_FLOOD, .seconds = WINDOW / 1000.0});
    run_clients(&clients, WINDOW, true);
    const double sent = (double)flood_finish(&flood);
    clients_settle(&clients);

    note_clients(trial->sample, &clients, early_before);
    sample_set(trial->sample, "million_a_second", sent / WINDOW / 1000);
    sample_set(trial->sample, "flood_percent", 100 * (double)(sink_count() - passed_before) / sent);
    sample_set(trial->sample, "lost_on_wire", (double)(relay_count().lost - lost_before));
}

static struct scene describe(size_t flood)
{
    struct scene scene = forged_scene("behaviour", flood, LIMIT, PER_SECOND);

    /* The peers treat all ports alike, and a source's second packet like its first. */
    if (flood == FORGED_ONCE || flood == FORGED_IPV6)
        scene.contenders |= WITH(NFTABLES) | WITH(HASHLIMIT);
    return scene;
}

static double figure(const json_t *samples, size_t flood, size_t contender, const char *field)
{
    return summarize(samples, describe(flood).name, contenders[contender].name, field).median;
}

static void print_row(const json_t *samples, size_t flood, size_t contender)
{
    cell("%s", forged_title(flood));
    cell("%s", contenders[contender].title);
    cell_number(figure(samples, flood, contender, "million_a_second"), 2, "M/s");
    cell("%.0f of %.0f", figure(samples, flood, contender, "known_lost"),
         figure(samples, flood, contender, "known_sent"));
    cell_number(figure(samples, flood, contender, "newcomers_percent"), 1, "%");
    cell_number(figure(samples, flood, contender, "early_abuser"), 2, "×");
    cell_number(figure(samples, flood, contender, "late_abuser"), 2, "×");
    cell_number(figure(samples, flood, contender, "flood_percent"), 1, "%");
    row_end();
}

static void print_targets(const json_t *samples)
{
    static const struct {
        const char *what;
        const char *field;
        struct target target;
    } targets[] = {
        {"Packets that a known client loses", "known_lost", {AT_MOST, 0, 0, ""}},
        {"New clients in by their second try", "newcomers_percent", {AT_LEAST, 95, 1, "%"}},
        {"Abuser from before the flood ÷ limit", "early_abuser", {AT_MOST, 1, 2, "×"}},
        {"Abuser from during the flood ÷ limit", "late_abuser", {AT_MOST, 1, 2, "×"}},
        {"Flood that gets in", "flood_percent", {AT_MOST, MOST_PERCENT_IN, 1, "%"}},
    };

    targets_begin();
    for (size_t i = 0; i < ARRAY_SIZE(targets); i++)
        target_row(targets[i].what, targets[i].target,
                   figure(samples, FORGED_ONCE, XDPLIMIT_XDP, targets[i].field), true);
}

static void report(const json_t *samples)
{
    const double lost = summarize(samples, NULL, NULL, "lost_on_wire").high;

    printf(
        "\n## During a flood of forged sources\n\n"
        "The limit is %d/s, a known client sends %d/s and abusers %d/s. Figures cover %d s after "
        "the flood's first burst, in which %d new clients arrive; the known client is counted "
        "throughout. The peers' token buckets allow up to %.2f× the limit in that time. Targets "
        "are for xdplimit with every source new.\n",
        LIMIT, KNOWN_RATE, ABUSE_RATE, WINDOW / 1000, NEWCOMERS, 1 + 1000.0 / WINDOW);
    table_begin("Flood | Limiter | Flood rate | Known client lost | New clients in by second try | "
                "Earlier abuser ÷ limit | Later abuser ÷ limit | Flood that got in",
                2);
    for (size_t flood = 0; flood < FORGED_FLOODS; flood++)
        for (size_t contender = 0; contender < CONTENDERS; contender++)
            if (figure(samples, flood, contender, "known_sent") > 0)
                print_row(samples, flood, contender);
    if (lost > 0)
        printf("\nUp to %.0f frames a trial were lost before they reached the limiter.\n", lost);
    print_targets(samples);
}

const struct section behaviour_section = {"behaviour",    FORGED_FLOODS, describe,
                                          forged_prepare, measure,       report};
