#include "usage/tally.h"

#include <sodium.h>
#include <string.h>
#include <sys/param.h>

#include "util/memory.h"

enum {
    FIRST_SLOT_COUNT = 64,
    WORD = _Alignof(struct tally_row),
    PAGE_WORDS = TALLY_PAGE_SIZE / WORD,
    KEY_AT = offsetof(struct tally_row, hour),
};

/* With its hash at hand, growing the table reads no row: answers wait for that. */
struct tally_slot {
    uint32_t hash;
    uint32_t place; /* of its row: one more than its page's number, and its offset in words; or 0 */
};

uint64_t tally_hash(const void *bytes, size_t size)
{
    static uint64_t secret[crypto_shorthash_KEYBYTES / sizeof(uint64_t)];
    uint64_t hash = 0;

    if (!*secret)
        arc4random_buf(secret, sizeof(secret));
    crypto_shorthash((uint8_t *)&hash, bytes, size, (const uint8_t *)secret);
    return hash;
}

static size_t size_of(const struct tally_row *row)
{
    return offsetof(struct tally_row, names) + row->names_size;
}

static struct tally_row *row_at(const struct tally *tally, uint32_t place)
{
    return (struct tally_row *)(tally->pages[place / PAGE_WORDS - 1]->bytes +
                                place % PAGE_WORDS * (size_t)WORD);
}

static bool have_same_key(const struct tally_row *a, const struct tally_row *b)
{
    return a->hour == b->hour && a->names_size == b->names_size &&
           !memcmp(a->names, b->names, a->names_size);
}

/* The row's slot, or the free one where it belongs. With no row, the first that has the hash. */
static struct tally_slot *find_slot(const struct tally *tally, uint32_t hash,
                                    const struct tally_row *row)
{
    for (size_t at = hash;; at++) {
        struct tally_slot *slot = &tally->slots[at & (tally->slot_count - 1)];

        if (!slot->place ||
            (slot->hash == hash && (!row || have_same_key(row_at(tally, slot->place), row))))
            return slot;
    }
}

static void double_slots(struct tally *tally)
{
    AUTO_FREE struct tally_slot *old = tally->slots;
    const size_t old_count = tally->slot_count;

    tally->slot_count = old_count ? old_count * 2 : FIRST_SLOT_COUNT;
    tally->slots = allocate(tally->slot_count, sizeof(*tally->slots));
    for (size_t i = 0; i < old_count; i++) {
        size_t at = old[i].hash & (tally->slot_count - 1);

        while (old[i].place && tally->slots[at].place)
            at = (at + 1) & (tally->slot_count - 1);
        if (old[i].place)
            tally->slots[at] = old[i];
    }
}

/* With counts of 0. Returns its place. */
static uint32_t append_row(struct tally *tally, const struct tally_row *row)
{
    if (!tally->page_count ||
        tally->pages[tally->page_count - 1]->size + size_of(row) > TALLY_PAGE_SIZE) {
        tally->pages = grow(tally->pages, tally->page_count, sizeof(struct tally_page *));
        tally->pages[tally->page_count++] = allocate(1, sizeof(struct tally_page));
    }

    struct tally_page *page = tally->pages[tally->page_count - 1];
    const uint32_t place = tally->page_count * PAGE_WORDS + page->size / WORD;

    memcpy(page->bytes + page->size + KEY_AT, (const char *)row + KEY_AT, size_of(row) - KEY_AT);
    page->size += roundup(size_of(row), WORD);
    tally->count++;
    return place;
}

static void add_row(struct tally *tally, uint32_t hash, const struct tally_row *row)
{
    struct tally_slot *slot = find_slot(tally, hash, row);

    if (!slot->place)
        *slot = (struct tally_slot){hash, append_row(tally, row)};

    struct tally_counts *sum = &row_at(tally, slot->place)->counts;

    sum->admitted += row->counts.admitted;
    sum->refused += row->counts.refused;
    sum->surcharge += row->counts.surcharge;
    tally->pages[slot->place / PAGE_WORDS - 1]->has_changed = true;
}

void tally_settle(struct tally *tally)
{
    const struct staged_row *const end = tally->staged + tally->staged_count;

    if ((tally->count + TALLY_STAGED) * 2 > tally->slot_count)
        double_slots(tally);
    for (const struct staged_row *each = tally->staged; each < end; each++) {
        const uint32_t place = find_slot(tally, each->hash, NULL)->place;

        if (place) {
            __builtin_prefetch(row_at(tally, place));
            __builtin_prefetch(row_at(tally, place)->names + sizeof(struct tally_row));
            __builtin_prefetch(tally->pages[place / PAGE_WORDS - 1]);
        }
    }
    for (const struct staged_row *each = tally->staged; each < end; each++)
        add_row(tally, each->hash, (const struct tally_row *)each->bytes);
    tally->staged_count = 0;
}

static char *put_name(char *at, const char *name, size_t room)
{
    at = mempcpy(at, name, strnlen(name, room - 1));
    *at = '\0';
    return at + 1;
}

void tally_add(struct tally *tally, struct tally_key key, struct tally_counts counts)
{
    struct staged_row *staged = &tally->staged[tally->staged_count++];
    struct tally_row *row = (struct tally_row *)staged->bytes;
    char *end = put_name(row->names, key.customer, KEY_LABEL_SIZE);

    row->names_size =
        put_name(put_name(end, key.tier, XL_NAME_SIZE), key.rule, XL_NAME_SIZE) - row->names;
    row->counts = counts;
    row->hour = key.utc_ms / HOUR_MS;
    staged->hash = tally_hash(staged->bytes + KEY_AT, size_of(row) - KEY_AT);
    tally->requests++;
    if (tally->slot_count)
        __builtin_prefetch(&tally->slots[staged->hash & (tally->slot_count - 1)]);
    if (tally->staged_count == TALLY_STAGED)
        tally_settle(tally);
}

const struct tally_row *tally_page_next(const struct tally_page *page, size_t *offset)
{
    const struct tally_row *row = (const struct tally_row *)(page->bytes + *offset);
    size_t names = 0;

    if (*offset + sizeof(*row) > page->size || *offset + size_of(row) > page->size)
        return NULL;
    for (size_t i = 0; i < row->names_size; i++)
        names += !row->names[i];
    if (names != 3)
        return NULL;
    *offset += roundup(size_of(row), WORD);
    return row;
}

struct tally_key tally_row_key(const struct tally_row *row)
{
    const char *tier = strchr(row->names, '\0') + 1;

    return (struct tally_key){row->names, tier, strchr(tier, '\0') + 1,
                              (uint64_t)row->hour * HOUR_MS};
}

static int compare_rows(const void *a, const void *b)
{
    const struct tally_row *left = *(const struct tally_row *const *)a,
                           *right = *(const struct tally_row *const *)b;

    if (left->hour != right->hour)
        return left->hour < right->hour ? -1 : 1;
    return memcmp(left->names, right->names, MIN(left->names_size, right->names_size));
}

const struct tally_row **tally_order(const struct tally *tally)
{
    const struct tally_row **order = allocate(tally->count + 1, sizeof(struct tally_row *)),
                           **next = order;

    for (size_t i = 0; i < tally->page_count; i++)
        for (size_t offset = 0; (*next = tally_page_next(tally->pages[i], &offset));)
            next++;
    qsort(order, tally->count, sizeof(struct tally_row *), compare_rows);
    return order;
}

void tally_clear(struct tally *tally)
{
    while (tally->page_count)
        free(tally->pages[--tally->page_count]);
    free(tally->pages);
    free(tally->slots);
    *tally = (struct tally){0};
}
