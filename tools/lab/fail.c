#include "lab/fail.h"

#include <err.h>
#include <stdarg.h>

void lab_fail(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    verrx(RESULT_FAILED, format, arguments);
}
