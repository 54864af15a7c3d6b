#include "kernel/state/floods.h"

#include <string.h>

#include "util/memory.h"

enum {
    READ_TRIES = 100,
    WATCH_PATIENCE_MS = 2000,
    OUTGROWN_SECONDS = 2, /* as new rules and reserves take a moment to settle */
};

static struct xl_flood_log *log_of(const struct limiter *limiter)
{
    return limiter->mapped[MAP_FLOOD_LOG].bytes;
}

/* Returns false if a second was being closed meanwhile. */
static bool copy_log(const struct xl_flood_log *log, struct xl_flood_log *copy)
{
    const uint64_t second = __atomic_load_n(&log->second, __ATOMIC_ACQUIRE);

    memcpy(copy, log, sizeof(*copy));
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return __atomic_load_n(&log->next_second, __ATOMIC_RELAXED) == second;
}

struct floods *floods_read(const struct limiter *limiter)
{
    struct floods *floods = allocate(1, sizeof(*floods));
    struct xl_flood_log *log = &floods->log;

    floods->second = limiter_now_ms(limiter) / 1000;
    for (unsigned tries = 1; !copy_log(log_of(limiter), log) && tries < READ_TRIES; tries++)
        continue;
    floods->second = xl_max(floods->second, log->second);
    if (log->second + 1 == floods->second)
        floods->recent = log->open;
    else if (log->last_second + 1 == floods->second)
        floods->recent = log->last;
    xl_close_second(log);

    struct xl_flood *flood = xl_flood_of_second(log);

    if (flood)
        xl_flood_add(flood, &log->last, log->last_second);
    return floods;
}

uint64_t floods_first_id(const struct floods *floods)
{
    return xl_excess(floods->log.count, XL_FLOODS) + 1;
}

struct flood flood_with_id(const struct floods *floods, uint64_t id)
{
    const struct xl_flood *record = &floods->log.floods[id % XL_FLOODS];

    if (id < floods_first_id(floods) || id > floods->log.count)
        return (struct flood){.is_over = true};
    return (struct flood){id, xl_flood_is_over(record, floods->second), *record};
}

bool flood_is_outgrown(const struct flood *flood)
{
    return xl_max(flood->record.hurting_seconds, flood->record.leaking_seconds) >= OUTGROWN_SECONDS;
}

void floods_note_told(const struct limiter *limiter, struct xl_told told)
{
    log_of(limiter)->told = told;
}

void floods_note_watched(const struct limiter *limiter)
{
    log_of(limiter)->watched_ms = limiter_now_ms(limiter);
}

bool floods_are_watched(const struct limiter *limiter)
{
    return limiter_now_ms(limiter) < log_of(limiter)->watched_ms + WATCH_PATIENCE_MS;
}
