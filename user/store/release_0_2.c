/* Both kinds of file are in the host's byte order, and hold the start of `struct record`. */
#include "store/release_0_2.h"

#include <dirent.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zlib.h>

#include "kernel/compile/compiled.h"
#include "kernel/state/cluster.h"
#include "util/memory.h"
#include "util/text.h"

#define BACKUP_MAGIC "xdplimit backup\n"
#define JOURNAL_MARK "xdplimit spent 1\n"

enum {
    DIGEST_SIZE = crypto_generichash_BYTES,
    MARK_SIZE = sizeof(JOURNAL_MARK) - 1,
    MAX_FRAME_SIZE = 65536,
};

/* A backup is this, its rules, bans by hand and records, and then a BLAKE2b digest of all that. */
struct backup_header {
    char magic[sizeof(BACKUP_MAGIC) - 1];
    uint32_t version;
    uint32_t rule_count;
    uint64_t hand_ban_count;
    uint64_t now_ms;
    uint64_t utc_ms;
    uint64_t loaded_utc_ms;
};

struct stored_rule {
    char name[XL_NAME_SIZE];
    uint32_t period_ms;
    uint8_t algorithm, unit, per_total, per_key, key_length[XL_FAMILIES];
    uint8_t leaky, bans_all, per_destination, unused[3];
};

struct stored_ban {
    struct xl_address target;
    uint8_t family, target_length, prefix_length, unused[5];
    char holder[HOLDER_SIZE];
    struct xl_hand_ban terms;
};

/*
 * A journal is its mark and then frames. The first holds the origin, and the others entries: a slot
 * and its record, less the zeros at the end. An entry replaces the earlier ones of its slot.
 */
struct frame_head {
    uint32_t check; /* a CRC-32 of the rest of the frame */
    uint32_t size;  /* of what follows the head */
    uint64_t now_ms;
    uint64_t utc_ms;
};

struct journal_origin {
    uint64_t loaded_utc_ms;
    struct stored_rule rule;
};

struct __attribute__((packed)) entry_head {
    uint32_t slot;
    uint8_t size;
};

_Static_assert(sizeof(struct backup_header) == 56 && sizeof(struct stored_rule) == 48 &&
                   sizeof(struct stored_ban) == 208,
               "release 0.2.0 stored them");

enum result file_map(const char *path, struct mapping *file)
{
    AUTO_CLOSE const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status))
        return BAD_INPUT("cannot read %s: %m", path);
    if (!S_ISREG(status.st_mode))
        return BAD_INPUT("%s is not a file", path);

    void *bytes = status.st_size ? mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;

    if (bytes == MAP_FAILED)
        return FAIL("cannot read %s: %m", path);
    *file = (struct mapping){bytes, status.st_size};
    return RESULT_OK;
}

static struct sheet sheet_of_stored(const struct stored_rule *stored, struct origin origin,
                                    bool of_bans)
{
    char name[XL_NAME_SIZE] = "";
    struct sheet sheet = {
        .origin = origin,
        .rule.key_length = {stored->key_length[XL_IPV4], stored->key_length[XL_IPV6]},
        .rule.unit = stored->unit,
        .rule.per_total = stored->per_total,
        .rule.limit = {.period_ms = stored->period_ms, .algorithm = stored->algorithm},
        .rule.per_key = stored->per_key,
        .rule.per_destination = stored->per_destination,
        .rule.leaky = stored->leaky,
        .bans_all = stored->bans_all,
        .kind = of_bans ? SHEET_BANS : SHEET_BUDGETS,
    };

    memcpy(name, stored->name, sizeof(name) - 1);
    text_copy_printable(sheet.rule.name, sizeof(sheet.rule.name), name);
    return sheet;
}

bool is_backup_1(struct mapping file)
{
    return file.size &&
           !memcmp(file.bytes, BACKUP_MAGIC, xl_min(sizeof(BACKUP_MAGIC) - 1, file.size));
}

