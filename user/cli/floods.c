#include "cli/command.h"
#include "kernel/load/clock.h"
#include "kernel/load/snapshot.h"
#include "report/flood.h"
#include "report/moment.h"
#include "util/memory.h"
#include "kernel/change/find.h"

enum {
    OPTION_SINCE = OPTION_FIRST
};

static void print_json(const struct floods *floods, uint64_t first_id)
{
    json_t *all = json_array();

    for (uint64_t id = first_id; id <= floods->log.count; id++) {
        const struct flood flood = flood_with_id(floods, id);

        json_array_append_new(all, flood_json(&flood));
    }
    json_print(json_pack("{so}", "floods", all));
}

static void print_text(const struct floods *floods, uint64_t first_id)
{
    if (first_id > floods->log.count)
        puts("no floods");
    for (uint64_t id = first_id; id <= floods->log.count; id++) {
        CLEANUP(table_free) struct table table = {.alignment = "ll"};
        const struct flood flood = flood_with_id(floods, id);

        if (id > first_id)
            putchar('\n');
        flood_add_rows(&flood, &table);
        table_print(&table, stdout);
    }
}

static enum result run(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    uint64_t since_utc_ms = 0;

    if (option(call, OPTION_SINCE))
        TRY(moment_parse(option(call, OPTION_SINCE), clock_utc_ms(), &since_utc_ms));
    TRY(limiter_open(call->pin_dir, ACCESS_READ, &limiter));
    if (!policy_in_force(limiter)->samples)
        warning(
            "sampling is off, so no floods are recorded; turn it on with 'xdplimit sampling on'");

    AUTO_FREE struct floods *floods = floods_read(limiter);
    uint64_t first_id = floods_first_id(floods);

    while (first_id <= floods->log.count &&
           flood_with_id(floods, first_id).record.traffic.last_utc_ms < since_utc_ms)
        first_id++;
    (option(call, OPTION_JSON) ? print_json : print_text)(floods, first_id);
    return RESULT_OK;
}

const struct command floods_command = {
    .name = "floods",
    .summary = "Show past and present floods, and whom they hurt",
    .help = "Show the last 256 floods, the oldest first: what each was, what held it, and what "
            "regulars and new clients lost. A flood is 500 or more drops in a second, and ends "
            "after 10 s with fewer. Times are in UTC.\vExamples:\n"
            "  xdplimit floods --since 12h\n"
            "  xdplimit floods --json | jq -r '.floods[-1].victim'",
    .options =
        (const struct argp_option[]){
            {"since", OPTION_SINCE, "TIME", 0, "From this long ago, or from this date and time", 0},
            JSON_OPTION,
            {0},
        },
    .run = run,
};
