/* The commands that replace a limiter: upgrade and resize. */
#include "cli/command.h"
#include "cli/enact.h"
#include "host/saved.h"
#include "kernel/attach/description.h"
#include "kernel/attach/links.h"
#include "kernel/change/find.h"
#include "kernel/change/replace.h"
#include "kernel/load/snapshot.h"
#include "kernel/state/events.h"
#include "policy/grammar/statement.h"
#include "policy/readers/revocation.h"
#include "util/memory.h"

static void report(const struct limiter *limiter, const struct link_status *link, bool same_code)
{
    AUTO_FREE char *text = format_text(same_code ? "reloaded on %s; the code is " UNCHANGED
                                                 : "upgraded on %s to " XDPLIMIT_VERSION,
                                       link->name);

    say("%s", text);
    event_log(limiter, XL_EVENT_INTERFACE, NULL, 0, text);
}

static enum result upgrade(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    struct link_status links[XL_MAX_LINKS];
    size_t count;
    uint32_t format;

    TRY(limiter_find_any(call->pin_dir, &limiter, &format));
    if (!format)
        return limiter_missing(limiter);

    const bool migrates = format != XL_FORMAT_VERSION;
    bool any = migrates;

    if (migrates) {
        TRY(limiter_replace(limiter, 0));
        say("converted the state from format %u to %d", format, XL_FORMAT_VERSION);
    }
    TRY(links_status(limiter, links, &count));
    for (const struct link_status *link = links; link < links + count; link++) {
        bool same_code = false;

        if (!link_has_program(link)) {
            warning("skipped %s, which is no longer attached", link->name);
            continue;
        }
        if (!migrates)
            TRY(link_upgrade(limiter, link, &same_code));
        report(limiter, link, same_code);
        any = true;
    }
    if (!any)
        puts(UNCHANGED);
    return RESULT_OK;
}

/* The keys in force were read by an earlier release, whose rules may have differed. */
static enum result check_key_files(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};

    TRY(limiter_open(call->pin_dir, ACCESS_READ, &limiter));
    TRY(snapshot_take(limiter, SNAPSHOT_KEYS, &snapshot));
    revocations_foretell(snapshot.written);
    return RESULT_OK;
}

/* Releases before 0.3 kept no copy for a boot that finds the file bad. */
static enum result keep_saved_policy(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(policy_free) struct policy *policy = NULL;

    TRY(limiter_open(call->pin_dir, ACCESS_READ, &limiter));
    TRY(limiter_describe(limiter, &policy));
    policy_drop_rules(policy, rule_is_temporary);

    AUTO_FREE char *text = fallback_text(policy);

    if (limiter_may_save(limiter) && policy_is_saved(policy, DEFAULT_SOURCES))
        fallback_keep(SAVED_POLICY, text);
    return RESULT_OK;
}

static enum result run_upgrade(const struct call *call)
{
    TRY(upgrade(call));
    if (check_key_files(call) != RESULT_OK || keep_saved_policy(call) != RESULT_OK)
        warning("cannot check the policy's files: %s", error_message());
    return RESULT_OK;
}

const struct command upgrade_command = {
    .name = "upgrade",
    .summary = "Swap in this binary's BPF programs, with no gap",
    .help =
        "Replace the running programs with this binary's. Each packet is judged once, by the old "
        "or the new, and all state stays. It names any key file that would lose keys when next "
        "read.\vExample:\n"
        "  make install && xdplimit upgrade",
    .run = run_upgrade,
};

static enum result run_resize(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    uint32_t sources;

    TRY(source_count_parse(call->arguments[0], &sources));
    TRY(limiter_open(call->pin_dir, ACCESS_CHANGE, &limiter));
    if (sources != limiter_sources(limiter))
        return enact_size(limiter, sources);
    puts(UNCHANGED);
    return RESULT_OK;
}

const struct command resize_command = {
    .name = "resize",
    .summary = "Change how many sources are tracked, with no gap",
    .usage = "N",
    .help =
        "Track N (source, rule) pairs from now on. The policy, bans, spent budgets and counters "
        "stay, and each packet is judged once.\vExample:\n"
        "  xdplimit resize 1M && xdplimit save",
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run_resize,
};
