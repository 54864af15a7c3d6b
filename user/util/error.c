#include "util/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "util/text.h"

enum {
    MESSAGE_SIZE = 2048
};

static _Thread_local char message[MESSAGE_SIZE];

void error_set(const char *format, ...)
{
    char text[MESSAGE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    text_copy_printable(message, sizeof(message), text);
}

void error_prefix(const char *format, ...)
{
    char prefix[MESSAGE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(prefix, sizeof(prefix), format, arguments);
    va_end(arguments);
    error_set("%s%s", prefix, message);
}

bool error_has_position(void)
{
    int end = 0;

    return sscanf(message, "%*[^: ]:%*[0-9]:%n", &end) >= 0 && end > 0;
}

const char *error_message(void)
{
    return message;
}

void warning(const char *format, ...)
{
    char text[MESSAGE_SIZE];
    char printable[MESSAGE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    text_copy_printable(printable, sizeof(printable), text);
    fprintf(stderr, "warning: %s\n", printable);
}
