#include "report/json_rows.h"

#include <string.h>

#include "util/memory.h"

static char *dump(json_t *value, size_t flags)
{
    char *text = json_dumps(value, flags | JSON_REAL_PRECISION(15));

    json_decref(value);
    if (!text)
        abort();
    return text;
}

void json_print_part(json_t *value)
{
    AUTO_FREE char *text = dump(value, JSON_ENCODE_ANY);

    fputs(text, stdout);
}

void json_print_rows(json_t *head, const char *name, size_t count, json_row_printer print,
                     const void *state)
{
    json_object_set_new(head, name, json_array());

    AUTO_FREE char *frame = dump(head, JSON_INDENT(2));
    const char *closing = strrchr(frame, ']');

    fwrite(frame, 1, closing - frame, stdout);
    for (size_t i = 0; i < count; i++) {
        fputs(i ? ",\n    " : "\n    ", stdout);
        print(state, i);
    }
    printf("%s%s\n", count ? "\n  " : "", closing);
}
