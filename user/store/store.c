/* Where the store is, its schema, and running statements on it. */
#include "store/store.h"

#include <endian.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>

#include "kernel/load/limiter.h"
#include "policy/text/path.h"
#include "util/memory.h"

#define LOCK_SUFFIX  "-daemon"
#define ASIDE_SUFFIX ".set-aside"

static const char *const migrations[] = {
    "CREATE TABLE limiters (\n"
    "  id INTEGER PRIMARY KEY, -- when it was loaded, in ms since 1970\n"
    "  now_ms INTEGER NOT NULL, -- its own clock, which the times in its rows go by,\n"
    "  utc_ms INTEGER NOT NULL, -- as it read at this time\n"
    "  bans_serial INTEGER, -- of its bans by hand, when they were last all here\n"
    "  unloaded INTEGER NOT NULL DEFAULT 0\n"
    ");\n"
    "CREATE TABLE hand_bans (\n"
    "  family INTEGER NOT NULL, -- 0 for IPv4, 1 for IPv6\n"
    "  target BLOB NOT NULL, -- the address that was named, in 16 bytes\n"
    "  target_length INTEGER NOT NULL,\n"
    "  prefix_length INTEGER NOT NULL, -- of what is banned for it\n"
    "  holder TEXT NOT NULL, -- '' for none\n"
    "  limiter INTEGER NOT NULL,\n"
    "  end_ms INTEGER NOT NULL, -- -1 for never\n"
    "  start_utc_ms INTEGER NOT NULL,\n"
    "  flags INTEGER NOT NULL, -- 1 if shared, and 2 while it has yet to be sent\n"
    "  reason TEXT NOT NULL,\n"
    "  PRIMARY KEY (family, target, target_length, prefix_length, holder)\n"
    ") WITHOUT ROWID;\n"
    "CREATE TABLE sheets ( -- what one rule of one limiter holds\n"
    "  id INTEGER PRIMARY KEY,\n"
    "  limiter INTEGER NOT NULL,\n"
    "  kind INTEGER NOT NULL, -- 0 for budgets, 1 for quotas, 2 for bans\n"
    "  number INTEGER NOT NULL, -- tells a rule from one that has come back under its name\n"
    "  name TEXT NOT NULL,\n"
    "  period_ms INTEGER NOT NULL,\n"
    "  algorithm INTEGER NOT NULL,\n"
    "  leaky INTEGER NOT NULL,\n"
    "  unit INTEGER NOT NULL,\n"
    "  per_total INTEGER NOT NULL,\n"
    "  per_key INTEGER NOT NULL,\n"
    "  per_destination INTEGER NOT NULL,\n"
    "  ipv4_length INTEGER NOT NULL,\n"
    "  ipv6_length INTEGER NOT NULL,\n"
    "  bans_all INTEGER NOT NULL,\n"
    "  cluster_place INTEGER NOT NULL, -- how far the servers' log is counted in\n"
    "  cluster_sender INTEGER NOT NULL,\n"
    "  written_utc_ms INTEGER NOT NULL\n"
    ");\n"
    "CREATE TABLE records ( -- budgets, credits and bans, in pages of up to 128\n"
    "  id INTEGER PRIMARY KEY, -- its sheet times 2^32, and its number there\n"
    "  sheet INTEGER AS (id >> 32),\n"
    "  count INTEGER NOT NULL,\n"
    "  checksum INTEGER NOT NULL, -- the CRC-32 of what follows\n"
    "  packed BLOB NOT NULL\n"
    ");\n"
    "CREATE TABLE seal (digest BLOB NOT NULL); -- in a backup, of all its other bytes",
};

static const struct schema schema = {
    .title = "store",
    .application_id = 0x78646c73, /* "xdls" */
    .migrations = migrations,
    .version = ARRAY_SIZE(migrations),
    .mode = 0600,
    .busy_ms = 20000, /* longer than the daemon takes to write millions of quotas */
};

/* A daemon that is given no folder uses the default one, whichever limiter it serves. */
char *store_path(const char *pin_dir, const char *state_dir)
{
    if (!strcmp(pin_dir, DEFAULT_PIN_DIR) || !is_same_file(state_dir, DEFAULT_STATE_DIR))
        return format_text("%s/" STORE_NAME, state_dir);

    char *path = format_text("%s/state%s.db", state_dir, pin_dir);

    for (char *slash = path + strlen(state_dir) + 1; (slash = strchr(slash, '/'));)
        *slash = '-';
    return path;
}

char *store_path_for_quotas(const struct limiter *limiter)
{
    AUTO_FREE char *noted = limiter_state_dir(limiter);

    return noted ? store_path(limiter->pins.path, noted) : NULL;
}

/* The default folder comes before the daemon's, as that is where a boot looks. */
char *store_path_for_bans(const struct limiter *limiter)
{
    const char *noted = limiter_backup_dir(limiter);

    if (*noted)
        return store_path(limiter->pins.path, noted);
    if (!strcmp(limiter->pins.path, DEFAULT_PIN_DIR) && access(DEFAULT_STATE_DIR, F_OK) == 0)
        return store_path(DEFAULT_PIN_DIR, DEFAULT_STATE_DIR);
    return store_path_for_quotas(limiter);
}

enum result store_adopt_folder(const struct limiter *limiter, const char *state_dir)
{
    AUTO_FREE char *path = NULL;

    TRY(path_absolute(NULL, state_dir, &path));
    if (strlen(path) >= XL_PIN_PATH_SIZE)
        return BAD_INPUT("the path of --state-dir is too long; it may have %d bytes",
                         XL_PIN_PATH_SIZE - 1);

