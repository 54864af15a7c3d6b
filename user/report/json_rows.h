/* A JSON document with one array that is too long to build in memory. */
#pragma once

#include "report/json.h"

/* Prints and releases a value of any type, and does not end the line. */
void json_print_part(json_t *value);

typedef void (*json_row_printer)(const void *state, size_t index);

/* Prints and releases the object `head`, with the array `name` as its last member: a row a line. */
void json_print_rows(json_t *head, const char *name, size_t count, json_row_printer print,
                     const void *state);
