#include "view/view.h"

#include <string.h>

#include "kernel/change/find.h"
#include "util/memory.h"
#include "util/text.h"
#include "util/uptime.h"

/* Trying again may take as long as verifying a program. */
enum {
    FAULT_BACKOFF_MS = 1000
};

static void key_source_close(struct key_source *source)
{
    mapping_close(&source->mapping);
    *source = (struct key_source){0};
}

/* Empty if the bank has moved on. A document never changes, and lasts while it is mapped. */
static struct mapping map_document(const struct limiter *limiter, uint64_t generation)
{
    struct mapping mapping = {0};

    if (files_open(limiter, generation, &mapping, &(struct document){0}) != RESULT_OK ||
        generation_in_force(limiter) != generation)
        mapping_close(&mapping);
    return mapping;
}

/* NULL if the document is too short to end with that many. */
static const char *last_bytes(const struct mapping *mapping, size_t count)
{
    if (mapping->size < sizeof(struct lists_header) + count)
        return NULL;
    return (const char *)mapping->bytes + mapping->size - count;
}

static bool ends_alike(const struct key_source *source, const struct mapping *document)
{
    const char *before = last_bytes(&source->mapping, source->key_bytes);
    const char *now = last_bytes(document, source->key_bytes);

    return before && now && memcmp(before, now, source->key_bytes) == 0;
}

static bool has_lists_like(const struct policy *outline, const struct policy *previous)
{
    if (outline->key_list_count != previous->key_list_count)
        return false;
    for (size_t i = 0; i < outline->key_list_count; i++)
        if (outline->key_lists[i].unread != previous->key_lists[i].count ||
            outline->key_lists[i].amount_count != previous->key_lists[i].amount_count)
            return false;
    return true;
}

static void move_keys(struct policy *previous, struct policy *outline)
{
    for (size_t i = 0; i < outline->key_list_count; i++) {
        struct key_list *from = &previous->key_lists[i], *to = &outline->key_lists[i];

        to->keys = from->keys;
        to->count = from->count;
        to->amounts = from->amounts;
        to->starts = from->starts;
        from->starts = NULL;
        from->keys = NULL;
        from->amounts = NULL;
        from->count = to->unread = 0;
    }
}

static bool take_with_same_keys(const struct limiter *limiter, struct snapshot *previous,
                                struct key_source *source, struct snapshot *snapshot)
{
    const uint64_t generation = generation_in_force(limiter);
    struct mapping document = map_document(limiter, generation);
    const bool is_alike = ends_alike(source, &document);

    mapping_close(&source->mapping);
    source->mapping = document;
    if (!is_alike || snapshot_take(limiter, SNAPSHOT_OUTLINE, snapshot) != RESULT_OK ||
        snapshot->generation != generation || !has_lists_like(snapshot->written, previous->written))
        return false;
    move_keys(previous->written, snapshot->written);
    return true;
}

/*
 * As snapshot_take() at the depth SNAPSHOT_KEYS, but keys that are stored as they were move over
 * from `previous`, which is then only good for freeing. `source` goes from the one to the other.
 */
static enum result snapshot_take_after(const struct limiter *limiter, struct snapshot *previous,
                                       struct key_source *source, struct snapshot *snapshot)
{
    if (source->key_bytes && take_with_same_keys(limiter, previous, source, snapshot))
        return RESULT_OK;
    snapshot_free(snapshot);
    key_source_close(source);
    TRY(snapshot_take(limiter, SNAPSHOT_KEYS, snapshot));
    source->key_bytes = document_key_bytes(snapshot->written);
    if (source->key_bytes)
        source->mapping = map_document(limiter, snapshot->generation);
    return RESULT_OK;
}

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
