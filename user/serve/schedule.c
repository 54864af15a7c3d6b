#include "serve/schedule.h"

#include "util/memory.h"

static bool is_before(const struct schedule_entry *a, const struct schedule_entry *b)
{
    return a->due_us != b->due_us ? a->due_us < b->due_us : a->arrival < b->arrival;
}

void schedule_add(struct schedule *schedule, uint64_t due_us, void *item)
{
    const struct schedule_entry added = {due_us, schedule->arrivals++, item};
    size_t at = schedule->count;

    APPEND(schedule->heap, schedule->count, added);
    for (; at && is_before(&added, &schedule->heap[(at - 1) / 2]); at = (at - 1) / 2)
        schedule->heap[at] = schedule->heap[(at - 1) / 2];
    schedule->heap[at] = added;
}

void *schedule_take(struct schedule *schedule, uint64_t now_us)
{
    struct schedule_entry *heap = schedule->heap;

    if (!schedule->count || heap[0].due_us > now_us)
        return NULL;

    void *item = heap[0].item;
    const struct schedule_entry last = heap[--schedule->count];
    size_t at = 0;

    for (size_t child = 1; child < schedule->count; at = child, child = 2 * at + 1) {
        child += child + 1 < schedule->count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return item;
}

void schedule_free(struct schedule *schedule)
{
    free(schedule->heap);
    *schedule = (struct schedule){0};
}
