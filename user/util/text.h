/* Bounded copies of text. Both always end `to` with a NUL, and cut what does not fit. */
#pragma once

#include <stddef.h>

void text_copy(char *to, size_t size, const char *from);

/* Yields valid UTF-8 with no control character: each byte of anything else becomes '?'. */
void text_copy_printable(char *to, size_t size, const char *from);
