#include "traffic/pcapng.h"

#include <inttypes.h>
#include <pcap/dlt.h>
#include <string.h>
#include <sys/param.h>

#include "policy/grammar/print.h"
#include "policy/text/quantity.h"
#include "util/memory.h"

enum block_type {
    BLOCK_INTERFACE = 1,
    BLOCK_OLD_PACKET = 2,
    BLOCK_SIMPLE_PACKET = 3,
    BLOCK_PACKET = 6,
    BLOCK_SECTION = 0x0a0d0d0a,
};

enum block_option {
    OPTION_COMMENT = 1,
    OPTION_INTERFACE_NAME = 2,
    OPTION_APPLICATION = 4,
    OPTION_TIME_RESOLUTION = 9,
    OPTION_TIME_OFFSET = 14,
};

enum {
    BYTE_ORDER_MAGIC = 0x1a2b3c4d,
    BLOCK_FRAME_SIZE = 12, /* the type, and the size before and after the body */
    BINARY_RESOLUTION = 0x80,
    LINKTYPE_RAW = 101,
    LINKTYPE_LOOP = 108,

    INTERFACE_HEAD_SIZE = 8,
    PACKET_HEAD_SIZE = 20,
    MAX_BLOCK_SIZE = 16 << 20, /* as in libpcap */
    MAX_INTERFACES = 1 << 16,
    MICROSECONDS = 1000000,
};

#define WEIGHT_LEAD "; 1 in "

static const struct {
    enum xl_sample_mark mark;
    const char *text;
} mark_texts[] = {
    {XL_SAMPLE_ALLOWED, ", allowed"},
    {XL_SAMPLE_REPLY, ", a reply"},
    {XL_SAMPLE_CONNECTED, ", of an open connection"},
    {XL_SAMPLE_ESTABLISHES, ", ends a handshake"},
};

struct pcapng_interface {
    int link_type;
    uint32_t snap_length; /* 0 for no limit */
    uint64_t ticks_per_second;
    int64_t offset_seconds;
};

struct block {
    uint32_t type;
    const uint8_t *body;
    size_t size;
};

bool pcapng_comes_next(FILE *in)
{
    return ungetc(getc(in), in) == BLOCK_SECTION >> 24;
}

static uint64_t number_at(const struct pcapng *file, const uint8_t *bytes, size_t size)
{
    uint64_t number = 0;

    for (size_t i = 0; i < size; i++)
        number = number << 8 | bytes[file->big_endian ? i : size - 1 - i];
    return number;
}

static enum result read_exactly(struct pcapng *file, uint8_t *bytes, size_t size)
{
    if (fread(bytes, 1, size, file->in) == size)
        return RESULT_OK;
    return ferror(file->in) ? BAD_INPUT("%m") : BAD_INPUT("a block is incomplete");
}

static enum result block_read(struct pcapng *file, struct block *block)
{
    uint8_t head[BLOCK_FRAME_SIZE];

    TRY(read_exactly(file, head, sizeof(head)));
    block->type = number_at(file, head, 4);
    if (block->type == BLOCK_SECTION) {
        file->big_endian = head[8] == BYTE_ORDER_MAGIC >> 24;
        file->in_section = number_at(file, head + 8, 4) == BYTE_ORDER_MAGIC;
        file->interface_count = 0;
    }
    if (!file->in_section)
        return BAD_INPUT("unknown file format");

    const size_t size = number_at(file, head + 4, 4);
    if (size < sizeof(head) || size % 4 || size > MAX_BLOCK_SIZE)
        return BAD_INPUT("a block has the impossible size %zu", size);
    if (size > file->block_room) {
        free(file->block);
        file->block = allocate(file->block_room = size, 1);
    }
    memcpy(file->block, head, sizeof(head));
    TRY(read_exactly(file, file->block + sizeof(head), size - sizeof(head)));
    if (number_at(file, file->block + size - 4, 4) != size)
        return BAD_INPUT("a block ends with another size than it starts with");
    block->body = file->block + 8;
    block->size = size - BLOCK_FRAME_SIZE;
    return RESULT_OK;
}

