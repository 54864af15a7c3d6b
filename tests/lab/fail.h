/* Nothing in the lab returns an error: a failure ends the test, or the tool, that met it. */
#pragma once

#include "util/error.h"

/* tests/support/fail.c has the tests' definition, and tools/lab/fail.c that of the tools. */
_Noreturn void lab_fail(const char *format, ...) PRINTF_LIKE(1);

#define REQUIRE(condition, ...) ((condition) ? (void)0 : lab_fail(__VA_ARGS__))

/* For system calls. */
#define MUST(condition) REQUIRE(condition, "%s:%d: %s: %m", __FILE__, __LINE__, #condition)
