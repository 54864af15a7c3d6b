/* The commands that only report: status, stats, top, explain and floods. */
#include "cli/command.h"
#include "kernel/change/find.h"
#include "kernel/load/clock.h"
#include "kernel/load/snapshot.h"
#include "report/explanation.h"
#include "report/figures.h"
#include "report/flood.h"
#include "report/moment.h"
#include "report/stats.h"
#include "report/status.h"
#include "report/top.h"
#include "report/top_live.h"
#include "util/memory.h"

#define CLEAR_SCREEN "\033[H\033[J"

enum {
    OPTION_WATCH = OPTION_FIRST,
    OPTION_PER,
    OPTION_ROWS,
    OPTION_BY,
    OPTION_SUBJECT,
    OPTION_SINCE,
};

enum {
    PLAIN_ROWS = 50
};

static enum result warn_of_strays(const struct limiter *limiter)
{
    CLEANUP(strays_free) struct strays strays = {0};

    TRY(strays_find(limiter, &strays));
    for (size_t i = 0; i < strays.count; i++)
        warning("%s still enforces the policy of a limiter whose pins were deleted; attach it "
                "again, or detach it",
                strays.items[i].name);
    return RESULT_OK;
}

static enum result run_status(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(policy_status_free) struct policy_status policy = {0};
    struct status status;

    TRY(limiter_find(call->pin_dir, ACCESS_READ, &limiter));
    TRY(warn_of_strays(limiter));
    if (!limiter_is_loaded(limiter))
        return limiter_missing(limiter);
    TRY(status_gather(limiter, &status));
    status_count_unused(&status);
    TRY(policy_status_gather(limiter, &policy));
    if (option(call, OPTION_JSON))
        json_print(status_json(&status, &policy));
    else
        status_print(&status, &policy, stdout);
    return RESULT_OK;
}

const struct command status_command = {
    .name = "status",
    .summary = "Show rates, any flood, losses and interfaces (the default)",
    .help = "Show whether there is a flood, what regulars and new clients are losing, and how the "
            "limiter stands.\vExamples:\n"
            "  xdplimit status\n"
            "  xdplimit status --json | jq .sources.tracked",
    .options = (const struct argp_option[]){JSON_OPTION, {0}},
    .run = run_status,
};

static enum result watch_stats(struct limiter **limiter, bool json)
{
    struct stats now, earlier;

    for (bool first = true;; first = false, earlier = now) {
        TRY(limiter_follow(limiter));
        TRY(stats_gather(*limiter, &now));
        if (json) {
            json_print_line(stats_json(&now));
        } else {
            fputs(isatty(STDOUT_FILENO) ? CLEAR_SCREEN : (first ? "" : "\n"), stdout);
            stats_print(&now, first ? &now : &earlier, stdout);
        }
        if (fflush(stdout))
            return FAIL("cannot write the output: %m");
        sleep(1);
    }
}

static enum result run_stats(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    struct stats stats;

    TRY(limiter_open(call->pin_dir, ACCESS_READ, &limiter));
    if (option(call, OPTION_WATCH))
        return watch_stats(&limiter, option(call, OPTION_JSON));
    TRY(stats_gather(limiter, &stats));
    if (option(call, OPTION_JSON))
        json_print(stats_json(&stats));
    else
        stats_print(&stats, NULL, stdout);
    return RESULT_OK;
}

const struct command stats_command = {
    .name = "stats",
    .summary = "Show what passed and what was dropped, by reason and rule",
    .help = "Show the counters since the limiter was loaded.\vExamples:\n"
            "  xdplimit stats --watch\n"
            "  xdplimit stats --json | jq .dropped.packets\n"
            "  bpftool map dump name xdplimit_stats",
    .options =
        (const struct argp_option[]){
            {"watch", OPTION_WATCH, NULL, 0, "Again each second, with rates; JSON is a line each",
             0},
            JSON_OPTION,
            {0},
        },
    .run = run_stats,
};

static enum result run_top(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(top_free) struct top top = {0};
    CLEANUP(groups_free) struct groups groups = {0};
    struct grouping grouping = NO_GROUPING;
    size_t rows = option(call, OPTION_JSON) ? SIZE_MAX : PLAIN_ROWS;

    if (option(call, OPTION_PER))
        TRY(grouping_parse(option(call, OPTION_PER), &grouping));
    TRY(rows_parse(option(call, OPTION_ROWS), &rows));
    if (option(call, OPTION_BY))
        TRY(groups_set_fields(&groups, option(call, OPTION_BY)));
    TRY(limiter_open(call->pin_dir, ACCESS_READ, &limiter));
    if (groups.field_count)
        TRY(samples_check(policy_in_force(limiter)));
    if (!option(call, OPTION_JSON) && !option(call, OPTION_ROWS) && isatty(STDIN_FILENO) &&
        isatty(STDOUT_FILENO)) {
        bool shown = false;

        TRY(top_live(&limiter, &groups, grouping, &shown));
        if (shown)
            return RESULT_OK;
        warning("this terminal cannot show the live screen; try TERM=xterm");
    }
    TRY(top_sample(limiter, &top));
    if (groups.field_count) {
        groups_rank(&groups, &top, grouping);
        (option(call, OPTION_JSON) ? groups_print_json : groups_print_table)(&groups, rows);
        if (!option(call, OPTION_ROWS) && groups.count > rows)
            printf("and %s lighter groups, which '--rows all' lists\n",
                   count_text(groups.count - rows).text);
        return RESULT_OK;
    }
    top_rank(&top, grouping);
    (option(call, OPTION_JSON) ? top_print_json : top_print_table)(&top, rows);
    if (!option(call, OPTION_JSON) && !option(call, OPTION_ROWS))
        top_print_rest(&top, rows);
    return RESULT_OK;
}