static enum result resolution_take(uint8_t code, uint64_t *ticks_per_second)
{
    *ticks_per_second = 1;
    for (int power = code & ~BINARY_RESOLUTION; power; power--)
        if (__builtin_mul_overflow(*ticks_per_second, code & BINARY_RESOLUTION ? 2 : 10,
                                   ticks_per_second))
            return BAD_INPUT("an interface has an impossible time resolution");
    return RESULT_OK;
}

static enum result interface_add(struct pcapng *file, struct block block)
{
    if (block.size < INTERFACE_HEAD_SIZE || file->interface_count == MAX_INTERFACES)
        return BAD_INPUT("an interface is incomplete, or one too many");

    /* Of the link types that replay reads, only these two have another number in files. */
    const int type = (int)number_at(file, block.body, 2);
    struct pcapng_interface interface = {
        .link_type = type == LINKTYPE_RAW ? DLT_RAW : (type == LINKTYPE_LOOP ? DLT_LOOP : type),
        .snap_length = number_at(file, block.body + 4, 4),
        .ticks_per_second = MICROSECONDS,
    };

    for (size_t at = INTERFACE_HEAD_SIZE; at + 4 <= block.size;) {
        const uint16_t code = number_at(file, block.body + at, 2);
        const size_t size = number_at(file, block.body + at + 2, 2);
        const uint8_t *value = block.body + at + 4;

        at += 4 + roundup(size, 4);
        if (at > block.size)
            return BAD_INPUT("an option runs past its block");
        if (code == OPTION_TIME_RESOLUTION && size == 1)
            TRY(resolution_take(*value, &interface.ticks_per_second));
        if (code == OPTION_TIME_OFFSET && size == 8)
            interface.offset_seconds = (int64_t)number_at(file, value, size);
    }
    APPEND(file->interfaces, file->interface_count, interface);
    return RESULT_OK;
}

static struct timeval time_of(const struct pcapng_interface *interface, uint64_t ticks)
{
    const uint64_t per_second = interface->ticks_per_second;
    const unsigned __int128 fraction = ticks % per_second;
    time_t seconds = 0;

    if (__builtin_add_overflow(ticks / per_second, interface->offset_seconds, &seconds) ||
        seconds < 0)
        seconds = INT64_MAX;
    return (struct timeval){seconds, (suseconds_t)(fraction * MICROSECONDS / per_second)};
}

/* The text need not end in a NUL. */
static struct sample_remark remark_read(const void *text, size_t size)
{
    AUTO_FREE char *ended = format_text("%.*s", (int)size, (const char *)text);
    const char *lead = strstr(ended, WEIGHT_LEAD);
    struct sample_remark remark = {0};

    if (!lead || !integer_parse(lead + strlen(WEIGHT_LEAD), UINT32_MAX, &remark.weight))
        return (struct sample_remark){0};
    for (size_t i = 0; i < ARRAY_SIZE(mark_texts); i++)
        remark.marks |= strstr(ended, mark_texts[i].text) ? mark_texts[i].mark : 0;
    return remark;
}

/* A sample's comment is its first option. */
static struct sample_remark remark_at(const struct pcapng *file, struct block block, size_t at)
{
    const size_t size = at + 4 <= block.size ? number_at(file, block.body + at + 2, 2) : 0;

    if (!size || at + 4 + size > block.size ||
        number_at(file, block.body + at, 2) != OPTION_COMMENT)
        return (struct sample_remark){0};
    return remark_read(block.body + at + 4, size);
}

static enum result packet_take(struct pcapng *file, struct block block, struct captured *packet)
{
    const bool simple = block.type == BLOCK_SIMPLE_PACKET;
    const size_t head_size = simple ? 4 : PACKET_HEAD_SIZE;

    if (block.size < head_size)
        return BAD_INPUT("a packet's block is incomplete");

    const size_t index =
        simple ? 0 : number_at(file, block.body, block.type == BLOCK_OLD_PACKET ? 2 : 4);
    if (index >= file->interface_count)
        return BAD_INPUT("a packet is from an interface that the file does not describe");

