#include "store/backup.h"

#include <errno.h>
#include <string.h>

#include "cli/command.h"
#include "kernel/change/find.h"
#include "kernel/load/limiter.h"
#include "kernel/state/events.h"
#include "report/figures.h"
#include "store/checkpoint.h"
#include "store/release_0_2.h"
#include "store/restore.h"
#include "util/memory.h"

enum {
    OPTION_ONCE = OPTION_FIRST,
    OPTION_STATE_DIR,
    LOCK_PAUSE_MS = 100,
};

#define STATE_DIR_OPTION                                                                           \
    {                                                                                              \
        "state-dir", OPTION_STATE_DIR, "DIR", 0,                                                   \
            "With no file: where the store is (default: the last that was named, "                 \
            "or " DEFAULT_STATE_DIR ")",                                                           \
            0                                                                                      \
    }

static char *counts_text(const char *verb, struct backup_counts counts)
{
    return format_text("%s %s ban%s and %s spent budget%s", verb, count_text(counts.bans).text,
                       plural(counts.bans), count_text(counts.budgets).text,
                       plural(counts.budgets));
}

static enum result check_form(const struct call *call)
{
    const char *state_dir = option(call, OPTION_STATE_DIR);

    if (state_dir && call->count)
        return BAD_INPUT("give a file or --state-dir, but not both");
    if (state_dir && !*state_dir)
        return BAD_INPUT("--state-dir is empty; name a folder, or leave it out");
    return RESULT_OK;
}

/* NULL for another limiter than the default one, unless it is given a folder. */
static const char *state_dir_of(const struct call *call, const struct limiter *limiter)
{
    return option(call, OPTION_STATE_DIR)
               ?: strcmp(limiter->pins.path, DEFAULT_PIN_DIR) ? NULL
                                                              : DEFAULT_STATE_DIR;
}

static enum result open_store(const struct call *call, const struct limiter *limiter,
                              struct store *store)
{
    const char *state_dir = state_dir_of(call, limiter);

    if (state_dir && (option(call, OPTION_STATE_DIR) || !*limiter_backup_dir(limiter)))
        TRY(store_adopt_folder(limiter, state_dir));

    AUTO_FREE char *path = store_path_for_bans(limiter);

    if (!path)
        return BAD_INPUT("the limiter in %s has no store; give it a folder of its own with "
                         "--state-dir, or name a file",
                         limiter->pins.path);
    return store_begin_writing(path, store);
}

static void report_saved(struct backup_counts counts, const char *path)
{
    AUTO_FREE char *text = counts_text("saved", counts);

    say("%s to %s", text, path);
}

/* This is how an `unload` and a restart of the unit start afresh. */
static enum result back_up_none(const struct call *call, const struct limiter *limiter)
{
    const char *state_dir = call->count ? NULL : state_dir_of(call, limiter);
    AUTO_FREE char *path = state_dir ? store_path(limiter->pins.path, state_dir) : NULL;

    if (path)
        TRY(checkpoint_drop_unloaded(path));
    return limiter_missing(limiter);
}

/*
 * Hotplug and bans wait for the limiter's lock, so this holds it only while it reads the limiter,
 * and not while it waits for the store or the disk. They take the two in the other order.
 */
static enum result back_up_to_store(const struct call *call, struct limiter **limiter)
{
    for (;; usleep(LOCK_PAUSE_MS * 1000)) {
        CLEANUP(store_close) struct store store = {0};
        struct backup_counts counts;

        TRY(limiter_follow(limiter));
        TRY(open_store(call, *limiter, &store));
        if (!limiter_try_lock(*limiter))
            continue;

        const enum result result = limiter_find_request_maps(*limiter)
                                       ?: checkpoint_write(*limiter, &store, true, &counts);

        pins_unlock(&(*limiter)->pins);
        TRY(result);
        TRY(store_commit(&store, *limiter));
        report_saved(counts, store.database.path);
        return RESULT_OK;
    }
}

static enum result back_up(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    struct backup_counts counts;

    TRY(check_form(call));
    TRY(limiter_find(call->pin_dir, call->count ? ACCESS_CHANGE : ACCESS_READ, &limiter));
    if (!limiter_is_loaded(limiter))
        return back_up_none(call, limiter);
    if (!call->count)
        return back_up_to_store(call, &limiter);
    TRY(backup_write(limiter, call->arguments[0], &counts));
    report_saved(counts, call->arguments[0]);
    return RESULT_OK;
}

