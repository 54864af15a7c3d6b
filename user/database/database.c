#include "database/database.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "util/memory.h"

enum {
    BUSY_PAUSE_MS = 10,
    LOG_HEADER_SIZE = 32,
    LOG_FLAGS_AT = 18,
    FOLDER_MODE = 0750,
};

bool database_is_corrupt(const struct database *database)
{
    const int code = sqlite3_errcode(database->handle);

    return code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
}

enum result database_failure(const struct database *database)
{
    const int code = sqlite3_errcode(database->handle);
    const int cause = sqlite3_system_errno(database->handle);
    const char *message = sqlite3_errmsg(database->handle);

    if (database_is_corrupt(database))
        return FAIL("%s: %s; restore it from a backup, or move it away to start anew",
                    database->path, message);
    if ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && cause)
        return FAIL("%s: %s (%s)", database->path, message, strerror(cause));
    return FAIL("%s: %s", database->path, message);
}

enum result database_execute(const struct database *database, const char *sql)
{
    if (sqlite3_exec(database->handle, sql, NULL, NULL, NULL) != SQLITE_OK)
        return database_failure(database);
    return RESULT_OK;
}

enum result database_prepare(const struct database *database, const char *sql,
                             sqlite3_stmt **statement)
{
    if (sqlite3_prepare_v2(database->handle, sql, -1, statement, NULL) != SQLITE_OK)
        return database_failure(database);
    return RESULT_OK;
}

/* As a URI, so that no path is mistaken for one. */
static enum result open_file(struct database *database, int flags, const char *parameters)
{
    AUTO_FREE char *escaped = allocate(strlen(database->path) + 1, 3);

    for (size_t i = 0; database->path[i]; i++)
        sprintf(escaped + 3 * i, "%%%02x", (unsigned char)database->path[i]);

    AUTO_FREE char *uri = format_text("file:%s?%s", escaped, parameters);

    if (sqlite3_open_v2(uri, &database->handle, flags | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX,
                        NULL) != SQLITE_OK)
        return database_failure(database);

    /* The log's files stay, because a reader who may not create them needs them. */
    int persist = 1;

    sqlite3_file_control(database->handle, "main", SQLITE_FCNTL_PERSIST_WAL, &persist);
    sqlite3_db_config(database->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_busy_timeout(database->handle, database->schema->busy_ms);
    return RESULT_OK;
}

static enum result check_schema(struct database *database)
{
    CLEANUP(statement_free) sqlite3_stmt *query = NULL;

    TRY(database_prepare(database,
                         "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
                         " FROM pragma_application_id, pragma_user_version",
                         &query));
    if (sqlite3_step(query) != SQLITE_ROW)
        return database_failure(database);

    const int application = sqlite3_column_int(query, 0);
    const int version = sqlite3_column_int(query, 1);

    database->version = version;
    if (!application && !version && !sqlite3_column_int(query, 2))
        return RESULT_OK;
    if (application != database->schema->application_id || version < 1)
        return FAIL("%s is not a %s of xdplimit; move it away, or name another --state-dir",
                    database->path, database->schema->title);
    if (version > database->schema->version)
        return FAIL("%s has schema version %d, and this xdplimit knows only %d; use the newer "
                    "xdplimit that wrote it",
                    database->path, version, database->schema->version);
    return RESULT_OK;
}

static enum result begin_reading(struct database *database, bool without_log)
{
    TRY(open_file(database, SQLITE_OPEN_READONLY, without_log ? "immutable=1" : ""));
    TRY(database_execute(database, "BEGIN"));
    return check_schema(database);
}

/*
 * A writer that died after the header of its log leaves one that SQLite gives up on, after ten
 * seconds, if it may not write. That shows that no writer is there, and the log holds nothing.
 */
static bool met_abandoned_log(const struct database *database, const char *log)
{
    struct stat status;

    return sqlite3_errcode(database->handle) == SQLITE_PROTOCOL && stat(log, &status) == 0 &&
           status.st_size == LOG_HEADER_SIZE;
}

/* On a full disk, SQLite cannot make the index of a log, though the log holds nothing. */
static bool lacks_room_for_log(const struct database *database, const char *log)
{
    const int code = sqlite3_errcode(database->handle);
    struct stat status;

    return (code == SQLITE_IOERR || code == SQLITE_FULL || code == SQLITE_CANTOPEN) &&
           (stat(log, &status) != 0 || !status.st_size);
}

enum result database_begin_reading(const struct schema *schema, const char *path,
                                   struct database *database)
{
    AUTO_FREE char *log = format_text("%s-wal", path);
    AUTO_FREE char *folder = format_text("%s", path);

