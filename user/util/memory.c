#include "util/memory.h"

#include <stdarg.h>

static void *present(void *memory)
{
    if (!memory) {
        fputs("xdplimit: out of memory\n", stderr);
        exit(RESULT_FAILED);
    }
    return memory;
}

void *allocate(size_t count, size_t size)
{
    return present(calloc(count ? count : 1, size));
}

void *grow(void *items, size_t count, size_t size)
{
    if (count & (count - 1))
        return items;
    return present(reallocarray(items, count ? count * 2 : 1, size));
}

char *format_text(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return present(length < 0 ? NULL : text);
}
