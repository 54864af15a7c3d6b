#include "kernel/attach/unload.h"

#include "cli/command.h"
#include "store/checkpoint.h"
#include "util/memory.h"
#include "kernel/change/find.h"

/* NULL if it has none, or if its state is past reading. */
static char *find_store(const char *pin_dir, uint64_t *limiter_id)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;

    if (limiter_open(pin_dir, ACCESS_READ, &limiter) != RESULT_OK)
        return NULL;
    *limiter_id = limiter_loaded_utc_ms(limiter);
    return store_path_for_bans(limiter);
}

static enum result run(const struct call *call)
{
    uint64_t limiter_id = 0;
    AUTO_FREE char *store = find_store(call->pin_dir, &limiter_id);
    bool removed;

    TRY(limiter_unload(call->pin_dir, option(call, OPTION_FORCE), &removed));
    if (store && checkpoint_mark_unloaded(store, limiter_id) != RESULT_OK)
        warning("its bans may come back: %s", error_message());
    puts(removed ? "unloaded" : UNCHANGED);
    return RESULT_OK;
}

const struct command unload_command = {
    .name = "unload",
    .summary = "Remove the limiter from the kernel",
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
