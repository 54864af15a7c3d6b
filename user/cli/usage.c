#include <string.h>

#include "cli/command.h"
#include "kernel/load/clock.h"
#include "policy/model/keys.h"
#include "report/figures.h"
#include "report/moment.h"
#include "report/usage.h"
#include "usage/meter.h"
#include "usage/tally.h"
#include "util/memory.h"

enum {
    OPTION_SINCE = OPTION_FIRST,
    OPTION_UNTIL,
    OPTION_CUSTOMER,
    OPTION_BY,
    OPTION_CREDITS,
    OPTION_CSV,
    OPTION_STATE_DIR,
};

/* Both ends go back to the start of their hour, so that periods that meet share no hour. */
static enum result select_hours(const struct call *call, struct usage_selection *selection)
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

static enum result choose_listing(const struct call *call, enum listing *listing)
{
    static const char *const periods[] = {
        [LIST_HOURS] = "hour", [LIST_DAYS] = "day", [LIST_MONTHS] = "month"};
    const char *by = option(call, OPTION_BY);

    if (option(call, OPTION_CREDITS)) {
        *listing = LIST_CREDITS;
        return by ? BAD_INPUT("--credits lists each credit; leave out --by") : RESULT_OK;
    }
    *listing =
        option(call, OPTION_CSV) || option(call, OPTION_JSON) ? LIST_HOURS_OF_HOSTS : LIST_SUMS;
    if (!by)
        return RESULT_OK;
    for (*listing = LIST_HOURS; *listing <= LIST_MONTHS; ++*listing)
        if (strcasecmp(by, periods[*listing]) == 0)
            return RESULT_OK;
    return BAD_INPUT("--by takes hour, day or month, not '%.100s'", by);
}

static enum result add_folders(const struct call *call, struct usage_records *records)
{
    for (size_t i = 0; i < call->given_count; i++) {
        const char *folder = call->given[i].value;

        if (call->given[i].key != OPTION_STATE_DIR)
            continue;
        /* A mistyped folder must not read as a month with nothing to bill. */
        if (eaccess(folder, F_OK) != 0)
            return FAIL("cannot read '%s': %m; name the --state-dir of 'xdplimit serve', which "
                        "makes it once it has answered a request",
                        folder);
        TRY(records_add_folder(records, folder));

        AUTO_FREE char *file = format_text("%s/" DATABASE_NAME, folder);

        if (eaccess(file, F_OK) != 0)
            warning("%s is missing, so that folder adds nothing", file);
    }
    return records->count ? RESULT_OK : records_add_folder(records, DEFAULT_STATE_DIR);
}

static enum result run(const struct call *call)
{
    const bool csv = option(call, OPTION_CSV), json = option(call, OPTION_JSON);
    const char *customer = option(call, OPTION_CUSTOMER);
    CLEANUP(records_close) struct usage_records records = {0};
    char name[KEY_LABEL_SIZE];
    enum listing listing;

    if (csv && json)
        return BAD_INPUT("--csv and --json exclude each other; choose one");
    /* An unset variable in a script must not bill a customer for the clients with no key. */
    if (customer && !*customer)
        return BAD_INPUT("--customer is empty; give a label, or '" NO_KEY "'");
    if (customer) {
        subject_identify(customer, name);
        records.selection.customer = strcmp(name, NO_KEY) ? name : "";
    }
    TRY(choose_listing(call, &listing));
    TRY(select_hours(call, &records.selection));
    TRY(add_folders(call, &records));
    if (csv)
        usage_print_csv(&records, listing);
    else if (json)
        usage_print_json(&records, listing);
    else
        usage_print_table(&records, listing);
    return records.result;
}

const struct command usage_command = {
    .name = "usage",
    .summary = "Show each customer's requests, to bill from",
    .help =
        "Show the requests that 'serve' admitted and refused, the units that they cost, and "
        "credits. Without --by, the table sums the period, and CSV and JSON have a row for each "
        "hour and host. A time is a month, a day, 2026-01-31T12:00 (all UTC) or a duration ago, "
        "and stands for the start of its hour. An admitted request counts under each rule that it "
        "matched.\vExamples:\n"
        "  xdplimit usage --since 24h\n"
        "  xdplimit usage --customer Acme --by day\n"
        "  xdplimit usage --by month --state-dir web1 --state-dir web2 --csv",
    .options =
        (const struct argp_option[]){
            {"since", OPTION_SINCE, "TIME", 0, "From this hour on", 0},
            {"until", OPTION_UNTIL, "TIME", 0, "Up to this hour, which is left out", 0},
            {"customer", OPTION_CUSTOMER, "NAME", 0, "Only this customer's", 0},
            {"by", OPTION_BY, "hour|day|month", 0, "Sum each of these, over all hosts", 0},
            {"credits", OPTION_CREDITS, NULL, 0, "Only the credits, which CSV otherwise lacks", 0},
            {"csv", OPTION_CSV, NULL, 0, "Print CSV that is safe in a spreadsheet", 0},
            JSON_OPTION,
            {"state-dir", OPTION_STATE_DIR, "DIR", 0,
             "Where 'serve' keeps usage (default: " DEFAULT_STATE_DIR
             "); repeat it for more servers",
             0},
            {0},
        },
    .run = run,
};
