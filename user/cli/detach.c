#include "cli/command.h"
#include "kernel/events.h"
#include "kernel/links.h"
#include "util/memory.h"

static enum result run(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    bool any = false;

    TRY(limiter_find(call->pin_dir, ACCESS_CHANGE, &limiter));
    for (size_t i = 0; i < call->count; i++)
        if (!if_nametoindex(call->arguments[i]) &&
            link_find(limiter, call->arguments[i]) == NO_LINK)
            return FAIL("there is no interface '%s'; 'xdplimit status' lists those attached",
                        call->arguments[i]);
    for (size_t i = 0; i < call->count; i++) {
        AUTO_FREE char *text = format_text("detached from %s", call->arguments[i]);
        bool detached;

        TRY(link_detach(limiter, call->arguments[i], &detached));
        if (detached)
            puts(text);
        if (detached && limiter->control)
            event_log(limiter, XL_EVENT_INTERFACE, NULL, 0, text);
        any |= detached;
    }
    if (!any)
        puts(UNCHANGED);
    return RESULT_OK;
}

const struct command detach_command = {
    .name = "detach",
    .summary = "Leave interfaces, and keep the policy and counters",
    .usage = "IFACE...",
    .help = "Stop limiting on interfaces. The policy, bans, budgets and counters stay.\vExample:\n"
            "  xdplimit detach eth1",
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .run = run,
};
