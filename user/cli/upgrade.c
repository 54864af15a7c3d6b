#include "cli/command.h"
#include "kernel/events.h"
#include "kernel/filter.h"
#include "kernel/links.h"
#include "util/memory.h"

static enum result upgrade(struct limiter *limiter, const struct link_status *status)
{
    bool same_code = false;

    if (link_upgrade(limiter, status, &same_code) != RESULT_OK)
        return FAIL("cannot upgrade on %s, where the old program goes on: %s", status->name,
                    error_message());

    AUTO_FREE char *text = format_text(same_code ? "reloaded on %s; the code is " UNCHANGED
                                                 : "upgraded on %s to " XDPLIMIT_VERSION,
                                       status->name);

    say("%s", text);
    event_log(limiter, XL_EVENT_INTERFACE, NULL, 0, text);
    return RESULT_OK;
}

static enum result upgrade_all(struct limiter *limiter)
{
    struct link_status links[XL_MAX_LINKS];
    size_t count;
    bool any = false;

    TRY(links_status(limiter, links, &count));
    for (size_t i = 0; i < count; i++) {
        if (link_has_program(&links[i]))
            TRY(upgrade(limiter, &links[i]));
        else
            warning("skipped %s, which is no longer attached", links[i].name);
        any |= link_has_program(&links[i]);
    }
    if (!any)
        puts(UNCHANGED);
    return RESULT_OK;
}

static enum result run(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;

    TRY(limiter_open(call->pin_dir, ACCESS_CHANGE, &limiter));
    TRY(filter_rebuild(limiter));

    const enum result upgraded = upgrade_all(limiter);

    /* For the sources that the old programs took in meanwhile, even if only some have gone. */
    TRY(filter_rebuild(limiter));
    return upgraded;
}

const struct command upgrade_command = {
    .name = "upgrade",
    .summary = "Swap in this binary's BPF programs, with no gap",
    .help =
        "Replace the running programs with this binary's. Each packet is judged once, by the old "
        "or the new, and all state stays.\vExample:\n"
        "  make install && xdplimit upgrade",
    .run = run,
};