    *database = (struct database){.schema = schema, .path = format_text("%s", path)};
    if (eaccess(database->path, R_OK) != 0) {
        if (errno == ENOENT)
            return RESULT_OK;
        return FAIL("cannot read %s: %m; %s", database->path,
                    errno == EACCES ? "use sudo, or join the file's group" : "check --state-dir");
    }

    /* A copy, such as a backup, has no log, and SQLite would insist on making one. */
    const bool copy = eaccess(log, F_OK) != 0 && eaccess(dirname(folder), W_OK) != 0;
    const enum result result = begin_reading(database, copy);

    if (result == RESULT_OK ||
        !(met_abandoned_log(database, log) || lacks_room_for_log(database, log)))
        return result;
    sqlite3_close(database->handle);
    return begin_reading(database, true);
}

enum result create_folders_of(const char *path)
{
    AUTO_FREE char *folder = format_text("%s", path);

    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(folder, FOLDER_MODE) != 0 && errno != EEXIST)
            return FAIL("cannot create %s: %m", folder);
        *slash = '/';
    }
    return RESULT_OK;
}

bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;

    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static enum result create_file(const char *path, mode_t mode)
{
    TRY(create_folders_of(path));

    AUTO_CLOSE const int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    if (file < 0 && errno != EEXIST)
        return FAIL("cannot create %s: %m", path);
    return RESULT_OK;
}

/* With a write-ahead log, a slow reader never holds up the writer. SQLite does not wait for this
 * change by itself when two writers ask for it at once. */
static enum result use_log(const struct database *database)
{
    for (int waited = 0;; waited += BUSY_PAUSE_MS) {
        const enum result result = database_execute(database, "PRAGMA journal_mode = WAL");

        if (result == RESULT_OK || sqlite3_errcode(database->handle) != SQLITE_BUSY ||
            waited >= database->schema->busy_ms)
            return result;
        sqlite3_busy_timeout(database->handle, BUSY_PAUSE_MS);
        sqlite3_sleep(BUSY_PAUSE_MS);
    }
}

static enum result migrate(struct database *database)
{
    const struct schema *schema = database->schema;

    if (database->version == schema->version)
        return RESULT_OK;
    for (; database->version < schema->version; database->version++)
        TRY(database_execute(database, schema->migrations[database->version]));

    AUTO_FREE char *marks = format_text("PRAGMA application_id = %d; PRAGMA user_version = %d",
                                        schema->application_id, schema->version);

    return database_execute(database, marks);
}

enum result database_begin_writing(const struct schema *schema, const char *path,
                                   struct database *database)
{
    *database = (struct database){.schema = schema, .path = format_text("%s", path)};
    TRY(create_file(path, schema->mode));
    TRY(open_file(database, SQLITE_OPEN_READWRITE, ""));
    TRY(check_schema(database));
    TRY(use_log(database));
    sqlite3_busy_timeout(database->handle, database->schema->busy_ms);
    TRY(database_execute(database, "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 0;"
                                   "BEGIN IMMEDIATE"));
    /* Again, now that no other writer can change it. Only then may closing write to the file. */
    TRY(check_schema(database));
    sqlite3_db_config(database->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    return migrate(database);
}

enum result database_begin_in_memory(const struct schema *schema, const char *name,
                                     const void *bytes, size_t size, struct database *database)
{
    *database = (struct database){.schema = schema, .path = format_text("%s", name)};
    TRY(open_file(database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, "mode=memory"));
    if (size) {
        uint8_t *copy = memcpy(allocated(sqlite3_malloc64(size)), bytes, size);

        /* A database in memory can have no log, which these two bytes may ask for. */
        if (size > LOG_FLAGS_AT + 1)
            copy[LOG_FLAGS_AT] = copy[LOG_FLAGS_AT + 1] = 1;
        if (sqlite3_deserialize(database->handle, "main", copy, (int64_t)size, (int64_t)size,
                                SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_RESIZEABLE))
            return database_failure(database);
    }
    TRY(database_execute(database, "BEGIN"));
    TRY(check_schema(database));
    if (size && !database->version)
        return FAIL("%s has no tables", name);
    return migrate(database);
}

void database_close(struct database *database)
{
    sqlite3_close(database->handle);
    free(database->path);
    *database = (struct database){0};
}
