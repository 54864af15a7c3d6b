#include "cli/command.h"
#include "kernel/links.h"
#include "kernel/snapshot.h"
#include "policy/print.h"
#include "util/memory.h"

static enum result run(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};

    TRY(limiter_open(call->pin_dir, ACCESS_READ, &limiter));
    TRY(snapshot_take(limiter, SNAPSHOT_WRITTEN, &snapshot));
    links_describe(limiter, snapshot.written);
    policy_print(snapshot.written, stdout);
    return RESULT_OK;
}

const struct command show_command = {
    .name = "show",
    .summary = "Print the policy in force",
    .help = "Print the policy in force, as a file that 'apply' takes.\vExample:\n"
            "  xdplimit show > policy.conf",
    .run = run,
};
