/* Files of JSON or JSON Lines, one value at a time, in bounded memory. */
#pragma once

#include <jansson.h>

#include "policy/readers/line_reader.h"
#include "policy/readers/selection.h"

/* Whether what comes next is JSON. A title may start with a bracket too: [Blocked networks]. */
bool json_comes_next(const struct line_reader *reader);

/* The caller releases `value`, which is NULL at the end. */
enum result json_read_next(struct line_reader *reader, json_t **value);

/* The member that `name` names as heading_is() compares, or by a path like "a.b"; else NULL. */
json_t *json_member(json_t *object, const char *name);

enum {
    SCALAR_TEXT_SIZE = 32
};

/* A string's text, or a number or truth value written into `text`; else "". */
const char *json_scalar_text(const json_t *value, char text[SCALAR_TEXT_SIZE]);

/* condition_accepts() for a value, or for any in an array. */
bool json_meets(struct condition *condition, const json_t *value);