const struct command top_command = {
    .name = "top",
    .summary = "Show who is sending, or what the traffic is",
    .help = "Show the sources seen in the last 10 s: on a terminal as a live screen, by drop rate; "
            "otherwise the first 50 once, by packets dropped. With --by, group all traffic by its "
            "fields, the "
            "largest first."
            "\vFields: proto, port, sport, flags, length, ttl, source, destination, verdict\n\n"
            "Examples:\n"
            "  xdplimit top\n"
            "  xdplimit top --by proto,sport,length\n"
            "  xdplimit top --per /24,/48 --rows 10\n"
            "  xdplimit top --json | jq -r '.sources[0].source'",
    .options =
        (const struct argp_option[]){
            {"by", OPTION_BY, "FIELD,...", 0, "Group all traffic by these", 0},
            PER_OPTION(OPTION_PER),
            {"rows", OPTION_ROWS, "N|all", 0, "Print this many rows once, even on a terminal", 0},
            JSON_OPTION,
            {0},
        },
    .run = run_top,
};

/* No message quotes an argument, which may be an API key pasted by mistake. */
static enum result unknown_client(void)
{
    return BAD_INPUT("that is no address, and no customer in the policy; write an address or a "
                     "prefix, or a customer as 'top' and 'bans' show it: by label, or like "
                     "key:0123456789abcdef. Never give an API key itself");
}

static enum result run_explain(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    CLEANUP(client_free) struct client client = {0};
    CLEANUP(explanation_free) struct explanation explanation = {0};
    struct prefix prefix = {0};

    if (call->count > 1)
        return BAD_INPUT("too many arguments; name one address, or one customer in quotes");

    const bool is_address =
        !option(call, OPTION_SUBJECT) && prefix_parse(call->arguments[0], &prefix) == RESULT_OK;

    TRY(limiter_find(call->pin_dir, ACCESS_READ, &limiter));
    if (!limiter_is_loaded(limiter))
        return is_address ? limiter_missing(limiter) : unknown_client();
    if (is_address) {
        client = client_of_prefix(compiled_untranslate(policy_in_force(limiter), prefix));
        TRY(snapshot_take_around(limiter, prefix_range(client.prefix), &snapshot));
    } else {
        TRY(snapshot_take(limiter, SNAPSHOT_KEYS, &snapshot));
        if ((option(call, OPTION_SUBJECT) ||
             !client_of_customer(snapshot.written, call->arguments[0], &client)) &&
            !client_of_subject(snapshot.written, call->arguments[0], &client))
            return unknown_client();
    }
    TRY(explanation_gather(limiter, &snapshot, &client, &explanation));
    if (option(call, OPTION_JSON))
        json_print(explanation_json(&explanation));
    else
        explanation_print(&explanation, stdout);
    return RESULT_OK;
}

const struct command explain_command = {
    .name = "explain",
    .summary = "Show why an address or a customer is held back, and until when",
    .usage = "ADDRESS\nCUSTOMER\n[--subject] SUBJECT",
    .help = "Show the lists, tiers, bans and rules that apply to an address, a customer or a "
            "subject, what is "
            "left of each budget, and when room returns. It charges nothing.\vExamples:\n"
            "  xdplimit explain 203.0.113.7\n"
            "  xdplimit explain 2001:db8:7::/64 --json\n"
            "  xdplimit explain 'Example Ltd'",
    .options =
        (const struct argp_option[]){
            {"subject", OPTION_SUBJECT, NULL, 0,
             "It is a subject, though it reads like an address or a customer", 0},
            JSON_OPTION,
            {0},
        },
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .run = run_explain,
};

static void print_floods_json(const struct floods *floods, uint64_t first_id)
{
    json_t *all = json_array();

    for (uint64_t id = first_id; id <= floods->log.count; id++) {
        const struct flood flood = flood_with_id(floods, id);

        json_array_append_new(all, flood_json(&flood));
    }
    json_print(json_pack("{so}", "floods", all));
}

static void print_floods_text(const struct floods *floods, uint64_t first_id)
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

static enum result run_floods(const struct call *call)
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
    (option(call, OPTION_JSON) ? print_floods_json : print_floods_text)(floods, first_id);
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
    .run = run_floods,
};
