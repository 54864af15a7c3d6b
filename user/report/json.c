#include "report/json.h"

#include <string.h>

#include "util/memory.h"
#include "util/text.h"

static char *dump(json_t *value, size_t flags)
{
    char *text = allocated(json_dumps(value, flags | JSON_REAL_PRECISION(15)));

    json_decref(value);
    return text;
}

void json_print(json_t *value)
{
    AUTO_FREE char *text = dump(value, JSON_INDENT(2));

    puts(text);
}

void json_print_line(json_t *value)
{
    json_print_part(value);
    putchar('\n');
}

json_t *json_text(const char *text)
{
    AUTO_FREE char *printable = format_text("%s", text);

    text_copy_printable(printable, strlen(text) + 1, text);
    return json_string(printable);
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