struct backup {
    const struct backup_header *header;
    const struct stored_rule *rules;
    const struct stored_ban *bans;
    const char *records;
    size_t record_count;
};

static struct record record_in(const struct backup *backup, size_t number)
{
    struct record record = {0};

    memcpy(&record, backup->records + number * RECORD_SIZE_OF_0_2, RECORD_SIZE_OF_0_2);
    return record;
}

static bool find_parts(struct mapping file, struct backup *backup)
{
    const struct backup_header *header = backup->header = file.bytes;
    uint8_t digest[DIGEST_SIZE];

    if (file.size < sizeof(*header) || header->version != 1 || header->rule_count > XL_MAX_RULES ||
        header->hand_ban_count > MAX_HOLD_ENTRIES)
        return false;

    const size_t others = sizeof(*header) + header->rule_count * sizeof(*backup->rules) +
                          header->hand_ban_count * sizeof(*backup->bans) + DIGEST_SIZE;

    if (file.size < others || (file.size - others) % RECORD_SIZE_OF_0_2)
        return false;
    backup->rules = (const void *)(header + 1);
    backup->bans = (const void *)(backup->rules + header->rule_count);
    backup->records = (const void *)(backup->bans + header->hand_ban_count);
    backup->record_count = (file.size - others) / RECORD_SIZE_OF_0_2;
    crypto_generichash(digest, DIGEST_SIZE, file.bytes, file.size - DIGEST_SIZE, NULL, 0);

    bool is_sound = !memcmp(digest, (char *)file.bytes + file.size - DIGEST_SIZE, DIGEST_SIZE);

    for (size_t i = 0; i < backup->record_count; i++) {
        const struct record record = record_in(backup, i);

        is_sound &= record.rule < header->rule_count && record_is_sound(&record);
    }
    return is_sound;
}

/* The store checks its addresses and lengths as it reads it. */
static enum result put_ban(struct store *store, uint64_t origin, const struct stored_ban *ban)
{
    struct hold hold = {.prefix.length = ban->prefix_length,
                        .target = {ban->target, ban->family, ban->target_length},
                        .terms = ban->terms};

    memcpy(hold.holder, ban->holder, sizeof(hold.holder) - 1);
    hold.terms.reason[sizeof(hold.terms.reason) - 1] = '\0';
    return hold_put(store, origin, &hold);
}

static enum result put_sheet(struct store *store, const struct backup *backup, struct sheet sheet,
                             size_t rule)
{
    struct page page = {0};
    uint32_t number = 0;

    TRY(sheet_renew(store, &sheet));
    for (size_t i = 0; i < backup->record_count; i++) {
        const struct record record = record_in(backup, i);

        if (record.rule == rule && (record.kind == RECORD_BAN) == (sheet.kind == SHEET_BANS))
            TRY(page_append(store, &sheet, &number, &page, &record));
    }
    return page_put(store, &sheet, number, &page);
}

enum result backup_1_read(const char *path, struct mapping file, struct store *store)
{
    struct backup backup;

    if (!find_parts(file, &backup))
        return BAD_INPUT("%s is damaged or cut short; nothing was restored", path);

    const struct backup_header *header = backup.header;
    const struct origin origin = {header->loaded_utc_ms, header->now_ms, header->utc_ms};

    TRY(origin_put(store, origin));
    for (size_t i = 0; i < 2 * (size_t)header->rule_count; i++)
        TRY(put_sheet(store, &backup, sheet_of_stored(&backup.rules[i / 2], origin, i % 2), i / 2));
    for (size_t i = 0; i < header->hand_ban_count; i++)
        TRY(put_ban(store, origin.id, &backup.bans[i]));
    return RESULT_OK;
}

static char *path_beside(const char *store_path, const char *name)
{
    return format_text("%.*s/%s", (int)(strrchr(store_path, '/') - store_path), store_path, name);
}

