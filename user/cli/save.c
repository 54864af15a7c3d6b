#include "cli/command.h"
#include "host/saved.h"
#include "kernel/links.h"
#include "kernel/snapshot.h"
#include "util/memory.h"

static enum result run(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    bool changed;

    TRY(limiter_open(call->pin_dir, ACCESS_CHANGE, &limiter));
    TRY(snapshot_take(limiter, SNAPSHOT_WRITTEN, &snapshot));
    links_describe(limiter, snapshot.written);
    TRY(policy_save(snapshot.written, &changed));
    puts(changed ? "saved to " SAVED_POLICY : UNCHANGED);
    return RESULT_OK;
}

const struct command save_command = {
    .name = "save",
    .summary = "Keep the policy in force for the next boot",
    .help = "Write what 'show' prints to " SAVED_POLICY ", which xdplimit.service applies at boot. "
            "The file that was there becomes policy.conf.bak.\vExample:\n"
            "  xdplimit limit web 50/s connections tcp port 443 && xdplimit save",
    .run = run,
};
