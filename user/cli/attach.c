#include "cli/enact.h"
#include "util/memory.h"

enum {
    OPTION_LIMIT = OPTION_FIRST,
    OPTION_POLICY,
    OPTION_MODE,
    OPTION_SOURCES,
};

static enum result run(const struct call *call)
{
    char *const limit[] = {"limit", "default", (char *)option(call, OPTION_LIMIT), "otherwise"};
    CLEANUP(change_request_free)
    struct change_request request = {
        .words = limit,
        .loads = true,
        .interfaces = call->arguments,
        .interface_count = call->count,
        .insists = option(call, OPTION_MODE),
    };

    if (option(call, OPTION_LIMIT))
        request.word_count = ARRAY_SIZE(limit);
    if (option(call, OPTION_MODE))
        TRY(attach_mode_parse(option(call, OPTION_MODE), &request.mode));
    TRY(change_request_set_sources(&request, option(call, OPTION_SOURCES)));
    if (option(call, OPTION_POLICY))
        TRY(change_request_read_policy(&request, call, option(call, OPTION_POLICY)));
    return enact(call, &request);
}

const struct command attach_command = {
    .name = "attach",
    .summary = "Start limiting on interfaces",
    .usage = "IFACE...",
    .help =
        "Load the limiter if need be, and attach it. All its interfaces share one policy and one "
        "budget for each source. It goes on with no process running. A pattern also stands for "
        "the interfaces that 'watch' finds later.\vExamples:\n"
        "  xdplimit attach eth0\n"
        "  xdplimit attach eth0 eth1 --limit 1000/s\n"
        "  xdplimit attach 'tap*'\n"
        "  xdplimit attach wg0 --mode tc --policy policy.conf",
    .options =
        (const struct argp_option[]){
            {"limit", OPTION_LIMIT, "RATE", 0, "The same as 'limit default RATE otherwise'", 0},
            {"policy", OPTION_POLICY, "FILE", 0, "Replace the policy with this file's", 0},
            {"mode", OPTION_MODE, "MODE", 0,
             "auto (native XDP where that is faster, else TC), native, generic or tc (default: "
             "auto)",
             0},
            SOURCES_OPTION(OPTION_SOURCES),
            {"force", OPTION_FORCE, NULL, 0, "With --policy, as for 'apply'", 0},
            {0},
        },
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .run = run,
};
