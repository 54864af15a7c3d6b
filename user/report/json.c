#include "report/json.h"

#include <string.h>

#include "util/memory.h"
#include "util/text.h"

static void print(json_t *value, size_t flags)
{
    json_dumpf(value, stdout, flags | JSON_REAL_PRECISION(15));
    putchar('\n');
    json_decref(value);
}

void json_print(json_t *value)
{
    print(value, JSON_INDENT(2));
}

void json_print_line(json_t *value)
{
    print(value, 0);
}

json_t *json_text(const char *text)
{
    AUTO_FREE char *printable = format_text("%s", text);

    text_copy_printable(printable, strlen(text) + 1, text);
    return json_string(printable);
}
