/* Whether offenders are still known after staying silent while forged sources churn the table. */
#include "lab/clock.h"
#include "lab/command.h"
#include "lab/fail.h"
#include "markdown.h"
#include "rig/clients.h"
#include "sections/forged.h"
#include "util/memory.h"

/* The limit is hourly, so that silence earns nothing back. */
enum {
    LIMIT = 10,
    TRIES = 5,
    TRY_GAP_MS = 10,
    TABLES_OF_CHURN = 10,
    TRAP_PORT = 54
};

/* The bystander has room left: its packets show that the others' could have arrived. */
enum {
    OVER_LIMIT,
    BANNED_BY_RULE,
    BANNED_BY_COMMAND,
    BYSTANDER,
    SUBJECTS
};

static const struct label subjects[SUBJECTS] = {
    [OVER_LIMIT] = {"over_limit", "a source over its limit"},
    [BANNED_BY_RULE] = {"banned_by_rule", "a source banned by a rule"},
    [BANNED_BY_COMMAND] = {"banned_by_command", "a source banned by `ban`"},
    [BYSTANDER] = {"bystander", "a source under its limit"},
};

static void send_several(struct clients *clients, unsigned client, uint16_t port, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        clients_send(clients, client, port);
        clock_nap_ms(TRY_GAP_MS);
    }
}

static void offend(struct clients *clients, bool with_bans)
{
    if (with_bans) {
        char address[PREFIX_TEXT_SIZE];

        run("xdplimit limit trap 1/hour udp port %d ban 1h all; xdplimit ban %s 1h", TRAP_PORT,
            prefix_format(clients->addresses[BANNED_BY_COMMAND], address));
        send_several(clients, BANNED_BY_RULE, TRAP_PORT, 2);
    }
    send_several(clients, OVER_LIMIT, SERVICE_PORT, LIMIT + 2);
    send_several(clients, BYSTANDER, SERVICE_PORT, 1);
    clients_settle(clients);
    REQUIRE(clients->received[OVER_LIMIT] == LIMIT,
            "%u packets got in before the churn, under a limit of %d",
            clients->received[OVER_LIMIT], LIMIT);
    clients_forget(clients);
}

static void measure(const struct trial *trial)
{
    const struct traffic traffic = forged_traffic(trial->index);
    const bool with_bans = is_xdplimit(trial->contender);
    const uint64_t frames = (uint64_t)TABLES_OF_CHURN * TABLE_SOURCES * (traffic.twice ? 2 : 1);
    const uint64_t passed_before = sink_count(), delivered_before = relay_count().delivered;
    CLEANUP(clients_close) struct clients clients;
    struct flood flood;

    flood_prepare(&flood, &traffic);
    clients_open(&clients, traffic.family);
    offend(&clients, with_bans);

    flood_begin(&flood, (struct phase){MARK_FLOOD, .frames = frames});
    flood_finish(&flood);
    REQUIRE(relay_count().delivered - delivered_before >= frames,
            "part of the churn was lost before it reached the limiter");
    sample_set(trial->sample, "churn_percent",
               100 * (double)(sink_count() - passed_before) / (double)frames);

    for (unsigned subject = 0; subject < SUBJECTS; subject++) {
        if (!with_bans && (subject == BANNED_BY_RULE || subject == BANNED_BY_COMMAND))
            continue;
        send_several(&clients, subject, SERVICE_PORT, TRIES);
        clients_settle(&clients);
        sample_set(trial->sample, subjects[subject].name, clients.received[subject]);
    }
    sample_set(trial->sample, "did_job", clients.received[BYSTANDER] > 0);
}

static struct scene describe(size_t flood)
{
    struct scene scene = forged_scene("churn", flood, LIMIT, PER_HOUR);

    /* These take in every source alike, so one kind of churn tells all. */
    if (flood == FORGED_ONCE)
        scene.contenders |= WITH(NFTABLES) | WITH(HASHLIMIT) | WITH(XDPLIMIT_UNGUARDED);
    return scene;
}

static void print_row(const json_t *samples, size_t flood, const struct label *limiter)
{
    const char *scene = describe(flood).name;
    const struct summary churn = summarize(samples, scene, limiter->name, "churn_percent");

    if (!churn.count)
        return;
    cell("%s", forged_title(flood));
    cell("%s", limiter->title);
    cell_number(churn.median, 1, "%");
    for (size_t i = 0; i < SUBJECTS; i++)
        cell_number(summarize(samples, scene, limiter->name, subjects[i].name).median, 0, "");
    row_end();
}

static void report(const json_t *samples)
{
    const char *xdplimit = contenders[XDPLIMIT_XDP].name;

    printf("\n## After churn of ten times the table\n\n"
           "Four sources stay silent while %d forged ones arrive, then send %d packets each. The "
           "last four columns count those that got in.\n",
           TABLES_OF_CHURN * TABLE_SOURCES, TRIES);
    table_begin("Churn | Limiter | Churn that got in | Over its limit | Banned by a rule | "
                "Banned by `ban` | Under its limit",
                2);
    for (size_t flood = 0; flood < FORGED_FLOODS; flood++)
        for (size_t contender = 0; contender < CONTENDERS; contender++)
            print_row(samples, flood, &contenders[contender]);
    targets_begin();
    for (size_t i = 0; i < BYSTANDER; i++) {
        AUTO_FREE char *what = format_text("Packets in from %s, worst churn", subjects[i].title);

        target_row(what, (struct target){AT_MOST, 0, 0, ""},
                   summarize(samples, NULL, xdplimit, subjects[i].name).high,
                   did_job(samples, NULL, xdplimit));
    }
    if (summarize(samples, NULL, xdplimit, "did_job").low <= 0)
        puts("\n† The source under its limit was shut out too.");
}

const struct section churn_section = {"churn",        FORGED_FLOODS, describe,
                                      forged_prepare, measure,       report};
