/*
 * The file that keeps what was spent under one rule. Format 1, in the host's byte order, is a mark
 * and then frames, each with a CRC-32. The first frame holds the origin, and the others entries:
 * the number of a ledger slot, and the record that it now holds, less the zeros at its end. An
 * entry replaces the earlier ones of its slot, so a frame that is lost or read twice does no harm.
 */
#pragma once

#include "host/draft.h"
#include "kernel/state/backup_format.h"

#define JOURNAL_SUFFIX ".spent"

struct journal_origin {
    uint64_t loaded_utc_ms; /* tells one limiter from the next */
    struct backup_rule rule;
};

/* The limiter's clock, and UTC at the same time. */
struct journal_time {
    uint64_t now_ms;
    uint64_t utc_ms;
};

/* To add to a file, set the first two fields and zero the rest. */
struct journal_writer {
    const char *path;
    const struct limiter *limiter; /* for its clocks */
    struct draft draft;
    FILE *out;
    uint8_t *frame;
    uint32_t frame_size;
    uint64_t written; /* bytes */
    int error;        /* the first errno */
};

/* To replace the file instead, call this first. */
enum result journal_begin_anew(struct journal_writer *writer, const struct journal_origin *origin);

/* `record` is NULL for a slot that no longer holds one. */
void journal_add(struct journal_writer *writer, uint32_t slot, const struct record *record);

/* Waits for the disk. After a failure, the file takes no more until it is replaced. */
enum result journal_commit(struct journal_writer *writer);
void journal_writer_close(struct journal_writer *writer);

enum journal_state {
    JOURNAL_MISSING,
    JOURNAL_FOREIGN, /* of another program or format, or damaged from its start */
    JOURNAL_SOUND,
};

struct journal {
    enum journal_state state;
    struct journal_origin origin;
    struct mapping file;
};

enum result journal_open(const char *path, struct journal *journal);
void journal_close(struct journal *journal);

struct journal_contents {
    struct journal_time time; /* of the last frame */
    size_t damaged_frames;    /* not counting one at the end, which a power cut may leave */
    const uint8_t **entries;  /* by slot: the last, or NULL */
    size_t slots;
};

/* They point into the journal, which must be sound. */
void journal_read(const struct journal *journal, struct journal_contents *contents);
void journal_contents_free(struct journal_contents *contents);

/* False if the slot holds none. */
bool journal_record(const struct journal_contents *contents, size_t slot, struct record *record);
