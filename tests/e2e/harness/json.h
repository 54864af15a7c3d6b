/* Reads single values out of what programs print. */
#pragma once

/* The integer or string at a path such as "rules.web.dropped.packets", in which an array's element
 * goes by its index or its "name". */
long long json_integer_at(const char *document, const char *path);
const char *json_string_at(const char *document, const char *path);
