#include "view/view.h"

#include <string.h>

#include "util/memory.h"
#include "util/text.h"
#include "util/uptime.h"
#include "kernel/change/find.h"

/* Trying again may take as long as verifying a program. */
enum {
    FAULT_BACKOFF_MS = 1000
};

void view_close(struct view *view)
{
    if (view->snapshot.compiled) {
        snapshot_free(&view->snapshot);
        view->serial++;
    }
    judge_close(&view->judge);
    key_source_close(&view->key_source);
    limiter_close(&view->limiter);
}

static enum result catch_up(struct view *view)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    const struct snapshot previous = view->snapshot;

    /* In this order: the maps for requests are pinned before the policy that needs them. */
    TRY(snapshot_take_after(view->limiter, &view->snapshot, &view->key_source, &snapshot));
    TRY(limiter_find_request_maps(view->limiter));
    TRY(judge_follow(&view->judge, view->limiter, &snapshot));
    view->snapshot = snapshot;
    snapshot = previous;
    view->serial++;
    *view->fault = '\0';
    if (view->on_change)
        view->on_change(view->argument);
    return RESULT_OK;
}

/* Tells of each fault once. */
static bool report_fault(struct view *view, uint64_t backoff_ms)
{
    if (strncmp(view->fault, error_message(), sizeof(view->fault) - 1) != 0)
        warning("%s", error_message());
    text_copy(view->fault, sizeof(view->fault), error_message());
    view_close(view);
    view->next_poll_ms = uptime_ms() + backoff_ms;
    return false;
}

static bool poll_pins(struct view *view)
{
    view->next_poll_ms = uptime_ms() + 1;
    if (view->limiter && limiter_is_current(view->limiter))
        return true;
    view_close(view);
    if (limiter_find(view->pin_dir, ACCESS_READ, &view->limiter) != RESULT_OK)
        return report_fault(view, FAULT_BACKOFF_MS);
    if (limiter_is_loaded(view->limiter))
        return true;
    limiter_missing(view->limiter);
    return report_fault(view, 1);
}

bool view_refresh(struct view *view)
{
    if (view->pin_dir && uptime_ms() >= view->next_poll_ms && !poll_pins(view))
        return false;
    if (!view->limiter)
        return false;
    if (view->snapshot.compiled && view->snapshot.generation == generation_in_force(view->limiter))
        return true;
    return catch_up(view) == RESULT_OK || report_fault(view, FAULT_BACKOFF_MS);
}
