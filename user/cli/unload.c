#include "kernel/unload.h"

#include "cli/command.h"

static enum result run(const struct call *call)
{
    bool removed;

    TRY(limiter_unload(call->pin_dir, &removed));
    puts(removed ? "unloaded" : UNCHANGED);
    return RESULT_OK;
}

const struct command unload_command = {
    .name = "unload",
    .summary = "Remove the limiter and all its state",
    .help = "Detach from every interface in every network namespace, and remove the policy, bans "
            "and counters. It works on damaged state too, and leaves saved files alone.\vExample:\n"
            "  xdplimit unload",
    .run = run,
};
