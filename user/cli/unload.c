#include "kernel/attach/unload.h"

#include "cli/command.h"

static enum result run(const struct call *call)
{
    bool removed;

    TRY(limiter_unload(call->pin_dir, option(call, OPTION_FORCE), &removed));
    puts(removed ? "unloaded" : UNCHANGED);
    return RESULT_OK;
}

const struct command unload_command = {
    .name = "unload",
    .summary = "Remove the limiter and all its state",
    .help = "Detach from every interface in every network namespace, and remove the policy, bans "
            "and counters. It works on damaged state too, and leaves saved files alone.\vExample:\n"
            "  xdplimit unload",
    .options =
        (const struct argp_option[]){
            {"force", OPTION_FORCE, NULL, 0,
             "Also detach a limiter with this pin path in another mount namespace", 0},
            {0},
        },
    .run = run,
};
