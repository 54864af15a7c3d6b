/*
 * Text as people save it: any line ending, with or without a byte order mark, in UTF-8 or UTF-16,
 * perhaps packed with gzip. Input that never ends is refused in bounded time and memory.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "util/error.h"

enum {
    READER_MAX_LINE = 1 << 20,
    READER_MAX_LINES = 8000000,
    READER_MAX_BYTES = 256 << 20,
    READER_MAX_UTF16_BYTES = 64 << 20, /* decoded in one piece */
};

struct line_reader {
    const char *name;
    size_t number;      /* of the line last read from */
    size_t unended;     /* that of the last line, once read, if it has no ending */
    enum result result; /* why reading stopped early; the message is set */

    FILE *in; /* NULL once it has no more */
    FILE *unpacked;
    char *chunk;
    size_t chunk_size;
    size_t chunk_used;
    size_t total;
    int previous;
    char *line;
    size_t line_size;
};

/* Borrows `in` and `name`. */
struct line_reader line_reader_open(FILE *in, const char *name);
void line_reader_free(struct line_reader *reader);

/* The next line without its ending, which the caller may change. NULL at the end or on failure. */
char *line_reader_next(struct line_reader *reader);

/* The next byte, with every line ending as '\n'. EOF at the end or on failure. */
int line_reader_byte(struct line_reader *reader);

/* Some of the text that comes next, for telling formats apart. */
const char *line_reader_preview(const struct line_reader *reader);

/*
 * Returns the reader's own failure, else `result`, and puts "NAME:LINE: " before the message of
 * either.
 */
enum result line_reader_verdict(const struct line_reader *reader, enum result result);
