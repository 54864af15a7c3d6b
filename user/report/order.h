/* Comparisons that several reports sort by, with the sign of strcmp(). */
#pragma once

#include "kernel/counters.h"

static inline int descending(uint64_t a, uint64_t b)
{
    return (a < b) - (a > b);
}

/* For struct source_count: by subject, then rule. */
static inline int compare_counts(const void *a, const void *b)
{
    const struct source_count *left = a, *right = b;

    return subject_compare(&left->subject, &right->subject)
               ?: descending(right->rule_id, left->rule_id);
}
