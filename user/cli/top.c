#include "report/top.h"

#include "cli/command.h"
#include "report/figures.h"
#include "report/top_live.h"
#include "util/memory.h"
#include "kernel/change/find.h"

enum {
    OPTION_PER = OPTION_FIRST,
    OPTION_ROWS,
    OPTION_BY,
};

enum {
    PLAIN_ROWS = 50
};

static enum result run(const struct call *call)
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
    .run = run,
};
