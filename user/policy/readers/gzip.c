#include "policy/readers/gzip.h"

#include <errno.h>
#include <stdint.h>
#include <sys/param.h>
#include <zlib.h>

#include "util/memory.h"

enum {
    GZIP_FIRST_BYTE = 0x1f, /* starts neither text nor a capture */
    GZIP_WINDOW_BITS = MAX_WBITS + 16,
};

struct gzip {
    FILE *packed;
    z_stream stream;
    bool ended; /* a member has, and another may follow */
    uint8_t input[16 << 10];
};

static ssize_t gzip_read(void *cookie, char *buffer, size_t size)
{
    struct gzip *gzip = cookie;
    z_stream *stream = &gzip->stream;
    const uInt room = MIN(size, UINT_MAX);

    stream->next_out = (uint8_t *)buffer;
    stream->avail_out = room;
    while (stream->avail_out == room) {
        if (!stream->avail_in) {
            stream->next_in = gzip->input;
            stream->avail_in = fread(gzip->input, 1, sizeof(gzip->input), gzip->packed);
        }
        if (ferror(gzip->packed))
            return -1;
        if (gzip->ended && !stream->avail_in)
            return 0;
        if (gzip->ended)
            inflateReset(stream);

        const int status = inflate(stream, Z_NO_FLUSH);
        gzip->ended = status == Z_STREAM_END;
        if (status != Z_OK && !gzip->ended) {
            errno = EBADMSG;
            return -1;
        }
    }
    return room - stream->avail_out;
}

static int gzip_close(void *cookie)
{
    struct gzip *gzip = cookie;

    inflateEnd(&gzip->stream);
    free(gzip);
    return 0;
}

FILE *gzip_open(FILE *packed)
{
    if (ungetc(getc(packed), packed) != GZIP_FIRST_BYTE)
        return NULL;

    struct gzip *gzip = allocate(1, sizeof(*gzip));
    FILE *unpacked =
        fopencookie(gzip, "r", (cookie_io_functions_t){.read = gzip_read, .close = gzip_close});

    gzip->packed = packed;
    /* Both fail only for lack of memory. */
    if (!unpacked || inflateInit2(&gzip->stream, GZIP_WINDOW_BITS) != Z_OK)
        abort();
    return unpacked;
}
