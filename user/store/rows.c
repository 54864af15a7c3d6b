/* The rows of the store's tables. */
#include <endian.h>
#include <string.h>

#include "kernel/compile/compiled.h"
#include "kernel/state/cluster.h"
#include "store/store.h"
#include "util/memory.h"
#include "util/text.h"

enum {
    SHORTEST_DURABLE_MS = 3600 * 1000
};

/* The longest period, and another in which its debt is paid. */
#define LONGEST_WAIT_MS (2 * XL_MAX_PERIOD_MS)

struct origin origin_of(const struct limiter *limiter)
{
    return (struct origin){limiter_loaded_utc_ms(limiter), limiter_now_ms(limiter),
                           limiter_utc_ms(limiter)};
}

enum result origin_put(struct store *store, struct origin origin)
{
    return store_run(store,
                     "INSERT INTO limiters (id, now_ms, utc_ms) VALUES (?1, ?2, ?3)"
                     " ON CONFLICT DO UPDATE SET now_ms = ?2, utc_ms = ?3 WHERE now_ms <= ?2",
                     "nnn", origin.id, origin.now_ms, origin.utc_ms);
}

static struct origin origin_in(sqlite3_stmt *row)
{
    return (struct origin){column_number(row, 0), column_number(row, 1), column_number(row, 2)};
}

bool rule_is_durable(const struct xl_rule *rule)
{
    return rule->unit == XL_REQUESTS && rule->limit.period_ms >= SHORTEST_DURABLE_MS;
}

struct sheet sheet_of(const struct limiter *limiter, const struct xl_policy *policy,
                      const struct xl_rule *rule, bool of_bans)
{
    const enum sheet_kind of_spending = rule_is_durable(rule) ? SHEET_QUOTAS : SHEET_BUDGETS;
    struct sheet sheet = {
        .origin = origin_of(limiter),
        .kind = of_bans ? SHEET_BANS : of_spending,
        .number = of_bans ? rule->id : rule->ledger_id,
        .rule = *rule,
        .bans_all = policy->banning_all & rule_bit(policy, rule),
        .cluster_place = cluster_place_read(limiter),
        .cluster_sender = cluster_sender(limiter),
    };

    if (!of_bans)
        memcpy(sheet.rule.name, rule->budget, sizeof(sheet.rule.name));
    return sheet;
}

const struct xl_rule *sheet_rule(const struct sheet *sheet, const struct xl_policy *policy)
{
    return (sheet->kind == SHEET_BANS ? rule_named : rule_with_budget)(policy, sheet->rule.name);
}

bool sheet_fits(const struct sheet *sheet, const struct xl_rule *rule)
{
    return sheet->kind != SHEET_BANS && !strcmp(rule->budget, sheet->rule.name) &&
           rules_count_alike(rule, &sheet->rule);
}

bool sheet_mirrors(const struct sheet *sheet, const struct limiter *limiter,
                   const struct xl_rule *rule)
{
    return sheet->origin.id == limiter_loaded_utc_ms(limiter) &&
           sheet->number == (sheet->kind == SHEET_BANS ? rule->id : rule->ledger_id);
}

enum result sheet_find(struct store *store, struct sheet *sheet)
{
    sqlite3_stmt *row;

    TRY(store_query(
        store, &row, "SELECT id FROM sheets WHERE (limiter, kind, number, name) = (?, ?, ?, ?)",
        "nint", sheet->origin.id, sheet->kind, (uint64_t)sheet->number, sheet->rule.name));
    sheet->id = row ? column_number(row, 0) : 0;
    return RESULT_OK;
}

enum result sheet_put(struct store *store, struct sheet *sheet)
{
    const struct xl_rule *rule = &sheet->rule;

    TRY(store_run(store,
                  "REPLACE INTO sheets"
                  " VALUES (nullif(?, 0), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                  "nnintniiiiiiiiinnn", sheet->id, sheet->origin.id, sheet->kind,
                  (uint64_t)sheet->number, rule->name, (uint64_t)rule->limit.period_ms,
                  rule->limit.algorithm, rule->leaky, rule->unit, rule->per_total, rule->per_key,
                  rule->per_destination, rule->key_length[XL_IPV4], rule->key_length[XL_IPV6],
                  sheet->bans_all, sheet->cluster_place, sheet->cluster_sender,
                  sheet->origin.utc_ms));
    sheet->id = sqlite3_last_insert_rowid(store->database.handle);
    return origin_put(store, sheet->origin);
}

enum result sheet_drop(struct store *store, const struct sheet *sheet)
{
    TRY(store_run(store, "DELETE" PAGES_OF_SHEET, "n", sheet->id));
    return store_run(store, "DELETE FROM sheets WHERE id = ?", "n", sheet->id);
}

enum result sheet_renew(struct store *store, struct sheet *sheet)
{
    TRY(sheet_find(store, sheet));
    TRY(sheet_drop(store, sheet));
    return sheet_put(store, sheet);
}

