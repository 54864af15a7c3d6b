#include "report/event_feed.h"

#include "kernel/state/counters.h"
#include "util/memory.h"

/* For writers at work, in one read. One that was killed never finishes. */
enum {
    PATIENCE_MS = 200
};

enum result event_feed_read(const struct limiter *limiter, struct event_feed *feed,
                            struct event_batch *batch)
{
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
            APPEND(batch->items, batch->count, event);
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
