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

void json_print_rows(json_t *head, const char *name, size_t count, json_row_maker make,
                     const void *state)
{
    json_object_set_new(head, name, json_array());

    AUTO_FREE char *frame = dump(head, JSON_INDENT(2));
    const char *closing = strrchr(frame, ']');

    fwrite(frame, 1, closing - frame, stdout);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *row = dump(make(state, i), 0);

        printf("%s\n    %s", i ? "," : "", row);
    }
    printf("%s%s\n", count ? "\n  " : "", closing);
}
