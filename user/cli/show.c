#include "cli/command.h"
#include "kernel/attach/description.h"
#include "policy/grammar/print.h"
#include "util/memory.h"
#include "kernel/change/find.h"

static enum result run(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(policy_free) struct policy *policy = NULL;

    TRY(limiter_open(call->pin_dir, ACCESS_READ, &limiter));
    TRY(limiter_describe(limiter, &policy));
    lines_print(policy->inclusion[INCLUSION_LINES], "# with the statements of: ", stdout);
    policy_print(policy, stdout);
    return RESULT_OK;
}

const struct command show_command = {
    .name = "show",
    .summary = "Print the policy in force",
    .help = "Print the policy in force, as a file that 'apply' takes. The statements of "
            "included files are written out.\vExample:\n"
            "  xdplimit show > policy.conf",
    .run = run,
};
