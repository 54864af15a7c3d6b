/* What waits for its time, earliest first, and in order of arrival among equals. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct schedule_entry {
    uint64_t due_us;
    uint64_t arrival;
    void *item;
};

/* A binary heap, so heap[0] is next. Zeroed, it is empty. */
struct schedule {
    struct schedule_entry *heap;
    size_t count;
    uint64_t arrivals;
};

void schedule_add(struct schedule *schedule, uint64_t due_us, void *item);

/* The first item that is due by `now_us`, or NULL. */
void *schedule_take(struct schedule *schedule, uint64_t now_us);

void schedule_free(struct schedule *schedule);
