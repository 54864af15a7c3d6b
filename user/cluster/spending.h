/* Relaxed sharing: what this host has admitted goes out, and what others have is charged here. */
#pragma once

#include "cluster/message.h"
#include "kernel/state/ledger.h"
#include "view/view.h"

/* The first slot from `slots.first` on with anything unsent, or `slots.end`. Within one table. */
static inline uint32_t next_unsent(const struct limiter *limiter, struct slots slots)
{
    if (slots.first >= slots.end)
        return slots.end;

    const __s32 *counter = ledger_unsent(limiter, slots.first);

    /* Nearly all are 0, so this goes a set at a time. A change that it misses waits a round. */
    while (slots.first < slots.end && !*counter) {
        static const struct xl_unsent none;
        const bool whole_set =
            slots.first % XL_SET_SLOTS == 0 && __builtin_memcmp(counter, &none, sizeof(none)) == 0;
        const uint32_t step = whole_set ? XL_SET_SLOTS : 1;

        slots.first += step;
        counter += step;
    }
    return slots.first;
}

enum {
    FRESH_MS = 1000, /* spending no older than this counts as if it had just happened */
};

struct spending {
    uint64_t fingerprints[XL_MAX_RULES]; /* by rule number; 0 unless it is `shared` */
    uint64_t refunds[XL_MAX_RULES]; /* likewise REFUND_OF(), for a rule that shares requests in any
                                       way */
    uint64_t collected_ms;
    uint32_t rotation;
    uint64_t sent;
    uint64_t received;
    uint64_t waiting; /* keys that the last round had no room for */
    struct spent items[MESSAGE_MOST_ITEMS];
};

/* Call it whenever the view has another policy. */
void spending_adopt(struct spending *spending, const struct xl_policy *compiled);

/*
 * Takes the heaviest of what is unsent out of the kernel, as a message that also has the items in
 * `extra`. The rest stays and grows.
 */
void spending_collect(struct spending *spending, const struct view *view, const struct spent *extra,
                      size_t extra_count, FILE *out);

/* Charges another server's message. Returns how many items it had, and leaves them in `items`. */
size_t spending_impose(struct spending *spending, struct view *view, const void *message,
                       size_t size, uint64_t age_ms);
