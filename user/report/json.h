/* JSON on standard output. */
#pragma once

#include <jansson.h>

/* Both release the value. The second prints one line, for streams. */
void json_print(json_t *value);
void json_print_line(json_t *value);

/* A string of text from outside, which need not be valid UTF-8. */
json_t *json_text(const char *text);

/* Prints and releases a value of any type, and does not end the line. */
void json_print_part(json_t *value);

typedef void (*json_row_printer)(const void *state, size_t index);

/*
 * For an array that is too long to build in memory. Prints and releases the object `head`, with the
 * array `name` as its last member: a row a line.
 */
void json_print_rows(json_t *head, const char *name, size_t count, json_row_printer print,
                     const void *state);
