#include "report/table.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>
#include <uniwidth.h>

#include "util/memory.h"
#include "util/text.h"

enum {
    CELL_SIZE = 512
};

void table_cell(struct table *table, const char *format, ...)
{
    char text[CELL_SIZE], printable[CELL_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    text_copy_printable(printable, sizeof(printable), text);
    APPEND(table->cells, table->count, format_text("%s", printable));
}

void table_row(struct table *table, const char *cells)
{
    for (size_t length; *cells; cells += length + (cells[length] != '\0')) {
        length = strcspn(cells, "\t");
        table_cell(table, "%.*s", (int)length, cells);
    }
}

int width_of(const char *text)
{
    return u8_strwidth((const uint8_t *)text, "UTF-8");
}

void table_print(const struct table *table, FILE *out)
{
    const size_t columns = strlen(table->alignment);
    AUTO_FREE int *widths = allocate(columns, sizeof(*widths));
    int blanks = 0; /* held back, so that no line ends in any */

    for (size_t i = 0; i < table->count; i++)
        widths[i % columns] = MAX(widths[i % columns], width_of(table->cells[i]));
    for (size_t i = 0; i < table->count; i++) {
        const int padding = widths[i % columns] - width_of(table->cells[i]);
        const bool right = table->alignment[i % columns] == 'r';

        blanks += right ? padding : 0;
        if (*table->cells[i]) {
            fprintf(out, "%*s%s", blanks, "", table->cells[i]);
            blanks = 0;
        }
        blanks += 2 + (right ? 0 : padding);
        if ((i + 1) % columns == 0) {
            fputc('\n', out);
            blanks = 0;
        }
    }
}

void table_free(struct table *table)
{
    for (size_t i = 0; i < table->count; i++)
        free(table->cells[i]);
    free(table->cells);
    table->cells = NULL;
    table->count = 0;
}
