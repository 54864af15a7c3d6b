#include "report/status.h"

#include "cli/command.h"
#include "util/memory.h"
#include "kernel/change/find.h"

static enum result warn_of_strays(const struct limiter *limiter)
{
    CLEANUP(strays_free) struct strays strays = {0};

    TRY(strays_find(limiter, &strays));
    for (size_t i = 0; i < strays.count; i++)
        warning("%s still enforces the policy of a limiter whose pins were deleted; attach it "
                "again, or detach it",
                strays.items[i].name);
    return RESULT_OK;
}

static enum result run(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(policy_status_free) struct policy_status policy = {0};
    struct status status;

    TRY(limiter_find(call->pin_dir, ACCESS_READ, &limiter));
    TRY(warn_of_strays(limiter));
    if (!limiter_is_loaded(limiter))
        return limiter_missing(limiter);
    TRY(status_gather(limiter, &status));
    status_count_unused(&status);
    TRY(policy_status_gather(limiter, &policy));
    if (option(call, OPTION_JSON))
        json_print(status_json(&status, &policy));
    else
        status_print(&status, &policy, stdout);
    return RESULT_OK;
}

const struct command status_command = {
    .name = "status",
    .summary = "Show rates, any flood, losses and interfaces (the default)",
    .help = "Show whether there is a flood, what regulars and new clients are losing, and how the "
            "limiter stands.\vExamples:\n"
            "  xdplimit status\n"
            "  xdplimit status --json | jq .sources.tracked",
    .options = (const struct argp_option[]){JSON_OPTION, {0}},
    .run = run,
};
