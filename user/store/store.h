/*
 * The store: bans, budgets and credits in SQLite, in the state folder or in a backup. Each row is
 * of one limiter, and on its clock. A limiter replaces only its own, so what an earlier one has
 * left stays until it is restored.
 */
#pragma once

#include "database/database.h"
#include "kernel/state/holds.h"
#include "kernel/state/records.h"

#define STORE_NAME "state.db"

enum {
    STORE_STATEMENTS = 32
};

struct store {
    struct database database;
    bool is_in_folder;
    bool is_corrupt;     /* by SQLite's word. One in a folder is then set aside as it is closed */
    size_t damaged_rows; /* that reading has passed over */
    struct {
        const char *sql;
        sqlite3_stmt *prepared;
    } statements[STORE_STATEMENTS];
};

/*
 * The caller frees these paths. The first is that of a pin folder's store in a state folder. The
 * others are where a limiter keeps its bans and its quotas, or NULL.
 */
char *store_path(const char *pin_dir, const char *state_dir);
char *store_path_for_bans(const struct limiter *limiter);
char *store_path_for_quotas(const struct limiter *limiter);

/* Makes the folder, and has the limiter keep its bans there from now on. Needs the lock. */
enum result store_adopt_folder(const struct limiter *limiter, const char *state_dir);

/* Each begins a transaction. For reading, a file that is missing is an empty store. */
enum result store_begin_reading(const char *path, struct store *store);
enum result store_begin_writing(const char *path, struct store *store);
enum result store_begin_in_memory(const char *name, struct mapping file, struct store *store);

/* Waits for the disk. If there was any change, it first notes the clock of `limiter`, if given. */
enum result store_commit(struct store *store, const struct limiter *limiter);

/* For CLEANUP. */
void store_close(struct store *store);

/* A daemon holds this lock while it keeps quotas in a store. */
enum result store_claim(const char *path, int *lock);
bool store_is_claimed(const char *path);

/*
 * Runs `sql`, which must be a literal, as far as its first row, or else leaves `row` NULL. `types`
 * has a letter for each argument: n for a uint64_t, i an int, t a text, a an xl_address, b a
 * struct mapping.
 */
enum result store_query(struct store *store, sqlite3_stmt **row, const char *sql, const char *types,
                        ...);
enum result store_next(struct store *store, sqlite3_stmt **row);
#define store_run(store, ...) store_query(store, &(sqlite3_stmt *){NULL}, __VA_ARGS__)

/* A limiter, and what its clock read at one time. */
struct origin {
    uint64_t id; /* when it was loaded */
    uint64_t now_ms;
    uint64_t utc_ms;
};

struct origin origin_of(const struct limiter *limiter);
enum result origin_put(struct store *store, struct origin origin);

enum sheet_kind {
    SHEET_BUDGETS,
    SHEET_QUOTAS, /* the budgets of a durable rule, which wait for it while it is away */
    SHEET_BANS,
};

/* Whether a rule's budgets are quotas: on requests, for an hour or more. */
bool rule_is_durable(const struct xl_rule *rule);

/* The budgets or the bans of one rule, for as long as it stays the same in one limiter. */
struct sheet {
    uint64_t id; /* in the store */
    struct origin origin;
    enum sheet_kind kind;
    uint32_t number;     /* the rule's ledger id, or for bans its id */
    struct xl_rule rule; /* its name or its budget's, and what rules_count_alike() reads */
    bool bans_all;
    uint64_t cluster_place;  /* the servers' log is counted in up to here */
    uint64_t cluster_sender; /* and so is all that it has from this sender */
};

struct sheets {
    struct sheet *items;
    size_t count;
};

struct sheet sheet_of(const struct limiter *limiter, const struct xl_policy *policy,
                      const struct xl_rule *rule, bool of_bans);

/* The rule of its name, or the holder of its budget; else NULL. */
const struct xl_rule *sheet_rule(const struct sheet *sheet, const struct xl_policy *policy);

/* Whether it has budgets that mean the same under this rule, and whether they are the rule's own.
 */
bool sheet_fits(const struct sheet *sheet, const struct xl_rule *rule);
bool sheet_mirrors(const struct sheet *sheet, const struct limiter *limiter,
                   const struct xl_rule *rule);

/* Gives it its id, or 0 if the store lacks it. */
enum result sheet_find(struct store *store, struct sheet *sheet);

/* Adds it if its id is 0, and notes that it has just been written to. */
enum result sheet_put(struct store *store, struct sheet *sheet);

/* Adds it, empty, in the place of any that it was. */
enum result sheet_renew(struct store *store, struct sheet *sheet);
enum result sheet_drop(struct store *store, const struct sheet *sheet);

enum result sheets_read(struct store *store, struct sheets *sheets);
void sheets_free(struct sheets *sheets);

/* Drops the budgets that have waited for longer than any spending counts. */
enum result store_prune(struct store *store, uint64_t utc_ms);

/* A row for each record would cost SQLite more than the request did that changed it. */
enum {
    PAGE_RECORDS = 128
};

/* Empty when its first two fields are 0. */
struct page {
    size_t count;
    size_t size;
    uint8_t bytes[PAGE_RECORDS * (sizeof(struct record) + 32)];
};

void page_add(struct page *page, const struct record *record);

/* Replaces the sheet's page of that number, and leaves `page` empty. An empty one is dropped. */
enum result page_put(struct store *store, const struct sheet *sheet, uint32_t number,
                     struct page *page);

/* For a sheet that is written from its start, with `number` at 0. Put the last page after. */
enum result page_append(struct store *store, const struct sheet *sheet, uint32_t *number,
                        struct page *page, const struct record *record);

/* Passes over what is damaged, which the store then tells. The visitor may replace its page. */
typedef enum result (*page_visitor)(uint32_t number, struct record *records, size_t count,
                                    void *state);
enum result pages_visit(struct store *store, const struct sheet *sheet, page_visitor visit,
                        void *state);

#define PAGES_OF_SHEET " FROM records WHERE id BETWEEN ?1 << 32 AND (?1 << 32 | 0xffffffff)"

/* Bans by hand. One replaces that of any limiter with the same target and holder. */
enum result hold_put(struct store *store, uint64_t origin, const struct hold *hold);

/* Those of all limiters but the one with the id `except`, moved to the clock of `now`. */
enum result holds_fetch(struct store *store, uint64_t except, struct origin now,
                        struct holds *holds);

/* What a stored limiter's clock would read now. If UTC has gone back, no time has passed. */
static inline uint64_t origin_time(struct origin stored, uint64_t utc_ms)
{
    return stored.now_ms + xl_excess(utc_ms, stored.utc_ms);
}
