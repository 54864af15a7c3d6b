#include "util/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "util/text.h"

enum {
    MESSAGE_SIZE = 2048
};

static _Thread_local char message[MESSAGE_SIZE];

/* The arguments may point into `to`. */
__attribute__((format(printf, 2, 0))) static void
format_printable(char to[MESSAGE_SIZE], const char *format, va_list arguments)
{
    char text[MESSAGE_SIZE];

    vsnprintf(text, sizeof(text), format, arguments);
    text_copy_printable(to, MESSAGE_SIZE, text);
}

void error_set(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    format_printable(message, format, arguments);
    va_end(arguments);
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

bool is_shortage(int error)
{
    return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS ||
           error == EAGAIN || error == EINTR;
}

void say(const char *format, ...)
{
    char text[MESSAGE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    format_printable(text, format, arguments);
    va_end(arguments);
    puts(text);
}

void warning(const char *format, ...)
{
    char text[MESSAGE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    format_printable(text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "warning: %s\n", text);
}