/* The file goes only once the store has it on the disk. Reading it twice does no harm. */
static enum result finish_import(struct store *store, const char *path, enum result result)
{
    AUTO_FREE char *aside = format_text("%s.set-aside", path);

    if (result == RESULT_BAD_INPUT) {
        warning("%s, and it is now %s", error_message(), aside);
        store->damaged_rows++;
        return rename(path, aside) ? FAIL("cannot set %s aside: %m", path) : RESULT_OK;
    }
    TRY(result);
    TRY(store_commit(store, NULL));
    if (unlink(path) && access(path, F_OK) == 0)
        return FAIL("cannot remove %s: %m", path);
    return store_run(store, "BEGIN IMMEDIATE", "");
}

/* Only the default limiter had one. If that is this very limiter, it is out of date. */
enum result import_backup(const struct limiter *limiter, struct store *store)
{
    AUTO_FREE char *path = path_beside(store->database.path, "state.backup");
    AUTO_FREE char *usual = path_beside(store->database.path, STORE_NAME);
    CLEANUP(mapping_close) struct mapping file = {0};

    if (strcmp(store->database.path, usual) != 0 || access(path, F_OK) != 0 ||
        file_map(path, &file) != RESULT_OK || !is_backup_1(file))
        return RESULT_OK;

    const struct backup_header *header = file.bytes;
    const bool is_own =
        file.size >= sizeof(*header) && header->loaded_utc_ms == limiter_loaded_utc_ms(limiter);

    return finish_import(store, path, is_own ? RESULT_OK : backup_1_read(path, file, store));
}

/* The body of the frame at `offset`, or NULL if there is no sound one. */
static const uint8_t *frame_at(struct mapping file, size_t offset, struct frame_head *head)
{
    const uint8_t *start = (const uint8_t *)file.bytes + offset;

    if (file.size < offset + sizeof(*head))
        return NULL;
    memcpy(head, start, sizeof(*head));
    if (!head->size || head->size > xl_min(MAX_FRAME_SIZE, file.size - offset - sizeof(*head)) ||
        head->check !=
            crc32(0, start + sizeof(head->check), sizeof(*head) - sizeof(head->check) + head->size))
        return NULL;
    return start + sizeof(*head);
}

struct entry {
    struct entry_head head;
    const uint8_t *bytes;
};

struct entries {
    struct entry *items;
    size_t count;
};

static void entries_free(struct entries *entries)
{
    free(entries->items);
}

static void find_entries(const uint8_t *at, const uint8_t *end, struct entries *entries)
{
    for (struct entry_head head; at + sizeof(head) <= end; at += sizeof(head) + head.size) {
        memcpy(&head, at, sizeof(head));
        if (head.size > RECORD_SIZE_OF_0_2 || at + sizeof(head) + head.size > end)
            break;
        APPEND(entries->items, entries->count, ((struct entry){head, at + sizeof(head)}));
    }
}

/* By slot, and the newest first. */
static int compare_entries(const void *a, const void *b)
{
    const struct entry *left = a, *right = b;

    if (left->head.slot != right->head.slot)
        return left->head.slot < right->head.slot ? -1 : 1;
    return (left->bytes < right->bytes) - (left->bytes > right->bytes);
}

static enum result put_entries(struct store *store, const struct sheet *sheet,
                               const struct entries *entries)
{
    struct page page = {0};
    uint32_t number = 0;

    if (entries->count)
        qsort(entries->items, entries->count, sizeof(*entries->items), compare_entries);
    for (size_t i = 0; i < entries->count; i++) {
        const struct entry *entry = &entries->items[i];
        struct record record = {0};

        memcpy(&record, entry->bytes, entry->head.size);
        if (entry->head.size && (!i || entry[-1].head.slot != entry->head.slot) &&
            record.kind != RECORD_BAN && record_is_sound(&record))
            TRY(page_append(store, sheet, &number, &page, &record));
    }
    return page_put(store, sheet, number, &page);
}

