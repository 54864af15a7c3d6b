/*
 * The file that keeps what was spent under one rule. Format 2, in the host's byte order, is a mark
 * and then frames, each with a CRC-32 and one entry: the number of a ledger slot, and the record
 * that it now holds, less the zeros at its end. An entry replaces the earlier ones of its slot, so
 * a damaged frame costs one change of one budget. The origin opens the file and closes each write,
 * which shows where a file was cut.
 *
 * Format 1 has a shorter origin, only at its start, and many entries in a frame.
 */
#pragma once

#include "host/draft.h"
#include "kernel/state/backup_format.h"

#define JOURNAL_SUFFIX ".spent"

struct journal_origin {
    uint64_t loaded_utc_ms; /* tells one limiter from the next */
    struct backup_rule rule;

    /* Format 1 ends here, and reads as zeros. */
    uint32_t ledger_id; /* tells a rule from one that has come back under its name */
    uint32_t unused;
    uint64_t cluster_place;  /* the servers' log is counted in up to here */
    uint64_t cluster_sender; /* and so is all that it has from this sender */
};

/* The limiter's clock, and UTC at the same time. */
struct journal_time {
    uint64_t now_ms;
    uint64_t utc_ms;
};

/* Whether what is spent under a rule of the policy is kept: on requests, for an hour or more. */
bool rule_is_durable(const struct xl_rule *rule);

/* The caller frees these two. */
char *journal_folder(const char *state_dir);
char *journal_path(const char *folder, const char *rule);

struct journal_origin journal_origin_of(const struct limiter *limiter,
                                        const struct xl_policy *policy, const struct xl_rule *rule);

/* Whether a journal was written from the very entries that the limiter has under this rule. */
bool journal_mirrors(const struct journal_origin *origin, const struct limiter *limiter,
                     const struct xl_rule *rule);

/* Whether what it holds means the same under this rule. */
bool journal_fits(const struct journal_origin *origin, const struct xl_rule *rule);

struct journal_writer {
    const char *path;
    const struct limiter *limiter; /* NULL if the time stands still */
    struct journal_origin origin;
    struct journal_time time;
    struct draft draft;
    FILE *out;
    uint64_t written; /* bytes */
    int error;        /* the first errno */
};

/* It adds to the file, and touches that only once there is something to add. */
struct journal_writer journal_writer_of(const char *path, const struct limiter *limiter,
                                        struct journal_origin origin);

/* To replace the file instead, call this first. */
enum result journal_begin_anew(struct journal_writer *writer);

/* `record` is NULL for a slot that no longer holds one. */
void journal_add(struct journal_writer *writer, uint32_t slot, const struct record *record);

/*
 * Notes the place in the servers' log, and waits for the disk. After a failure, the file takes no
 * more until it is replaced.
 */
enum result journal_commit(struct journal_writer *writer, uint64_t cluster_place);
void journal_writer_close(struct journal_writer *writer);

enum journal_state {
    JOURNAL_MISSING,
    JOURNAL_FOREIGN, /* of another program or format, or damaged past telling */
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
    uint64_t cluster_place;   /* of the last write */
    size_t damaged_places;    /* an end that is missing is one */
    const uint8_t **entries;  /* by slot: the last, or NULL */
    size_t slots;
};

/* They point into the journal, which must be sound. */
void journal_read(const struct journal *journal, struct journal_contents *contents);
void journal_contents_free(struct journal_contents *contents);

/* False if the slot holds none. */
bool journal_record(const struct journal_contents *contents, size_t slot, struct record *record);
