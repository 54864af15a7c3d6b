#include "report/stats.h"

#include "cli/command.h"
#include "util/memory.h"
#include "kernel/change/find.h"

#define CLEAR_SCREEN "\033[H\033[J"

enum {
    OPTION_WATCH = OPTION_FIRST
};

static enum result watch(struct limiter **limiter, bool json)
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

static enum result run(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    struct stats stats;

    TRY(limiter_open(call->pin_dir, ACCESS_READ, &limiter));
    if (option(call, OPTION_WATCH))
        return watch(&limiter, option(call, OPTION_JSON));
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
    .run = run,
};
