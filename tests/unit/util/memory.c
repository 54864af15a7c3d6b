#include "util/memory.h"

#include "e2e/harness/assertions.h"

/* The sanitizer checks the capacity, which is implied by the count. */
Test(util_memory, append_after_shrinking)
{
    AUTO_FREE size_t *items = NULL;
    size_t count = 0;

    for (size_t kept = 0; kept < 20; kept++) {
        for (count = kept; count < 70;) {
            const size_t next = count;

            APPEND(items, count, next);
        }
        for (size_t i = 0; i < count; i++)
            if (items[i] != i)
                cr_assert_fail("item %zu was lost", i);
    }
    ASSERT_COUNT(count, 70);
}
