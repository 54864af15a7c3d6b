#include "replay/timeline.h"

#include "xdplimit/base.h"

#define SECOND_MS 1000ULL

/* The ledger keeps times in 48 bits. Only a capture that swings across decades comes near. */
#define LAST_MS (1ULL << 47)

uint64_t timeline_advance(struct timeline *timeline, uint64_t utc_ms)
{
    const uint64_t early_ms = xl_excess(timeline->now_ms, utc_ms + timeline->shift_ms);

    timeline->earliest_utc_ms =
        timeline->started ? xl_min(timeline->earliest_utc_ms, utc_ms) : utc_ms;
    timeline->latest_utc_ms = xl_max(timeline->latest_utc_ms, utc_ms);
    timeline->started = true;
    if (early_ms > SECOND_MS) {
        /* By whole seconds, so that fixed windows of a second keep their edges. */
        timeline->shift_ms += (early_ms + SECOND_MS - 1) / SECOND_MS * SECOND_MS;
        timeline->steps_back++;
    }
    timeline->now_ms = xl_min(xl_max(timeline->now_ms, utc_ms + timeline->shift_ms), LAST_MS);
    return timeline->now_ms;
}
