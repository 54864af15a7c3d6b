/* Criterion counts a skipped test as passed in silence, and fails a run that logs a warning. */
#pragma once

#include <criterion/criterion.h>
#include <stdio.h>

/* Ends the calling test, and says why. */
#define SKIP(reason, ...)                                                                          \
    do {                                                                                           \
        fprintf(stderr, "[SKIP] %s::%s: " reason "\n", criterion_current_suite->name,              \
                criterion_current_test->name, ##__VA_ARGS__);                                      \
        cr_skip_test();                                                                            \
    } while (0)
