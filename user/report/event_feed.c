#include "report/event_feed.h"

#include "kernel/load/snapshot.h"
#include "kernel/state/counters.h"
#include "kernel/state/droppers.h"
#include "util/memory.h"

/* For writers at work, in one read. One that was killed never finishes. */
enum {
    PATIENCE_MS = 200
};

/* The end of a flood is logged late, with the time of its last drop. */
static void add_in_order(struct event_batch *batch, struct xl_event event)
{
    size_t at = batch->count;

    APPEND(batch->items, batch->count, event);
    for (; event.kind == XL_EVENT_FLOOD && event.duration_ms && at &&
           batch->items[at - 1].utc_ms > event.utc_ms + XL_DROPPER_STEP_MS;
         at--)
        batch->items[at] = batch->items[at - 1];
    batch->items[at] = event;
}

enum result event_feed_read(const struct limiter *limiter, struct event_feed *feed,
                            struct event_batch *batch)
{
    droppers_settle(limiter, policy_in_force(limiter), policy_in_force(limiter));

    const uint64_t end = event_count(limiter);
    const uint64_t first_kept = xl_max(feed->next, xl_excess(end, XL_EVENTS));
    unsigned waited_ms = 0;
    struct xl_stats stats;

    *batch = (struct event_batch){.lost = first_kept - feed->next};
    for (feed->next = first_kept; feed->next < end; feed->next++) {
        struct xl_event event;
        enum event_state state;

        while ((state = event_read(limiter, feed->next, &event)) == EVENT_UNFINISHED &&
               waited_ms++ < PATIENCE_MS)
            usleep(1000);
        if (state != EVENT_READ)
            batch->lost++;
        else if (event.utc_ms >= feed->since_utc_ms)
            add_in_order(batch, event);
        else if (!batch->count)
            batch->lost = 0;
    }
    TRY(stats_read(limiter, &stats));
    batch->missed = stats.events_missed - feed->missed;
    feed->missed = stats.events_missed;
    return RESULT_OK;
}

void event_batch_free(struct event_batch *batch)
{
    free(batch->items);
    *batch = (struct event_batch){0};
}
