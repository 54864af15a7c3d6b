#include "policy/readers/line_reader.h"

#include <errno.h>
#include <string.h>
#include <uniconv.h>

#include "policy/readers/gzip.h"
#include "util/memory.h"

#define UTF8_MARK "\xef\xbb\xbf"

enum {
    CHUNK_SIZE = 64 << 10,
    FIRST_LINE_SIZE = 128, /* a power of two, as grow() expects */
};

static int stop(struct line_reader *reader, enum result result)
{
    reader->result = result;
    reader->in = NULL;
    reader->chunk_used = reader->chunk_size;
    return EOF;
}

/* Reads until the chunk holds `capacity` bytes. */
static bool fill(struct line_reader *reader, size_t capacity)
{
    if (!reader->in)
        return false;

    const size_t size =
        fread(reader->chunk + reader->chunk_size, 1, capacity - reader->chunk_size, reader->in);
    reader->chunk_size += size;
    reader->chunk[reader->chunk_size] = '\0';
    reader->total += size;
    if (ferror(reader->in) && errno == EBADMSG)
        stop(reader, BAD_INPUT("the gzip data is damaged or cut short; fetch the file again"));
    else if (ferror(reader->in))
        stop(reader, BAD_INPUT("cannot read it: %m; name a readable text file"));
    else if (reader->total > READER_MAX_BYTES)
        stop(reader, BAD_INPUT("the input is over %d MiB; shorten it", READER_MAX_BYTES >> 20));
    else if (reader->chunk_size < capacity)
        reader->in = NULL;
    return reader->chunk_used < reader->chunk_size;
}

static void replace_chunk(struct line_reader *reader, const void *bytes, size_t size,
                          size_t capacity)
{
    char *chunk = allocate(capacity + 1, 1);

    memcpy(chunk, bytes, size);
    free(reader->chunk);
    reader->chunk = chunk;
    reader->chunk_size = size;
}

static void decode_utf16(struct line_reader *reader)
{
    size_t size = 0;

    if (reader->in)
        replace_chunk(reader, reader->chunk, reader->chunk_size, READER_MAX_UTF16_BYTES);
    fill(reader, READER_MAX_UTF16_BYTES);
    if (reader->in)
        stop(reader, BAD_INPUT("the input is over %d MiB of UTF-16; save it as UTF-8",
                               READER_MAX_UTF16_BYTES >> 20));
    if (reader->result != RESULT_OK)
        return;

    AUTO_FREE uint8_t *text = u8_conv_from_encoding("UTF-16", iconveh_question_mark, reader->chunk,
                                                    reader->chunk_size, NULL, NULL, &size);
    if (text)
        replace_chunk(reader, text, size, size);
    else
        stop(reader, BAD_INPUT("cannot decode it as UTF-16: %m; save it as UTF-8"));
}

static size_t mark_length(const char *text)
{
    return strncmp(text, UTF8_MARK, strlen(UTF8_MARK)) == 0 ? strlen(UTF8_MARK) : 0;
}

struct line_reader line_reader_open(FILE *in, const char *name)
{
    FILE *unpacked = gzip_open(in);
    struct line_reader reader = {
        .name = name,
        .in = unpacked ?: in,
        .unpacked = unpacked,
        .chunk = allocate(CHUNK_SIZE + 1, 1),
        .previous = '\n',
        .line = allocate(FIRST_LINE_SIZE, 1),
        .line_size = FIRST_LINE_SIZE,
    };

    if (fill(&reader, CHUNK_SIZE) &&
        (memcmp(reader.chunk, "\xff\xfe", 2) == 0 || memcmp(reader.chunk, "\xfe\xff", 2) == 0))
        decode_utf16(&reader);
    reader.chunk_used += mark_length(line_reader_preview(&reader));
    return reader;
}

void line_reader_free(struct line_reader *reader)
{
    close_stream(&reader->unpacked);
    free(reader->chunk);
    free(reader->line);
}

int line_reader_byte(struct line_reader *reader)
{
    int before;
    int byte;

    do {
        if (reader->chunk_used == reader->chunk_size) {
            reader->chunk_used = reader->chunk_size = 0;
            if (!fill(reader, CHUNK_SIZE))
                return EOF;
        }
        before = reader->previous;
        byte = reader->previous = (unsigned char)reader->chunk[reader->chunk_used++];
    } while (before == '\r' && byte == '\n');

    if ((before == '\n' || before == '\r') && ++reader->number > READER_MAX_LINES)
        return stop(reader, BAD_INPUT("the input is over %d lines; shorten it", READER_MAX_LINES));
    if (!byte)
        return stop(reader, BAD_INPUT("this is not text, as it holds a NUL byte; unpack it, or "
                                      "save it as plain UTF-8"));
    return byte == '\r' ? '\n' : byte;
}

char *line_reader_next(struct line_reader *reader)
{
    size_t length = 0;
    int byte;

    while ((byte = line_reader_byte(reader)) != EOF && byte != '\n') {
        /* The chunk ends in a NUL, so this stays within it. */
        const char *more = reader->chunk + reader->chunk_used;
        const size_t size = strcspn(more, "\r\n");

        if (length + size >= READER_MAX_LINE) {
            stop(reader, BAD_INPUT("the line is over %d MiB; split it", READER_MAX_LINE >> 20));
            break;
        }
        for (; length + size + 1 >= reader->line_size; reader->line_size *= 2)
            reader->line = grow(reader->line, reader->line_size, 1);
        reader->line[length++] = (char)byte;
        memcpy(reader->line + length, more, size);
        length += size;
        reader->chunk_used += size;
    }
    if (reader->result != RESULT_OK || (byte == EOF && !length))
        return NULL;
    reader->line[length] = '\0';
    if (byte == EOF)
        reader->unended = reader->number;
    /* Files joined with cat have marks in the middle. */
    return reader->line + mark_length(reader->line);
}

const char *line_reader_preview(const struct line_reader *reader)
{
    return reader->chunk_used < reader->chunk_size ? reader->chunk + reader->chunk_used : "";
}

enum result line_reader_verdict(const struct line_reader *reader, enum result result)
{
    if (reader->result != RESULT_OK)
        result = reader->result;
    if (result != RESULT_OK && reader->number)
        error_prefix("%s:%zu: ", reader->name, reader->number);
    else if (result != RESULT_OK)
        error_prefix("%s: ", reader->name);
    return result;
}