    AUTO_FREE char *inside = format_text("%s/", path);

    TRY(create_folders_of(inside));
    limiter_note_backup_dir(limiter, path);
    return RESULT_OK;
}

static enum result noting_damage(struct store *store, enum result result)
{
    store->is_corrupt |= result != RESULT_OK && database_is_corrupt(&store->database);
    return result;
}

enum result store_begin_reading(const char *path, struct store *store)
{
    store->is_in_folder = true;
    return noting_damage(store, database_begin_reading(&schema, path, &store->database));
}

enum result store_begin_writing(const char *path, struct store *store)
{
    store->is_in_folder = true;
    return noting_damage(store, database_begin_writing(&schema, path, &store->database));
}

enum result store_begin_in_memory(const char *name, struct mapping file, struct store *store)
{
    return noting_damage(
        store, database_begin_in_memory(&schema, name, file.bytes, file.size, &store->database));
}

enum result store_commit(struct store *store, const struct limiter *limiter)
{
    if (limiter && sqlite3_total_changes64(store->database.handle))
        TRY(origin_put(store, origin_of(limiter)));
    return store_run(store, "COMMIT", "");
}

/* The file goes last, as a log that it left would be taken for the next one's. */
static void set_aside(const struct database *database)
{
    static const char *const parts[] = {"-shm", "-wal", ""};
    int has_moved = 0;

    sqlite3_file_control(database->handle, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
    for (size_t i = 0; i < ARRAY_SIZE(parts) && !has_moved; i++) {
        AUTO_FREE char *path = format_text("%s%s", database->path, parts[i]);
        AUTO_FREE char *aside = format_text("%s" ASIDE_SUFFIX "%s", database->path, parts[i]);

        if (rename(path, aside) == 0 && !*parts[i])
            warning("%s is damaged, so the store begins anew; it is now %s", path, aside);
    }
}

void store_close(struct store *store)
{
    for (size_t i = 0; i < STORE_STATEMENTS; i++)
        sqlite3_finalize(store->statements[i].prepared);
    if (store->is_corrupt && store->is_in_folder)
        set_aside(&store->database);
    database_close(&store->database);
    *store = (struct store){0};
}

enum result store_claim(const char *path, int *lock)
{
    AUTO_FREE char *lock_path = format_text("%s" LOCK_SUFFIX, path);
    const int fd = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, schema.mode);

    if (fd < 0)
        return FAIL("cannot open %s: %m", lock_path);
    if (fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK})) {
        close(fd);
        return FAIL("another daemon keeps its own in %s; give each a --state-dir", path);
    }
    *lock = fd;
    return RESULT_OK;
}

bool store_is_claimed(const char *path)
{
    AUTO_FREE char *lock_path = format_text("%s" LOCK_SUFFIX, path);
    AUTO_CLOSE const int fd = open(lock_path, O_RDONLY | O_CLOEXEC);
    struct flock lock = {.l_type = F_RDLCK};

    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* Each is prepared once. If there is no place left, the last one gives way. */
static enum result prepare(struct store *store, const char *sql, sqlite3_stmt **statement)
{
    size_t i = 0;

    while (i < STORE_STATEMENTS - 1 && store->statements[i].sql && store->statements[i].sql != sql)
        i++;
    if (store->statements[i].sql != sql) {
        sqlite3_finalize(store->statements[i].prepared);
        store->statements[i].sql = NULL;
        TRY(database_prepare(&store->database, sql, &store->statements[i].prepared));
        store->statements[i].sql = sql;
    }
    *statement = store->statements[i].prepared;
    sqlite3_reset(*statement);
    return RESULT_OK;
}

static void bind_address(sqlite3_stmt *statement, int place, struct xl_address address)
{
    const uint64_t words[] = {htobe64(address.high), htobe64(address.low)};

    sqlite3_bind_blob(statement, place, words, sizeof(words), SQLITE_TRANSIENT);
}

static void bind_bytes(sqlite3_stmt *statement, int place, struct mapping bytes)
{
    sqlite3_bind_blob64(statement, place, bytes.bytes, bytes.size, SQLITE_STATIC);
}

enum result store_query(struct store *store, sqlite3_stmt **row, const char *sql, const char *types,
                        ...)
{
    va_list arguments;

    *row = NULL;
    if (!store->database.version)
        return RESULT_OK;
    TRY(noting_damage(store, prepare(store, sql, row)));
    va_start(arguments, types);
    for (int place = 1; *types; place++, types++) {
        if (*types == 'n')
            sqlite3_bind_int64(*row, place, (int64_t)va_arg(arguments, uint64_t));
        else if (*types == 'i')
            sqlite3_bind_int(*row, place, va_arg(arguments, int));
        else if (*types == 't')
            sqlite3_bind_text(*row, place, va_arg(arguments, const char *), -1, SQLITE_STATIC);
        else if (*types == 'a')
            bind_address(*row, place, va_arg(arguments, struct xl_address));
        else
            bind_bytes(*row, place, va_arg(arguments, struct mapping));
    }
    va_end(arguments);
    return store_next(store, row);
}

enum result store_next(struct store *store, sqlite3_stmt **row)
{
    const int step = sqlite3_step(*row);

    if (step == SQLITE_ROW)
        return RESULT_OK;
    *row = NULL;
    return step == SQLITE_DONE ? RESULT_OK
                               : noting_damage(store, database_failure(&store->database));
}
