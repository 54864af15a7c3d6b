#include "kernel/state/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zlib.h>

#include "kernel/compile/compile.h"
#include "kernel/state/cluster.h"
#include "util/memory.h"

#define MARK   "xdplimit spent 2\n"
#define MARK_1 "xdplimit spent 1\n"

#define ORIGIN_SLOT UINT32_MAX /* of an entry that holds the origin */

enum {
    SHORTEST_DURABLE_MS = 3600 * 1000,
    MARK_SIZE = sizeof(MARK) - 1,
    ORIGIN_1_SIZE = offsetof(struct journal_origin, ledger_id),
    MAX_FRAME_1_SIZE = 65536,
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
_Static_assert(sizeof(struct journal_origin) == 80 && ORIGIN_1_SIZE == 56, "journals are stored");

bool rule_is_durable(const struct xl_rule *rule)
{
    return rule->unit == XL_REQUESTS && rule->limit.period_ms >= SHORTEST_DURABLE_MS;
}

char *journal_folder(const char *state_dir)
{
    return format_text("%s/quotas", state_dir);
}

char *journal_path(const char *folder, const char *rule)
{
    return format_text("%s/%s" JOURNAL_SUFFIX, folder, rule);
}

struct journal_origin journal_origin_of(const struct limiter *limiter,
                                        const struct xl_policy *policy, const struct xl_rule *rule)
{
    return (struct journal_origin){
        .loaded_utc_ms = limiter_loaded_utc_ms(limiter),
        .rule = backup_rule_of(policy, rule),
        .ledger_id = rule->ledger_id,
        .cluster_place = cluster_place_read(limiter),
        .cluster_sender = cluster_sender(limiter),
    };
}

bool journal_fits(const struct journal_origin *origin, const struct xl_rule *rule)
{
    const struct xl_rule former = rule_of_backup(&origin->rule);

    return !strcmp(rule->name, former.name) && rules_count_alike(rule, &former);
}

bool journal_mirrors(const struct journal_origin *origin, const struct limiter *limiter,
                     const struct xl_rule *rule)
{
    return origin->loaded_utc_ms == limiter_loaded_utc_ms(limiter) &&
           (origin->ledger_id ? origin->ledger_id == rule->ledger_id : journal_fits(origin, rule));
}

static uint32_t check_of(const struct frame_head *head, const uint8_t *body)
{
    const size_t from = offsetof(struct frame_head, size);

    return crc32(crc32(0, (const uint8_t *)head + from, sizeof(*head) - from), body, head->size);
}

static struct journal_time time_of(const struct limiter *limiter)
{
    return (struct journal_time){limiter_now_ms(limiter), limiter_utc_ms(limiter)};
}

struct journal_writer journal_writer_of(const char *path, const struct limiter *limiter,
                                        struct journal_origin origin)
{
    return (struct journal_writer){path, limiter, origin, .time = time_of(limiter)};
}

static void write_entry(struct journal_writer *writer, uint32_t slot, const void *bytes,
                        uint8_t size)
{
    const struct entry_head entry = {slot, size};
    struct frame_head head = {.size = sizeof(entry) + size, .time = writer->time};
    uint8_t frame[sizeof(head) + sizeof(entry) + UINT8_MAX], *body = frame + sizeof(head);

    memcpy(mempcpy(body, &entry, sizeof(entry)), bytes, size);
    head.check = check_of(&head, body);
    memcpy(frame, &head, sizeof(head));
    if (writer->error)
        return;
    /* Not "a", which would make a file with no mark in place of one that was removed. */
    if (!writer->out && (writer->out = fopen(writer->path, "r+e")))
        fseek(writer->out, 0, SEEK_END);
    if (!writer->out || !fwrite(frame, sizeof(head) + head.size, 1, writer->out))
        writer->error = errno;
    writer->written += sizeof(head) + head.size;
}

static void write_origin(struct journal_writer *writer)
{
    write_entry(writer, ORIGIN_SLOT, &writer->origin, sizeof(writer->origin));
}

enum result journal_begin_anew(struct journal_writer *writer)
{
    TRY(draft_open(writer->path, FILE_MODE, &writer->draft));
    writer->out = writer->draft.out;
    fputs(MARK, writer->out);
    write_origin(writer);
    return RESULT_OK;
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
    if (record)
        write_entry(writer, slot, record, size_without_zeros(record));
    else
        write_entry(writer, slot, "", 0);
}

enum result journal_commit(struct journal_writer *writer, uint64_t cluster_place)
{
    if (writer->limiter)
        writer->time = time_of(writer->limiter);
    writer->origin.cluster_place = cluster_place;
    write_origin(writer);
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
}

static bool has_mark(struct mapping file, const char *mark)
{
    return memcmp(file.bytes, mark, MARK_SIZE) == 0;
}

/* The body of the frame at `offset`, or NULL if there is no sound one. */
static const uint8_t *frame_at(struct mapping file, size_t offset, struct frame_head *head)
{
    const uint8_t *start = (const uint8_t *)file.bytes + offset;
    const size_t most =
        has_mark(file, MARK_1) ? MAX_FRAME_1_SIZE : sizeof(struct entry_head) + UINT8_MAX;

    if (file.size < offset + sizeof(*head))
        return NULL;
    memcpy(head, start, sizeof(*head));
    if (!head->size || head->size > xl_min(most, file.size - offset - sizeof(*head)))
        return NULL;
    return check_of(head, start + sizeof(*head)) == head->check ? start + sizeof(*head) : NULL;
}

/* False for a frame that holds anything else. */
static bool read_origin(const uint8_t *body, size_t size, struct journal_origin *origin)
{
    const struct entry_head head = {ORIGIN_SLOT, sizeof(*origin)};

    if (size != sizeof(head) + head.size || memcmp(body, &head, sizeof(head)) != 0)
        return false;
    memcpy(origin, body + sizeof(head), head.size);
    return true;
}

/* If the first is damaged, a later one says the same. */
static bool find_origin(struct journal *journal)
{
    struct frame_head head;

    for (size_t offset = MARK_SIZE; offset < journal->file.size;) {
        const uint8_t *body = frame_at(journal->file, offset, &head);

        if (body && read_origin(body, head.size, &journal->origin))
            return true;
        offset += body ? sizeof(head) + head.size : 1;
    }
    return false;
}

static bool find_origin_1(struct journal *journal)
{
    struct frame_head head;
    const uint8_t *body = frame_at(journal->file, MARK_SIZE, &head);

    if (!body || head.size != ORIGIN_1_SIZE)
        return false;
    memcpy(&journal->origin, body, ORIGIN_1_SIZE);
    return true;
}

enum result journal_open(const char *path, struct journal *journal)
{
    AUTO_CLOSE const int fd = open(path, O_RDONLY | O_CLOEXEC);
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
    if ((has_mark(journal->file, MARK) && find_origin(journal)) ||
        (has_mark(journal->file, MARK_1) && find_origin_1(journal)))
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
    const bool is_format_1 = has_mark(journal->file, MARK_1);
    size_t offset = MARK_SIZE + (is_format_1 ? sizeof(struct frame_head) + ORIGIN_1_SIZE : 0);
    bool is_lost = false, is_closed = false;

    while (offset < journal->file.size) {
        struct frame_head head;
        struct journal_origin origin;
        const uint8_t *body = frame_at(journal->file, offset, &head);

        contents->damaged_places += is_lost && body;
        is_lost = !body;
        if (!body) {
            offset++;
            continue;
        }
        contents->time = head.time;
        is_closed = offset > MARK_SIZE && read_origin(body, head.size, &origin);
        if (is_closed)
            contents->cluster_place = origin.cluster_place;
        else
            index_entries(contents, body, body + head.size);
        offset += sizeof(head) + head.size;
    }
    contents->damaged_places += is_lost || (!is_closed && !is_format_1);
    /* With no place that goes with the last entries, their time is the nearest to one. */
    if (!is_closed)
        contents->cluster_place = cluster_place_at(contents->time.utc_ms, 0);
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