enum result sheets_read(struct store *store, struct sheets *sheets)
{
    sqlite3_stmt *row;

    TRY(store_query(store, &row,
                    "SELECT limiter, now_ms, utc_ms, sheets.id, kind, number, name, period_ms,"
                    " algorithm, leaky, unit, per_total, per_key, per_destination, ipv4_length,"
                    " ipv6_length, bans_all, cluster_place, cluster_sender"
                    " FROM sheets JOIN limiters ON limiters.id = limiter ORDER BY sheets.id",
                    ""));
    while (row) {
        struct sheet sheet = {
            .origin = origin_in(row),
            .id = column_number(row, 3),
            .kind = column_number(row, 4),
            .number = column_number(row, 5),
            .rule.limit = {.period_ms = column_number(row, 7), .algorithm = column_number(row, 8)},
            .rule.leaky = column_number(row, 9),
            .rule.unit = column_number(row, 10),
            .rule.per_total = column_number(row, 11),
            .rule.per_key = column_number(row, 12),
            .rule.per_destination = column_number(row, 13),
            .rule.key_length = {column_number(row, 14), column_number(row, 15)},
            .bans_all = column_number(row, 16),
            .cluster_place = column_number(row, 17),
            .cluster_sender = column_number(row, 18),
        };

        text_copy_printable(sheet.rule.name, sizeof(sheet.rule.name), column_text(row, 6));
        APPEND(sheets->items, sheets->count, sheet);
        TRY(store_next(store, &row));
    }
    return RESULT_OK;
}

void sheets_free(struct sheets *sheets)
{
    free(sheets->items);
    *sheets = (struct sheets){0};
}

enum result store_prune(struct store *store, uint64_t utc_ms)
{
    const uint64_t since_ms = xl_excess(utc_ms, LONGEST_WAIT_MS);

    TRY(store_run(store,
                  "DELETE FROM records"
                  " WHERE sheet IN (SELECT id FROM sheets WHERE kind != ? AND written_utc_ms < ?)",
                  "in", SHEET_BANS, since_ms));
    TRY(store_run(store, "DELETE FROM sheets WHERE kind != ? AND written_utc_ms < ?", "in",
                  SHEET_BANS, since_ms));
    return store_run(store,
                     "DELETE FROM limiters WHERE utc_ms < ?"
                     " AND id NOT IN (SELECT limiter FROM sheets)"
                     " AND id NOT IN (SELECT limiter FROM hand_bans)",
                     "n", since_ms);
}

static bool column_address(sqlite3_stmt *row, int column, struct xl_address *address)
{
    const void *bytes = sqlite3_column_blob(row, column);

    if (sqlite3_column_bytes(row, column) != sizeof(*address))
        return false;
    memcpy(address, bytes, sizeof(*address));
    *address = (struct xl_address){be64toh(address->high), be64toh(address->low)};
    return true;
}

enum result hold_put(struct store *store, uint64_t origin, const struct hold *hold)
{
    return store_run(store, "REPLACE INTO hand_bans VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                     "iaiitnnnit", hold->target.family, hold->target.address, hold->target.length,
                     hold->prefix.length, hold->holder, origin, (uint64_t)hold->terms.end_ms,
                     (uint64_t)hold->terms.start_utc_ms, hold->terms.flags, hold->terms.reason);
}

static bool read_hold(sqlite3_stmt *row, struct origin now, struct hold *hold)
{
    const uint64_t family = column_number(row, 3), target_length = column_number(row, 5),
                   prefix_length = column_number(row, 6);

    if (family >= XL_FAMILIES || target_length > family_bits(family) ||
        prefix_length > target_length || !column_address(row, 4, &hold->target.address))
        return false;
    hold->target.family = family;
    hold->target.length = target_length;
    hold->prefix = prefix_widen(hold->target, prefix_length);
    text_copy_printable(hold->holder, sizeof(hold->holder), column_text(row, 7));
    hold->terms.end_ms =
        end_shifted(column_number(row, 8), origin_time(origin_in(row), now.utc_ms), now.now_ms);
    hold->terms.start_utc_ms = column_number(row, 9);
    hold->terms.flags = column_number(row, 10);
    text_copy_printable(hold->terms.reason, sizeof(hold->terms.reason), column_text(row, 11));
    return true;
}

enum result holds_fetch(struct store *store, uint64_t except, struct origin now,
                        struct holds *holds)
{
    sqlite3_stmt *row;

    TRY(store_query(store, &row,
                    "SELECT id, now_ms, utc_ms, family, target, target_length, prefix_length,"
                    " holder, end_ms, start_utc_ms, flags, reason"
                    " FROM hand_bans JOIN limiters ON id = limiter WHERE id != ?",
                    "n", except));
    while (row) {
        struct hold hold = {0};

        if (!read_hold(row, now, &hold))
            store->damaged_rows++;
        else if (hold.terms.end_ms)
            holds_append(&hold, holds);
        TRY(store_next(store, &row));
    }
    return RESULT_OK;
}
