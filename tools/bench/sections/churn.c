/* Whether offenders are still known after staying silent while forged sources churn the table. */
#include "lab/clients.h"
#include "lab/clock.h"
#include "lab/sandbox.h"
#include "lab/sink.h"
#include "markdown.h"
#include "section.h"
#include "sections/forged.h"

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

static enum result offend(struct clients *clients, bool with_bans)
{
    if (with_bans) {
        AUTO_FREE char *address = clients_address_text(clients, BANNED_BY_COMMAND);

        TRY(command_run(XDPLIMIT " limit trap 1/hour udp port %d ban 1h all", TRAP_PORT));
        TRY(command_run(XDPLIMIT " ban %s 1h", address));
        send_several(clients, BANNED_BY_RULE, TRAP_PORT, 2);
    }
    send_several(clients, OVER_LIMIT, SERVICE_PORT, LIMIT + 2);
    send_several(clients, BYSTANDER, SERVICE_PORT, 1);
    clients_settle(clients);
    if (clients->received[OVER_LIMIT] != LIMIT)
        return FAIL("%u packets got in before the churn, under a limit of %d",
                    clients->received[OVER_LIMIT], LIMIT);
    clients_forget(clients);
    return RESULT_OK;
}

static enum result run_churn(const struct trial *trial, const struct traffic *traffic)
{
    const bool with_bans = is_xdplimit(trial->contender);
    const uint64_t frames = (uint64_t)TABLES_OF_CHURN * TABLE_SOURCES * (traffic->twice ? 2 : 1);
    AUTO_NAPI struct napi napi = {0};
    AUTO_FLOOD struct flood flood = {0};
    struct clients clients;
    struct sink_count passed;
    struct wire_count wire;

    TRY(napi_open(&napi, trial->lab));
    clients_prepare(&clients, trial->lab, traffic->ipv6);
    TRY(offend(&clients, with_bans));

    flood_prepare(&flood, traffic, trial->lab, &napi);
    TRY(flood_start(&flood, (struct phase){MARK_FLOOD, .frames = frames}));
    flood_finish(&flood);
    TRY(lab_count_wire(trial->lab, &wire));
    if (wire.delivered < frames)
        return FAIL("part of the churn was lost before it reached the limiter");
    TRY(sink_read(&passed));
    sample_set(trial->sample, "churn_percent", 100 * (double)passed.flood / (double)frames);

    for (unsigned subject = 0; subject < SUBJECTS; subject++) {
        if (!with_bans && (subject == BANNED_BY_RULE || subject == BANNED_BY_COMMAND))
            continue;
        send_several(&clients, subject, SERVICE_PORT, TRIES);
        clients_settle(&clients);
        sample_set(trial->sample, subjects[subject].name, clients.received[subject]);
    }
    sample_set(trial->sample, "did_job", clients.received[BYSTANDER] > 0);
    return RESULT_OK;
}

static enum result measure(const struct trial *trial)
{
    return forged_measure(trial, (struct limit){LIMIT, PER_HOUR}, run_churn);
}

static void print_row(const json_t *samples, const struct label *flood, const struct label *limiter)
{
    const struct summary churn = summarize(samples, flood->name, limiter->name, "churn_percent");

    if (!churn.count)
        return;
    cell("%s", flood->title);
    cell("%s", limiter->title);
    cell_number(churn.median, 1, "%");
    for (size_t i = 0; i < SUBJECTS; i++)
        cell_number(summarize(samples, flood->name, limiter->name, subjects[i].name).median, 0, "");
    row_end();
}

static void report(const json_t *samples)
{
    const char *xdplimit = contenders[XDPLIMIT_PLAIN].name;

    printf("\n## After churn of ten times the table\n\n"
           "Four sources stay silent while %d forged ones arrive, then send %d packets each. The "
           "last four columns count those that got in.\n",
           TABLES_OF_CHURN * TABLE_SOURCES, TRIES);
    table_begin("Churn | Limiter | Churn that got in | Over its limit | Banned by a rule | "
                "Banned by `ban` | Under its limit",
                2);
    for (size_t flood = 0; flood < FORGED_FLOODS; flood++)
        for (size_t contender = 0; contender < CONTENDERS; contender++)
            print_row(samples, &forged_labels[flood], &contenders[contender]);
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

static bool takes_part(size_t flood, size_t contender)
{
    /* The peers never evict, so one kind of churn tells all. */
    return contender == XDPLIMIT_PLAIN || contender == XDPLIMIT_UNGUARDED ||
           ((contender == NFTABLES || contender == HASHLIMIT) && flood == FORGED_ONCE);
}

const struct section churn_section = {
    .name = "churn",
    .scene_count = FORGED_FLOODS,
    .scene = forged_label,
    .contender_count = CONTENDERS,
    .contenders = contenders,
    .takes_part = takes_part,
    .measure = measure,
    .report = report,
};
