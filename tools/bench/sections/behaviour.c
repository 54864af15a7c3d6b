/* How real clients and abusers fare during a flood of forged sources. */
#include <assert.h>

#include "lab/clients.h"
#include "lab/clock.h"
#include "lab/sink.h"
#include "markdown.h"
#include "sections/forged.h"
#include "sections/speed.h"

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

static enum result run_flood(const struct trial *trial, const struct traffic *traffic)
{
    const struct phase burst = {MARK_WARM_UP, 3ULL * TABLE_SOURCES, FIRST_BURST / 1000.0};
    AUTO_NAPI struct napi napi = {0};
    AUTO_FLOOD struct flood flood = {0};
    struct clients clients;
    struct sink_count passed;
    struct wire_count wire;

    TRY(napi_open(&napi, trial->lab));
    flood_prepare(&flood, traffic, trial->lab, &napi);
    clients_prepare(&clients, trial->lab, traffic->ipv6);
    run_clients(&clients, BEFORE_FLOOD, false);
    if (!clients.received[KNOWN])
        return FAIL("no client got in even before the flood");

    TRY(flood_start(&flood, burst));
    run_clients(&clients, FIRST_BURST, false);
    flood_finish(&flood);

    const unsigned early_before = clients.received[EARLY_ABUSER];
    TRY(flood_start(&flood, (struct phase){MARK_FLOOD, .seconds = WINDOW / 1000.0}));
    run_clients(&clients, WINDOW, true);
    const double sent = (double)flood_finish(&flood);
    clients_settle(&clients);

    TRY(sink_read(&passed));
    TRY(lab_count_wire(trial->lab, &wire));
    note_clients(trial->sample, &clients, early_before);
    sample_set(trial->sample, "million_a_second", sent / WINDOW / 1000);
    sample_set(trial->sample, "flood_percent", 100 * (double)passed.flood / sent);
    sample_set(trial->sample, "lost_on_wire", (double)wire.lost);
    return RESULT_OK;
}

static enum result measure(const struct trial *trial)
{
    return forged_measure(trial, (struct limit){LIMIT, PER_SECOND}, run_flood);
}

static double figure(const json_t *samples, size_t flood, size_t contender, const char *field)
{
    return summarize(samples, forged_labels[flood].name, contenders[contender].name, field).median;
}

static void print_row(const json_t *samples, size_t flood, size_t contender)
{
    cell("%s", forged_labels[flood].title);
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
        {"Flood that gets in", "flood_percent", {AT_MOST, FORGED_PERCENT, 1, "%"}},
    };

    targets_begin();
    for (size_t i = 0; i < ARRAY_SIZE(targets); i++)
        target_row(targets[i].what, targets[i].target,
                   figure(samples, FORGED_ONCE, XDPLIMIT_PLAIN, targets[i].field), true);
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

static bool takes_part(size_t flood, size_t contender)
{
    /* The peers treat all ports alike. */
    return contender == XDPLIMIT_PLAIN ||
           ((contender == NFTABLES || contender == HASHLIMIT) && flood != FORGED_EPHEMERAL);
}

const struct section behaviour_section = {
    .name = "behaviour",
    .scene_count = FORGED_FLOODS,
    .scene = forged_label,
    .contender_count = CONTENDERS,
    .contenders = contenders,
    .takes_part = takes_part,
    .measure = measure,
    .report = report,
};
