#include "quota/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zlib.h>

#include "util/memory.h"

#define MARK "xdplimit spent 1\n"

enum {
    MARK_SIZE = sizeof(MARK) - 1,
    MAX_FRAME_SIZE = 65536,
    MAX_SLOTS = 1 << 28, /* a ledger of 48 GiB */
    FILE_MODE = 0600,
};

struct frame_head {
    uint32_t check; /* of the rest of the frame */
    uint32_t size;  /* of what follows the head */
    struct journal_time time;
};

struct __attribute__((packed)) entry_head {
    uint32_t slot;
    uint8_t size;
};

_Static_assert(sizeof(struct record) <= UINT8_MAX, "an entry's size is one byte");
_Static_assert(sizeof(struct journal_origin) == 56, "journals are stored");

static uint32_t check_of(const struct frame_head *head, const uint8_t *body)
{
    const size_t from = offsetof(struct frame_head, size);

    return crc32(crc32(0, (const uint8_t *)head + from, sizeof(*head) - from), body, head->size);
}

static void write_frame(struct journal_writer *writer, const void *body, uint32_t size)
{
    struct frame_head head = {
        .size = size, .time = {limiter_now_ms(writer->limiter), limiter_utc_ms(writer->limiter)}};

    head.check = check_of(&head, body);
    if (writer->error)
        return;
    /* Not "a", which would make a file with no mark in place of one that was removed. */
    if (!writer->out && (writer->out = fopen(writer->path, "r+e")))
        fseek(writer->out, 0, SEEK_END);
    if (!writer->out || !fwrite(&head, sizeof(head), 1, writer->out) ||
        !fwrite(body, size, 1, writer->out))
        writer->error = errno;
    writer->written += sizeof(head) + size;
}

enum result journal_begin_anew(struct journal_writer *writer, const struct journal_origin *origin)
{
    TRY(draft_open(writer->path, FILE_MODE, &writer->draft));
    writer->out = writer->draft.out;
    fputs(MARK, writer->out);
    write_frame(writer, origin, sizeof(*origin));
    return RESULT_OK;
}

static void finish_frame(struct journal_writer *writer)
{
    if (writer->frame_size)
        write_frame(writer, writer->frame, writer->frame_size);
    writer->frame_size = 0;
}

static uint8_t size_without_zeros(const struct record *record)
{
    const uint8_t *bytes = (const uint8_t *)record;
    uint8_t size = sizeof(*record);

    for (uint64_t word = 0; size; size -= sizeof(word)) {
        memcpy(&word, bytes + size - sizeof(word), sizeof(word));
        if (word)
            break;
    }
    return size;
}

void journal_add(struct journal_writer *writer, uint32_t slot, const struct record *record)
{
    const struct entry_head head = {slot, record ? size_without_zeros(record) : 0};

    if (writer->frame_size + sizeof(head) + head.size > MAX_FRAME_SIZE)
        finish_frame(writer);
    writer->frame = writer->frame ?: allocate(MAX_FRAME_SIZE, 1);

    uint8_t *at = mempcpy(writer->frame + writer->frame_size, &head, sizeof(head));

    if (record)
        memcpy(at, record, head.size);
    writer->frame_size += sizeof(head) + head.size;
}

enum result journal_commit(struct journal_writer *writer)
{
    finish_frame(writer);
    if (!writer->error && writer->draft.out)
        return draft_commit(&writer->draft, NULL);
    if (!writer->error && writer->out && (fflush(writer->out) || fdatasync(fileno(writer->out))))
        writer->error = errno;
    return writer->error ? FAIL("cannot write %s: %s", writer->path, strerror(writer->error))
                         : RESULT_OK;
}

void journal_writer_close(struct journal_writer *writer)
{
    if (writer->out != writer->draft.out)
        close_stream(&writer->out);
    draft_close(&writer->draft);
    free(writer->frame);
}

/* The body of the frame at `offset`, or NULL if there is no sound one. */
static const uint8_t *frame_at(struct mapping file, size_t offset, struct frame_head *head)
{
    const uint8_t *start = (const uint8_t *)file.bytes + offset;

    if (file.size < offset + sizeof(*head))
        return NULL;
    memcpy(head, start, sizeof(*head));
    if (!head->size || head->size > xl_min(MAX_FRAME_SIZE, file.size - offset - sizeof(*head)))
        return NULL;
    return check_of(head, start + sizeof(*head)) == head->check ? start + sizeof(*head) : NULL;
}

enum result journal_open(const char *path, struct journal *journal)
{
    AUTO_CLOSE const int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct frame_head head;
    struct stat status;

    if (fd < 0 && errno == ENOENT)
        return RESULT_OK;
    if (fd < 0 || fstat(fd, &status))
        return FAIL("cannot read %s: %m", path);
    journal->state = JOURNAL_FOREIGN;
    if (status.st_size < MARK_SIZE)
        return RESULT_OK;

    void *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);

    if (bytes == MAP_FAILED)
        return FAIL("cannot read %s: %m", path);
    journal->file = (struct mapping){bytes, status.st_size};

    const uint8_t *origin = frame_at(journal->file, MARK_SIZE, &head);

    if (memcmp(bytes, MARK, MARK_SIZE) != 0 || !origin || head.size != sizeof(journal->origin))
        return RESULT_OK;
    memcpy(&journal->origin, origin, head.size);
    journal->state = JOURNAL_SOUND;
    return RESULT_OK;
}

void journal_close(struct journal *journal)
{
    mapping_close(&journal->file);
}

static void make_room(struct journal_contents *contents, uint32_t slot)
{
    const size_t slots = 2 * ((size_t)slot + 1);
    const uint8_t **entries = allocate(slots, sizeof(*entries));

    if (contents->entries)
        memcpy(entries, contents->entries, contents->slots * sizeof(*entries));
    free(contents->entries);
    contents->entries = entries;
    contents->slots = slots;
}

static void index_entries(struct journal_contents *contents, const uint8_t *at, const uint8_t *end)
{
    for (struct entry_head head; at + sizeof(head) <= end; at += sizeof(head) + head.size) {
        memcpy(&head, at, sizeof(head));
        if (head.slot >= MAX_SLOTS || head.size > sizeof(struct record) ||
            at + sizeof(head) + head.size > end)
            return;
        if (head.slot >= contents->slots)
            make_room(contents, head.slot);
        contents->entries[head.slot] = head.size ? at : NULL;
    }
}

/* Past damage, the next frame is found by its check. */
void journal_read(const struct journal *journal, struct journal_contents *contents)
{
    size_t offset = MARK_SIZE + sizeof(struct frame_head) + sizeof(journal->origin);
    bool is_lost = false;

    while (offset < journal->file.size) {
        struct frame_head head;
        const uint8_t *body = frame_at(journal->file, offset, &head);

        contents->damaged_frames += is_lost && body;
        is_lost = !body;
        offset += body ? sizeof(head) + head.size : 1;
        if (!body)
            continue;
        contents->time = head.time;
        index_entries(contents, body, body + head.size);
    }
}

void journal_contents_free(struct journal_contents *contents)
{
    free(contents->entries);
}

bool journal_record(const struct journal_contents *contents, size_t slot, struct record *record)
{
    const uint8_t *entry = contents->entries[slot];

    if (!entry)
        return false;
    *record = (struct record){0};
    memcpy(record, entry + sizeof(struct entry_head), entry[offsetof(struct entry_head, size)]);
    return true;
}
