/*
 * Records in pages. Each is a byte for its kind, one for its key's kind, one for its prefix's
 * length, and the bytes of that prefix. Numbers follow, in LEB128, and then a tail of bytes:
 *
 *     a ban:   its end, its start in UTC, the size of its subject's name; that name
 *     others:  at_ms, spent, debt, open_amount, spent_part, own_amount, the count of slices;
 *              those, oldest first
 */
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#include "store/store.h"
#include "util/memory.h"

static uint8_t *pack(uint8_t *at, uint64_t number)
{
    for (; number > 0x7f; number >>= 7)
        *at++ = number | 0x80;
    *at = number;
    return at + 1;
}

void page_add(struct page *page, const struct record *record)
{
    const struct xl_usage *usage = &record->usage;
    uint8_t *at = page->bytes + page->size;

    *at++ = record->kind;
    *at++ = record->key_kind;
    *at++ = record->prefix_length;
    address_to_bytes(record->address, at);
    at += howmany(MIN(record->prefix_length, XL_API_KEY_BITS), NBBY);
    if (record->kind == RECORD_BAN) {
        const size_t length = strnlen(record->ban.subject, sizeof(record->ban.subject) - 1);

        at = pack(pack(pack(at, record->ban.end_ms), record->ban.start_utc_ms), length);
        at = mempcpy(at, record->ban.subject, length);
    } else {
        const size_t count = MIN(usage->slice_count, XL_SLICES);

        at = pack(pack(pack(at, usage->at_ms), usage->spent), usage->debt);
        at = pack(pack(pack(pack(at, usage->open_amount), usage->spent_part), record->own_amount),
                  count);
        for (size_t i = 0; i < count; i++)
            at = mempcpy(at, &usage->slices[(usage->first_slice + i) % XL_SLICES],
                         sizeof(struct xl_slice));
    }
    page->size = at - page->bytes;
    page->count++;
}

enum result page_put(struct store *store, const struct sheet *sheet, uint32_t number,
                     struct page *page)
{
    const uint64_t id = sheet->id << 32 | number, count = page->count;
    const struct mapping packed = {page->bytes, page->size};

    page->count = page->size = 0;
    if (!count)
        return store_run(store, "DELETE FROM records WHERE id = ?", "n", id);
    return store_run(store,
                     "INSERT INTO records VALUES (?1, ?2, ?3, ?4)"
                     " ON CONFLICT DO UPDATE SET (count, checksum, packed) = (?2, ?3, ?4)"
                     " WHERE (checksum, packed) != (?3, ?4)",
                     "nnnb", id, count, (uint64_t)crc32(0, packed.bytes, packed.size), packed);
}

enum result page_append(struct store *store, const struct sheet *sheet, uint32_t *number,
                        struct page *page, const struct record *record)
{
    page_add(page, record);
    return page->count < PAGE_RECORDS ? RESULT_OK : page_put(store, sheet, (*number)++, page);
}

struct reader {
    const uint8_t *at;
    const uint8_t *end;
    bool has_overrun;
};

static uint8_t take_byte(struct reader *reader)
{
    reader->has_overrun |= reader->at == reader->end;
    return reader->has_overrun ? 0 : *reader->at++;
}

static uint64_t take_number(struct reader *reader)
{
    uint64_t number = 0, byte = 0x80;

    for (unsigned shift = 0; byte & 0x80 && shift < 64; shift += 7) {
        byte = take_byte(reader);
        number |= (byte & 0x7f) << shift;
    }
    return number;
}

static void take_bytes(struct reader *reader, void *to, size_t room, uint64_t size)
{
    reader->has_overrun |= size > MIN(room, (size_t)(reader->end - reader->at));
    if (reader->has_overrun)
        return;
    memcpy(to, reader->at, size);
    reader->at += size;
}

static bool take_record(struct reader *reader, struct record *record)
{
    struct xl_usage *usage = &record->usage;
    uint8_t address[sizeof(record->address)] = {0};

    *record = (struct record){.kind = take_byte(reader)};
    record->key_kind = take_byte(reader);
    record->prefix_length = take_byte(reader);
    take_bytes(reader, address, sizeof(address), howmany(record->prefix_length, NBBY));
    record->address = prefix_from_bytes(XL_IPV6, address).address;
    if (record->kind == RECORD_BAN) {
        record->ban.end_ms = take_number(reader);
        record->ban.start_utc_ms = take_number(reader);
        take_bytes(reader, record->ban.subject, sizeof(record->ban.subject) - 1,
                   take_number(reader));
    } else {
        usage->at_ms = take_number(reader);
        usage->spent = take_number(reader);
        usage->debt = take_number(reader);
        usage->open_amount = take_number(reader);
        usage->spent_part = take_number(reader);
        record->own_amount = take_number(reader);
        usage->slice_count = take_byte(reader);
        take_bytes(reader, usage->slices, sizeof(usage->slices),
                   usage->slice_count * sizeof(*usage->slices));
    }
    return !reader->has_overrun && record_is_sound(record);
}

/* Returns how many it has: none if it is damaged, which SQLite notices of no value. */
static size_t read_page(sqlite3_stmt *row, const struct sheet *sheet,
                        struct record records[PAGE_RECORDS])
{
    const uint8_t *bytes = sqlite3_column_blob(row, 2);
    const size_t size = sqlite3_column_bytes(row, 2);
    size_t count = 0;

    if (!bytes || crc32(0, bytes, size) != column_number(row, 1))
        return 0;
    for (struct reader reader = {bytes, bytes + size, false}; reader.at < reader.end; count++)
        if (count == PAGE_RECORDS || !take_record(&reader, &records[count]) ||
            (records[count].kind == RECORD_BAN) != (sheet->kind == SHEET_BANS))
            return 0;
    return count;
}

static enum result visit_from(struct store *store, const struct sheet *sheet, const char *sql,
                              int64_t *last_id, page_visitor visit, void *state)
{
    struct record records[PAGE_RECORDS];
    sqlite3_stmt *row;

    TRY(store_query(store, &row, sql, "nn", sheet->id, (uint64_t)*last_id));
    while (row) {
        const size_t count = read_page(row, sheet, records);

        *last_id = sqlite3_column_int64(row, 0);
        if (count)
            TRY(visit((uint32_t)*last_id, records, count, state));
        else
            store->damaged_rows++;
        TRY(store_next(store, &row));
    }
    return RESULT_OK;
}

/* What lies behind damage to SQLite's own structure is reached from the other end. */
enum result pages_visit(struct store *store, const struct sheet *sheet, page_visitor visit,
                        void *state)
{
#define PAGES_PAST "SELECT id, checksum, packed" PAGES_OF_SHEET " AND +id > ?2"
    int64_t last_id = -1;
    enum result result = visit_from(store, sheet, PAGES_PAST, &last_id, visit, state);

    if (result != RESULT_OK && store->is_corrupt)
        result = visit_from(store, sheet, PAGES_PAST " ORDER BY id DESC", &last_id, visit, state);
    return store->is_corrupt ? RESULT_OK : result;
}
