#include "kernel/state/backup.h"

#include <errno.h>

#include "cli/command.h"
#include "host/draft.h"
#include "kernel/state/events.h"
#include "report/figures.h"
#include "util/memory.h"

enum {
    OPTION_ONCE = OPTION_FIRST
};

static char *counts_text(const char *verb, struct backup_counts counts)
{
    return format_text("%s %s ban%s and %s spent budget%s", verb, count_text(counts.bans).text,
                       plural(counts.bans), count_text(counts.budgets).text,
                       plural(counts.budgets));
}

static enum result back_up(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(draft_close) struct draft draft = {0};
    struct backup_counts counts;

    TRY(limiter_open(call->pin_dir, ACCESS_CHANGE, &limiter));
    TRY(draft_open(call->arguments[0], 0600, &draft));
    TRY(backup_write(limiter, draft.out, &counts));
    TRY(draft_commit(&draft, NULL));

    AUTO_FREE char *text = counts_text("saved", counts);

    say("%s to %s", text, call->arguments[0]);
    return RESULT_OK;
}

static enum result restore_into(const struct limiter *limiter, const struct backup *backup)
{
    struct backup_counts counts;

    TRY(backup_restore(backup, limiter, &counts));

    AUTO_FREE char *text = counts_text("restored", counts);

    puts(text);
    event_log(limiter, XL_EVENT_POLICY, NULL, 0, text);
    return RESULT_OK;
}

static enum result restore(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(backup_close) struct backup backup = {0};
    const char *path = call->arguments[0];
    const bool once = option(call, OPTION_ONCE);

    if (once && access(path, F_OK) && errno == ENOENT) {
        puts(UNCHANGED);
        return RESULT_OK;
    }
    TRY(backup_open(path, &backup));
    TRY(limiter_open(call->pin_dir, ACCESS_CHANGE, &limiter));
    if (once && backup_is_of(&backup, limiter))
        puts(UNCHANGED);
    else
        TRY(restore_into(limiter, &backup));
    return once && unlink(path) ? FAIL("cannot remove %s: %m", path) : RESULT_OK;
}

const struct command backup_command = {
    .name = "backup",
    .summary = "Write bans and spent budgets to a file",
    .usage = "FILE",
    .help = "Write every ban and every spent budget to a file, for 'restore'. The policy is not in "
            "it: 'save' keeps that.\vExample:\n"
            "  xdplimit backup /root/limits.backup",
    .least_arguments = 1,
    .most_arguments = 1,
    .run = back_up,
};

const struct command restore_command = {
    .name = "restore",
    .summary = "Add a backup's bans and spent budgets",
    .usage = "FILE",
    .help = "Add the bans and spent budgets in a backup, less the time that has passed. Rules are "
            "matched by name, so apply the policy first. Nothing is lifted or refunded.\vExample:\n"
            "  xdplimit apply policy.conf && xdplimit restore /root/limits.backup",
    .options =
        (const struct argp_option[]){
            {"once", OPTION_ONCE, NULL, 0,
             "Only if the file exists and is of an earlier limiter; then remove it", 0},
            {0},
        },
    .least_arguments = 1,
    .most_arguments = 1,
    .run = restore,
};
