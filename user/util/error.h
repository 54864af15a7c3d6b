/* Failures are described once, where the cause is known, and printed once, by main(). */
#pragma once

#include <stdbool.h>

/* The values are the program's exit statuses. */
enum result {
    RESULT_OK = 0,
    RESULT_FAILED = 1,
    RESULT_BAD_INPUT = 2,
};

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Replaces the message. Formats take %m, and error_message() as an argument. */
void error_set(const char *format, ...) PRINTF_LIKE(1);

/* Puts context such as "FILE:LINE: " in front of the message. */
void error_prefix(const char *format, ...) PRINTF_LIKE(1);

/* Whether the message starts with "FILE:LINE: ", which editors look for at the start of a line. */
bool error_has_position(void);

/* Safe for a terminal, whatever it quotes. */
const char *error_message(void);

/* Whether an errno says that the process or the machine ran out of something for now. */
bool is_shortage(int error);

/* Prints a line on standard output, safe for a terminal. */
void say(const char *format, ...) PRINTF_LIKE(1);

/* Prints "warning: ..." on standard error at once. */
void warning(const char *format, ...) PRINTF_LIKE(1);

/* A message names the cause, then the remedy: "no interface 'eht0'; list them with 'ip link'". */
#define FAIL(...)      (error_set(__VA_ARGS__), RESULT_FAILED)
#define BAD_INPUT(...) (error_set(__VA_ARGS__), RESULT_BAD_INPUT)

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const enum result tried = (call);                                                          \
        if (tried != RESULT_OK)                                                                    \
            return tried;                                                                          \
    } while (0)
