#include "util/text.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unictype.h>
#include <unistr.h>

void text_copy(char *to, size_t size, const char *from)
{
    const size_t length = strnlen(from, size - 1);

    memmove(to, from, length);
    to[length] = '\0';
}

void text_copy_printable(char *to, size_t size, const char *from)
{
    size_t used = 0;

    while (*from) {
        ucs4_t character = 0;
        const bool is_plain = *from >= ' ' && *from <= '~';
        const int decoded = is_plain ? 1 : u8_strmbtouc(&character, (const uint8_t *)from);
        const bool printable = is_plain || (decoded > 0 && uc_is_print(character) &&
                                            !uc_is_property_bidi_control(character));
        const size_t length = printable ? (size_t)decoded : 1;

        if (used + length >= size)
            break;
        for (size_t i = 0; i < length; i++)
            to[used++] = (char)(printable ? from[i] : '?');
        from += length;
    }
    to[used] = '\0';
}
