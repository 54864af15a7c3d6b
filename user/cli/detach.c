#include "cli/command.h"
#include "kernel/attach/links.h"
#include "kernel/state/events.h"
#include "util/memory.h"

enum {
    OPTION_ALL = OPTION_FIRST,
    OPTION_VANISHED,
};

static void report(const struct limiter *limiter, const char *name, bool *any)
{
    AUTO_FREE char *text = format_text("detached from %s", name);

    say("%s", text);
    if (limiter_is_loaded(limiter))
        event_log(limiter, XL_EVENT_INTERFACE, NULL, 0, text);
    *any = true;
}

static enum result detach(struct limiter *limiter, const char *name, bool *any)
{
    bool detached;

    TRY(link_detach(limiter, name, &detached));
    if (detached)
        report(limiter, name, any);
    return RESULT_OK;
}

static enum result detach_named(struct limiter *limiter, const struct call *call, bool *any)
{
    for (size_t i = 0; i < call->count; i++) {
        uint32_t ifindex;

        TRY(interface_index(call->arguments[i], &ifindex));
        if (!ifindex && link_find(limiter, call->arguments[i]) == NO_LINK)
            return FAIL("there is no interface '%s' in this network namespace; 'xdplimit status' "
                        "lists those attached",
                        call->arguments[i]);
    }
    for (size_t i = 0; i < call->count; i++)
        TRY(detach(limiter, call->arguments[i], any));
    return RESULT_OK;
}

static enum result detach_all(struct limiter *limiter, bool *any)
{
    CLEANUP(strays_free) struct strays strays = {0};
    struct link_status links[XL_MAX_LINKS];
    size_t count;

    TRY(strays_find(limiter, &strays));
    TRY(links_status(limiter, links, &count));
    for (size_t i = 0; i < count; i++)
        if (!links[i].elsewhere)
            TRY(detach(limiter, links[i].name, any));
    for (size_t i = 0; i < strays.count; i++)
        TRY(detach(limiter, strays.items[i].name, any));
    return RESULT_OK;
}

/* A name would not do: a deleted container's eth0 is also the name of the host's. */
static enum result forget_vanished(struct limiter *limiter, bool *any)
{
    struct link_status links[XL_MAX_LINKS];
    size_t count;

    TRY(links_status(limiter, links, &count));
    for (size_t i = 0; i < count; i++) {
        if (!link_has_program(&links[i])) {
            link_forget(limiter, links[i].link);
            report(limiter, links[i].name, any);
        }
    }
    return RESULT_OK;
}

static enum result run(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    const bool all = option(call, OPTION_ALL), vanished = option(call, OPTION_VANISHED);
    bool any = false;

    if ((call->count > 0) == (all || vanished))
        return BAD_INPUT(
            "write 'xdplimit detach IFACE...', or give --all or --vanished with no interface");
    TRY(limiter_find(call->pin_dir, ACCESS_CHANGE, &limiter));
    TRY(all ? detach_all(limiter, &any) : detach_named(limiter, call, &any));
    if (vanished)
        TRY(forget_vanished(limiter, &any));
    if (!any)
        puts(UNCHANGED);
    return RESULT_OK;
}

const struct command detach_command = {
    .name = "detach",
    .summary = "Leave interfaces, and keep the policy and counters",
    .usage = "IFACE...\n--all|--vanished",
    .help = "Stop limiting on interfaces. The policy, bans, budgets and counters stay.\vExamples:\n"
            "  xdplimit detach eth1\n"
            "  xdplimit detach --all",
    .options =
        (const struct argp_option[]){
            {"all", OPTION_ALL, NULL, 0, "Every interface of this network namespace", 0},
            {"vanished", OPTION_VANISHED, NULL, 0,
             "Those of any namespace that are gone or have lost their program", 0},
            {0},
        },
    .most_arguments = ANY_NUMBER,
    .run = run,
};
