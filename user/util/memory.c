#include "util/memory.h"

#include <stdarg.h>

void *allocated(void *memory)
{
    if (!memory) {
        /* Not through stderr, which may be held back. */
        dprintf(STDERR_FILENO, "xdplimit: out of memory\n");
        exit(RESULT_FAILED);
    }
    return memory;
}

void *allocate(size_t count, size_t size)
{
    return allocated(calloc(count ? count : 1, size));
}

void *grow(void *items, size_t count, size_t size)
{
    if (count & (count - 1))
        return items;
    return allocated(reallocarray(items, count ? count * 2 : 1, size));
}

char *format_text(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return allocated(length < 0 ? NULL : text);
}

FILE *memory_stream(char **text, size_t *size)
{
    return allocated(open_memstream(text, size));
}
