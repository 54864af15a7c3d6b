/* JSON on standard output. */
#pragma once

#include <jansson.h>

/* Both release the value. The second prints one line, for streams. */
void json_print(json_t *value);
void json_print_line(json_t *value);

/* A string of text from outside, which need not be valid UTF-8. */
json_t *json_text(const char *text);
