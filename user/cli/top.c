#include "report/top.h"

#include "cli/rows.h"
#include "report/top_live.h"
#include "util/memory.h"

enum {
    OPTION_PER = OPTION_FIRST,
    OPTION_ROWS,
};

static enum result run(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(top_free) struct top top = {0};
    struct grouping grouping = NO_GROUPING;
    size_t rows = SIZE_MAX;

    if (option(call, OPTION_PER))
        TRY(grouping_parse(option(call, OPTION_PER), &grouping));
    TRY(rows_parse(option(call, OPTION_ROWS), &rows));
    TRY(limiter_open(call->pin_dir, ACCESS_READ, &limiter));
    if (!option(call, OPTION_JSON) && !option(call, OPTION_ROWS) && isatty(STDIN_FILENO) &&
        isatty(STDOUT_FILENO)) {
        bool shown = false;

        TRY(top_live(&limiter, grouping, &shown));
        if (shown)
            return RESULT_OK;
        warning("this terminal cannot show the live screen; try TERM=xterm");
    }
    TRY(top_sample(limiter, &top));
    top_rank(&top, grouping);
    (option(call, OPTION_JSON) ? top_print_json : top_print_table)(&top, rows);
    return RESULT_OK;
}

const struct command top_command = {
    .name = "top",
    .summary = "Show who is sending, the most dropped first",
    .help = "Show the sources seen in the last 10 s: on a terminal as a live screen, by drop rate; "
            "otherwise once, by packets dropped.\vExamples:\n"
            "  xdplimit top\n"
            "  xdplimit top --per /24,/48 --rows 10\n"
            "  xdplimit top --json | jq -r '.sources[0].source'",
    .options =
        (const struct argp_option[]){
            PER_OPTION(OPTION_PER),
            {"rows", OPTION_ROWS, "N|all", 0, "Print this many rows once, even on a terminal", 0},
            JSON_OPTION,
            {0},
        },
    .run = run,
};