/* Past damage, the next frame is found by its check. */
static enum result put_frames(struct store *store, const char *path, struct mapping file,
                              struct sheet *sheet)
{
    size_t offset = MARK_SIZE + sizeof(struct frame_head) + sizeof(struct journal_origin);
    CLEANUP(entries_free) struct entries entries = {0};
    size_t damaged = 0;

    for (bool is_lost = false; offset < file.size;) {
        struct frame_head head;
        const uint8_t *body = frame_at(file, offset, &head);

        damaged += !body && !is_lost;
        is_lost = !body;
        offset += body ? sizeof(head) + head.size : 1;
        if (!body)
            continue;
        sheet->origin.now_ms = head.now_ms;
        sheet->origin.utc_ms = head.utc_ms;
        find_entries(body, body + head.size, &entries);
    }
    TRY(put_entries(store, sheet, &entries));
    if (damaged)
        warning("%s is damaged in %zu place%s", path, damaged, damaged == 1 ? "" : "s");
    store->damaged_rows += damaged;
    /* It has no place in the servers' log, and the time of its last entries is the nearest. */
    sheet->cluster_place = cluster_place_at(sheet->origin.utc_ms, 0);
    return sheet_put(store, sheet);
}

static enum result read_journal(const struct limiter *limiter, struct store *store,
                                const char *path)
{
    CLEANUP(mapping_close) struct mapping file = {0};
    struct journal_origin origin;
    struct frame_head head;

    if (file_map(path, &file) != RESULT_OK)
        return RESULT_FAILED;

    const uint8_t *body = file.size ? frame_at(file, MARK_SIZE, &head) : NULL;

    if (!body || head.size != sizeof(origin) || memcmp(file.bytes, JOURNAL_MARK, MARK_SIZE) != 0)
        return BAD_INPUT("%s is damaged, so its quotas start afresh", path);
    memcpy(&origin, body, sizeof(origin));

    struct sheet sheet = sheet_of_stored(
        &origin.rule, (struct origin){origin.loaded_utc_ms, head.now_ms, head.utc_ms}, false);
    const struct xl_rule *rule = sheet_rule(&sheet, policy_in_force(limiter));

    sheet.kind = SHEET_QUOTAS;
    /* After an upgrade, the limiter has it all and more. */
    if (origin.loaded_utc_ms == limiter_loaded_utc_ms(limiter) && rule && sheet_fits(&sheet, rule))
        sheet.number = rule->ledger_id;
    TRY(sheet_renew(store, &sheet));
    return put_frames(store, path, file, &sheet);
}

static char *next_journal(const char *store_path)
{
    AUTO_FREE char *folder = path_beside(store_path, "quotas");
    DIR *files = opendir(folder);
    char *path = NULL;

    if (!files)
        return NULL;
    for (const struct dirent *file; !path && (file = readdir(files));)
        if (!strcmp(strrchr(file->d_name, '.') ?: "", ".spent"))
            path = format_text("%s/%s", folder, file->d_name);
    closedir(files);
    return path;
}

bool journals_lie_beside(const char *store_path)
{
    AUTO_FREE char *path = next_journal(store_path);

    return path;
}

/* They are left to a daemon of that release while it runs, and has their folder locked. */
enum result import_journals(const struct limiter *limiter, struct store *store)
{
    AUTO_FREE char *folder = path_beside(store->database.path, "quotas");
    AUTO_CLOSE const int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0 || flock(fd, LOCK_SH | LOCK_NB))
        return RESULT_OK;
    for (;;) {
        AUTO_FREE char *path = next_journal(store->database.path);

        if (!path)
            break;
        TRY(finish_import(store, path, read_journal(limiter, store, path)));
    }
    rmdir(folder);
    return RESULT_OK;
}
