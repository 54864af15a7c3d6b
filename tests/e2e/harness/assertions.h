/* Assertions that show the values when they fail. */
#pragma once

#include <criterion/criterion.h>
#include <string.h>

#include "lab/fail.h"

#define ASSERT_CONTAINS(whole, part)                                                               \
    do {                                                                                           \
        const char *searched = (whole);                                                            \
        cr_assert(strstr(searched, part), "expected '%s' in:\n%s", part, searched);                \
    } while (0)

#define ASSERT_LACKS(whole, part)                                                                  \
    do {                                                                                           \
        const char *searched = (whole);                                                            \
        cr_assert(!strstr(searched, part), "expected no '%s' in:\n%s", part, searched);            \
    } while (0)

#define ASSERT_TEXT(actual, expected)                                                              \
    do {                                                                                           \
        const char *got = (actual), *wanted = (expected);                                          \
        cr_assert(strcmp(got, wanted) == 0, "expected:\n%s\ngot:\n%s", wanted, got);               \
    } while (0)

#define ASSERT_COUNT(actual, expected)                                                             \
    do {                                                                                           \
        const long long got = (actual), wanted = (expected);                                       \
        cr_assert(got == wanted, "%s is %lld, not %lld", #actual, got, wanted);                    \
    } while (0)

#define ASSERT_BETWEEN(actual, least, most)                                                        \
    do {                                                                                           \
        const long long got = (actual), low = (least), high = (most);                              \
        cr_assert(got >= low && got <= high, "%s is %lld, not %lld to %lld", #actual, got, low,    \
                  high);                                                                           \
    } while (0)
