/* A JSON document with one array that is too long to build in memory. */
#pragma once

#include "report/json.h"

typedef json_t *(*json_row_maker)(const void *state, size_t index);

/* Prints and releases the object `head`, with the array `name` as its last member: a row a line. */
void json_print_rows(json_t *head, const char *name, size_t count, json_row_maker make,
                     const void *state);
