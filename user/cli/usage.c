#include <string.h>

#include "cli/command.h"
#include "kernel/load/clock.h"
#include "report/figures.h"
#include "report/moment.h"
#include "serve/meter.h"
#include "usage/print.h"
#include "usage/tally.h"
#include "util/memory.h"

enum {
    OPTION_SINCE = OPTION_FIRST,
    OPTION_UNTIL,
    OPTION_CSV,
    OPTION_STATE_DIR,
};

/* Both ends go back to the start of their hour, so that periods that meet share no hour. */
static enum result select_hours(const struct call *call, struct selection *selection)
{
    const uint64_t now_ms = clock_utc_ms();
    uint64_t since_ms = 0, until_ms = UINT64_MAX;

    if (option(call, OPTION_SINCE))
        TRY(moment_parse(option(call, OPTION_SINCE), now_ms, &since_ms));
    if (option(call, OPTION_UNTIL))
        TRY(moment_parse(option(call, OPTION_UNTIL), now_ms, &until_ms));
    selection->since_utc_ms = since_ms - since_ms % HOUR_MS;
    selection->until_utc_ms = until_ms - until_ms % HOUR_MS;
    if (option(call, OPTION_SINCE) && selection->since_utc_ms >= selection->until_utc_ms)
        return BAD_INPUT("no hour lies between %s and %s; usage is kept by the hour, so --until "
                         "must be in a later one than --since",
                         utc_text(since_ms).text, utc_text(until_ms).text);
    return RESULT_OK;
}

static enum result run(const struct call *call)
{
    const bool csv = option(call, OPTION_CSV), json = option(call, OPTION_JSON);
    const char *named = option(call, OPTION_STATE_DIR);
    const char *state_dir = named ? named : DEFAULT_STATE_DIR;
    CLEANUP(records_close) struct records records = {0};
    struct selection selection = {.summed = !csv && !json};

    if (csv && json)
        return BAD_INPUT("--csv and --json exclude each other; choose one");
    TRY(select_hours(call, &selection));
    /* A mistyped folder must not read as a month with nothing to bill. */
    if (named && eaccess(named, F_OK) != 0)
        return FAIL("cannot read '%s': %m; name the --state-dir of 'xdplimit serve', which makes "
                    "it once it has answered a request",
                    named);
    TRY(records_open(state_dir, selection, &records));
    if (csv)
        usage_print_csv(&records);
    else if (json)
        usage_print_json(&records);
    else
        usage_print_table(&records);
    return records.result;
}

const struct command usage_command = {
    .name = "usage",
    .summary = "Show each customer's requests, to bill from",
    .help =
        "Show the requests that 'serve' admitted and refused. The table sums the period; CSV and "
        "JSON have a row for each hour and host. A time is a month, a day, 2026-01-31T12:00 (all "
        "UTC) or a duration ago, and stands for the start of its hour. An admitted request counts "
        "under each rule that it matched.\vExamples:\n"
        "  xdplimit usage --since 24h\n"
        "  xdplimit usage --since 2026-01 --until 2026-02 --csv > january.csv",
    .options =
        (const struct argp_option[]){
            {"since", OPTION_SINCE, "TIME", 0, "From this hour on", 0},
            {"until", OPTION_UNTIL, "TIME", 0, "Up to this hour, which is left out", 0},
            {"csv", OPTION_CSV, NULL, 0, "Print CSV that is safe in a spreadsheet", 0},
            JSON_OPTION,
            {"state-dir", OPTION_STATE_DIR, "DIR", 0,
             "Where 'serve' keeps usage (default: " DEFAULT_STATE_DIR ")", 0},
            {0},
        },
    .run = run,
};
