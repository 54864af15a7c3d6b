#include "store/backup.h"

#include <sodium.h>
#include <string.h>

#include "host/files.h"
#include "store/checkpoint.h"
#include "store/release_0_2.h"
#include "util/memory.h"

#define SQLITE_MAGIC "SQLite format 3"

enum {
    SEAL_SIZE = crypto_generichash_BYTES
};

/* Of all the file but the seal within it. */
static void digest_around(struct mapping file, const uint8_t *seal, uint8_t digest[SEAL_SIZE])
{
    const size_t before = seal - (const uint8_t *)file.bytes;
    crypto_generichash_state state;

    crypto_generichash_init(&state, NULL, 0, SEAL_SIZE);
    crypto_generichash_update(&state, file.bytes, before);
    crypto_generichash_update(&state, seal + SEAL_SIZE, file.size - before - SEAL_SIZE);
    crypto_generichash_final(&state, digest, SEAL_SIZE);
}

/* Random bytes hold the seal's place, by which that is found in the file. */
static enum result write_sealed(struct store *store, FILE *out)
{
    uint8_t placeholder[SEAL_SIZE];
    sqlite3_int64 size;

    sqlite3_randomness(sizeof(placeholder), placeholder);
    TRY(store_run(store, "INSERT INTO seal VALUES (?)", "b",
                  (struct mapping){placeholder, sizeof(placeholder)}));
    TRY(store_commit(store, NULL));

    uint8_t *bytes = allocated(sqlite3_serialize(store->database.handle, "main", &size, 0));
    uint8_t *seal = memmem(bytes, size, placeholder, sizeof(placeholder));

    digest_around((struct mapping){bytes, size}, seal, seal);
    fwrite(bytes, size, 1, out);
    sqlite3_free(bytes);
    return RESULT_OK;
}

/* The guards' budgets last seconds, and are left out. */
enum result backup_write(const struct limiter *limiter, const char *path,
                         struct backup_counts *counts)
{
    const struct xl_policy *policy = policy_in_force(limiter);
    CLEANUP(mirror_forget)
    struct mirror mirror = {limiter, policy, UINT64_MAX, policy->banning, .trifles = SIZE_MAX};
    CLEANUP(store_close) struct store store = {0};
    CLEANUP(draft_close) struct draft draft = {0};

    TRY(draft_open(path, 0600, &draft));
    TRY(store_begin_in_memory(path, (struct mapping){0}, &store));
    TRY(mirror_pass(&mirror, &store));
    *counts = mirror.counts;
    TRY(checkpoint_hand_bans(limiter, &store, &counts->bans));
    TRY(write_sealed(&store, draft.out));
    return draft_commit(&draft, NULL);
}

static enum result pass_over(uint32_t number __attribute__((unused)),
                             struct record *records __attribute__((unused)),
                             size_t count __attribute__((unused)),
                             void *state __attribute__((unused)))
{
    return RESULT_OK;
}

static enum result check_rows(struct store *store)
{
    CLEANUP(sheets_free) struct sheets sheets = {0};
    CLEANUP(holds_free) struct holds holds = {0};
    sqlite3_stmt *row;

    TRY(store_query(store, &row, "PRAGMA quick_check(1)", ""));
    store->is_corrupt |= !row || strcmp(column_text(row, 0), "ok") != 0;
    TRY(holds_fetch(store, UINT64_MAX, (struct origin){0}, &holds));
    TRY(sheets_read(store, &sheets));
    for (size_t i = 0; i < sheets.count; i++)
        TRY(pages_visit(store, &sheets.items[i], pass_over, NULL));
    return RESULT_OK;
}

/* A copy of the state folder's store has no seal. */
static bool is_sound(struct store *store, struct mapping file)
{
    uint8_t digest[SEAL_SIZE];
    sqlite3_stmt *row;

    if (store_query(store, &row, "SELECT digest FROM seal", "") != RESULT_OK)
        return false;
    if (!row)
        return check_rows(store) == RESULT_OK && !store->is_corrupt && !store->damaged_rows;

    const uint8_t *seal =
        sqlite3_column_bytes(row, 0) == SEAL_SIZE
            ? memmem(file.bytes, file.size, sqlite3_column_blob(row, 0), SEAL_SIZE)
            : NULL;

    if (!seal)
        return false;
    digest_around(file, seal, digest);
    return !memcmp(digest, seal, SEAL_SIZE);
}

enum result backup_open(const char *path, struct store *backup)
{
    CLEANUP(mapping_close) struct mapping file = {0};

    TRY(file_map(path, &file));
    if (!file.size)
        return BAD_INPUT("%s is empty; give a file that 'xdplimit backup' wrote", path);
    if (is_backup_1(file)) {
        TRY(store_begin_in_memory(path, (struct mapping){0}, backup));
        return backup_1_read(path, file, backup);
    }
    if (memcmp(file.bytes, SQLITE_MAGIC, xl_min(sizeof(SQLITE_MAGIC), file.size)) != 0)
        return BAD_INPUT("%s is no backup; give a file that 'xdplimit backup' wrote", path);
    if (store_begin_in_memory(path, file, backup) != RESULT_OK && !backup->is_corrupt)
        return RESULT_BAD_INPUT;
    if (backup->is_corrupt || !is_sound(backup, file))
        return BAD_INPUT("%s is damaged or cut short; nothing was restored", path);
    return RESULT_OK;
}

bool backup_is_of(struct store *backup, const struct limiter *limiter)
{
    sqlite3_stmt *row;

    return store_query(backup, &row, "SELECT 1 FROM limiters WHERE id = ?", "n",
                       limiter_loaded_utc_ms(limiter)) == RESULT_OK &&
           row;
}