    const struct pcapng_interface *interface = &file->interfaces[index];
    const uint32_t length = number_at(file, block.body + head_size - 4, 4);
    const uint32_t kept =
        simple ? MIN(length, interface->snap_length ? interface->snap_length : length)
               : number_at(file, block.body + 12, 4);
    if (kept > block.size - head_size)
        return BAD_INPUT("a packet runs past its block");
    if (!simple)
        file->time = time_of(interface, number_at(file, block.body + 4, 4) << 32 |
                                            number_at(file, block.body + 8, 4));
    *packet = (struct captured){interface->link_type,
                                file->time,
                                kept,
                                length,
                                block.body + head_size,
                                remark_at(file, block, head_size + roundup(kept, 4))};
    return RESULT_OK;
}

enum result pcapng_next(struct pcapng *file, struct captured *packet)
{
    packet->bytes = NULL;
    while (ungetc(getc(file->in), file->in) != EOF) {
        struct block block;

        TRY(block_read(file, &block));
        if (block.type == BLOCK_INTERFACE)
            TRY(interface_add(file, block));
        if (block.type == BLOCK_PACKET || block.type == BLOCK_SIMPLE_PACKET ||
            block.type == BLOCK_OLD_PACKET)
            return packet_take(file, block, packet);
    }
    return ferror(file->in) ? BAD_INPUT("%m") : RESULT_OK;
}

void pcapng_free(struct pcapng *file)
{
    free(file->interfaces);
    free(file->block);
}

struct part {
    const void *bytes;
    size_t size;
};

static void put_padded(struct part part, FILE *out)
{
    static const uint8_t zeros[4];

    fwrite(part.size ? part.bytes : zeros, 1, part.size, out);
    fwrite(zeros, 1, roundup(part.size, 4) - part.size, out);
}

/* With one option, which is text. The format allows numbers in this machine's byte order. */
static void put_block(enum block_type type, struct part head, struct part data,
                      enum block_option code, const char *text, FILE *out)
{
    const uint16_t option[] = {code, strlen(text)}, end_of_options[] = {0, 0};
    const struct part parts[] = {
        head, data, {option, sizeof(option)}, {text, option[1]}, {end_of_options, 4}};
    uint32_t frame[] = {type, BLOCK_FRAME_SIZE};

    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        frame[1] += roundup(parts[i].size, 4);
    fwrite(frame, sizeof(frame), 1, out);
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        put_padded(parts[i], out);
    fwrite(&frame[1], sizeof(frame[1]), 1, out);
}

static void put_interface(struct sample_file *file, const char *name)
{
    const struct {
        uint16_t link_type;
        uint16_t reserved;
        uint32_t snap_length;
    } head = {DLT_EN10MB, 0, XL_SAMPLE_BYTES};

    put_block(BLOCK_INTERFACE, (struct part){&head, sizeof(head)}, (struct part){0},
              OPTION_INTERFACE_NAME, name, file->out);
    file->interface_count++;
}

/* libpcap refuses a file with no interface, so the first is there for one with no packet. */
struct sample_file sample_file_start(FILE *out)
{
    const struct {
        uint32_t magic;
        uint16_t version[2];
        int64_t length;
    } head = {BYTE_ORDER_MAGIC, {1, 0}, -1};
    struct sample_file file = {.out = out};

    put_block(BLOCK_SECTION, (struct part){&head, sizeof(head)}, (struct part){0},
              OPTION_APPLICATION, "xdplimit " XDPLIMIT_VERSION, out);
    put_interface(&file, "any");
    return file;
}

void sample_file_add(struct sample_file *file, const struct xl_sample *sample,
                     const char *interface, const char *verdict, uint64_t weight)
{
    if (!file->interfaces[sample->link]) {
        put_interface(file, interface);
        file->interfaces[sample->link] = file->interface_count;
    }

    const uint32_t head[] = {file->interfaces[sample->link] - 1, sample->utc_us >> 32,
                             (uint32_t)sample->utc_us, sample->end, sample_wire_size(sample)};
    AUTO_FREE char *comment = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&comment, &size);

    fputs(verdict, out);
    for (size_t i = 0; i < ARRAY_SIZE(mark_texts); i++)
        if (sample->marks & mark_texts[i].mark)
            fputs(mark_texts[i].text, out);
    fprintf(out, WEIGHT_LEAD "%" PRIu64, weight);
    fclose(out);
    put_block(BLOCK_PACKET, (struct part){head, sizeof(head)},
              (struct part){sample->bytes, sample->end}, OPTION_COMMENT, comment, file->out);
}