static void report_restored(const struct limiter *limiter, struct backup_counts counts)
{
    AUTO_FREE char *text = counts_text("restored", counts);

    puts(text);
    event_log(limiter, XL_EVENT_POLICY, NULL, 0, text);
}

/* A full or read-only disk must not cost the bans that are on it. */
static enum result restore_unwritable(const struct limiter *limiter, struct backup_counts *counts)
{
    CLEANUP(store_close) struct store store = {0};
    AUTO_FREE char *cause = format_text("%s", error_message());
    AUTO_FREE char *path = store_path_for_bans(limiter);

    if (path && store_begin_reading(path, &store) == RESULT_OK && store.database.version)
        (void)restore_all(limiter, &store, RESTORE_BACKUP, counts);
    return FAIL("%s", cause);
}

/* What is restored becomes this limiter's in the transaction that drops it as another's. */
static enum result restore_store(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(store_close) struct store store = {0};
    struct backup_counts counts = {0};

    TRY(limiter_open(call->pin_dir, ACCESS_CHANGE, &limiter));

    enum result result =
        open_store(call, limiter, &store)
            ?: import_backup(limiter, &store)
            ?: restore_all(limiter, &store,
                           option(call, OPTION_ONCE) ? RESTORE_STORE_ONCE : RESTORE_STORE, &counts)
            ?: checkpoint_write(limiter, &store, false, &(struct backup_counts){0})
            ?: store_commit(&store, limiter);

    if (result == RESULT_FAILED && !store.is_corrupt && !store.damaged_rows) {
        store_close(&store);
        result = restore_unwritable(limiter, &counts);
    }
    if (counts.bans || counts.budgets)
        report_restored(limiter, counts);
    if (store.is_corrupt || store.damaged_rows)
        return FAIL("what was stored is damaged, so bans and budgets may be missing");
    if (result == RESULT_OK && !counts.bans && !counts.budgets)
        puts(UNCHANGED);
    return result;
}

static enum result keep_hand_bans(const struct limiter *limiter)
{
    CLEANUP(store_close) struct store store = {0};
    AUTO_FREE char *path = store_path_for_bans(limiter);

    if (!path)
        return RESULT_OK;
    TRY(store_begin_writing(path, &store));
    TRY(checkpoint_hand_bans(limiter, &store, &(size_t){0}));
    return store_commit(&store, limiter);
}

static enum result restore_file(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(store_close) struct store backup = {0};
    const char *path = call->arguments[0];
    const bool once = option(call, OPTION_ONCE);
    struct backup_counts counts;

    if (once && access(path, F_OK) && errno == ENOENT) {
        puts(UNCHANGED);
        return RESULT_OK;
    }
    TRY(backup_open(path, &backup));
    TRY(limiter_open(call->pin_dir, ACCESS_CHANGE, &limiter));
    if (once && backup_is_of(&backup, limiter)) {
        puts(UNCHANGED);
    } else {
        TRY(restore_all(limiter, &backup, RESTORE_BACKUP, &counts));
        report_restored(limiter, counts);
        if (keep_hand_bans(limiter) != RESULT_OK)
            warning("the bans hold, but would not outlast a crash: %s", error_message());
    }
    return once && unlink(path) ? FAIL("cannot remove %s: %m", path) : RESULT_OK;
}

static enum result restore(const struct call *call)
{
    TRY(check_form(call));
    return call->count ? restore_file(call) : restore_store(call);
}

const struct command backup_command = {
    .name = "backup",
    .summary = "Write bans and spent budgets to the store or a file",
    .usage = "[FILE]",
    .help = "Write every ban and every spent budget to a file, for 'restore'. With no file, bring "
            "the store in the state folder up to date. The policy is in neither: 'save' keeps "
            "that.\vExample:\n"
            "  xdplimit backup /root/limits.backup",
    .options = (const struct argp_option[]){STATE_DIR_OPTION, {0}},
    .most_arguments = 1,
    .run = back_up,
};

const struct command restore_command = {
    .name = "restore",
    .summary = "Add stored bans and spent budgets",
    .usage = "[FILE]",
    .help = "Add the bans and spent budgets in a backup, less the time that has passed. With no "
            "file, add what earlier limiters have left in the store. Rules are matched by name, so "
            "apply the policy first. Nothing is lifted or refunded.\vExample:\n"
            "  xdplimit apply policy.conf && xdplimit restore /root/limits.backup",
    .options =
        (const struct argp_option[]){
            {"once", OPTION_ONCE, NULL, 0,
             "Only what is there and is of an earlier limiter; then remove it", 0},
            STATE_DIR_OPTION,
            {0},
        },
    .most_arguments = 1,
    .run = restore,
};
