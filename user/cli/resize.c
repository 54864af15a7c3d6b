#include "cli/enact.h"
#include "policy/grammar/statement.h"
#include "util/memory.h"
#include "kernel/change/find.h"

static enum result run(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    uint32_t sources;

    TRY(source_count_parse(call->arguments[0], &sources));
    TRY(limiter_open(call->pin_dir, ACCESS_CHANGE, &limiter));
    if (sources != limiter_sources(limiter))
        return enact_size(limiter, sources);
    puts(UNCHANGED);
    return RESULT_OK;
}

const struct command resize_command = {
    .name = "resize",
    .summary = "Change how many sources are tracked, with no gap",
    .usage = "N",
    .help =
        "Track N (source, rule) pairs from now on. The policy, bans, spent budgets and counters "
        "stay, and each packet is judged once.\vExample:\n"
        "  xdplimit resize 1M && xdplimit save",
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run,
};
