#include "util/output.h"

#include <stdbool.h>
#include <string.h>

#include "util/memory.h"

struct piece {
    FILE *stream;
    char *bytes;
    size_t size;
};

static struct {
    unsigned depth;
    FILE *out;
    FILE *err;
    struct piece *pieces;
    size_t count;
} held;

static ssize_t keep(void *stream, const char *bytes, size_t size)
{
    const struct piece piece = {stream, memcpy(allocate(size, 1), bytes, size), size};

    APPEND(held.pieces, held.count, piece);
    return (ssize_t)size;
}

/* By lines, so that the two streams keep their order. */
static FILE *stand_in_for(FILE *stream)
{
    FILE *stand_in = allocated(fopencookie(stream, "w", (cookie_io_functions_t){.write = keep}));

    setlinebuf(stand_in);
    return stand_in;
}

void output_hold(void)
{
    if (held.depth++)
        return;
    held.out = stdout;
    held.err = stderr;
    stdout = stand_in_for(held.out);
    stderr = stand_in_for(held.err);
}

void output_release(void)
{
    if (--held.depth)
        return;
    fclose(stdout);
    fclose(stderr);
    stdout = held.out;
    stderr = held.err;
    for (size_t i = 0; i < held.count; i++) {
        fwrite(held.pieces[i].bytes, held.pieces[i].size, 1, held.pieces[i].stream);
        free(held.pieces[i].bytes);
    }
    free(held.pieces);
    held.pieces = NULL;
    held.count = 0;
}
