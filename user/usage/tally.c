#include "usage/tally.h"

#include <sodium.h>
#include <string.h>

#include "util/memory.h"

enum {
    FIRST_SLOT_COUNT = 64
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

/* The key's slot, or the free one where it belongs. NULL stands for a key that is not there. */
static struct tally_slot *find_slot(const struct tally *tally, uint32_t hash,
                                    const struct tally_key *key)
{
    for (size_t at = hash;; at++) {
        struct tally_slot *slot = &tally->slots[at & (tally->slot_count - 1)];

        if (!slot->row || (key && slot->hash == hash &&
                           memcmp(&tally->rows[slot->row - 1].key, key, sizeof(*key)) == 0))
            return slot;
    }
}

static void double_slots(struct tally *tally)
{
    AUTO_FREE struct tally_slot *old = tally->slots;
    const size_t old_count = tally->slot_count;

    tally->slot_count = old_count ? old_count * 2 : FIRST_SLOT_COUNT;
    tally->slots = allocate(tally->slot_count, sizeof(*tally->slots));
    for (size_t i = 0; i < old_count; i++)
        if (old[i].row)
            *find_slot(tally, old[i].hash, NULL) = old[i];
}

void tally_add(struct tally *tally, const struct tally_key *key, struct tally_counts counts)
{
    if (tally->count * 2 >= tally->slot_count)
        double_slots(tally);

    const uint32_t hash = tally_hash(key, sizeof(*key));
    struct tally_slot *slot = find_slot(tally, hash, key);

    if (!slot->row) {
        APPEND(tally->rows, tally->count, (struct tally_row){.key = *key});
        *slot = (struct tally_slot){hash, (uint32_t)tally->count};
    }

    struct tally_row *row = &tally->rows[slot->row - 1];

    row->counts.admitted += counts.admitted;
    row->counts.refused += counts.refused;
    row->counts.surcharge += counts.surcharge;
    tally->requests++;
}

static int compare_rows(const void *a, const void *b, void *rows)
{
    const struct tally_key *left = &((struct tally_row *)rows)[*(const uint32_t *)a].key;
    const struct tally_key *right = &((struct tally_row *)rows)[*(const uint32_t *)b].key;

    if (left->hour_utc_ms != right->hour_utc_ms)
        return left->hour_utc_ms < right->hour_utc_ms ? -1 : 1;
    return memcmp(left, right, offsetof(struct tally_key, hour_utc_ms));
}

uint32_t *tally_order(const struct tally *tally)
{
    uint32_t *order = allocate(tally->count, sizeof(*order));

    for (uint32_t i = 0; i < tally->count; i++)
        order[i] = i;
    qsort_r(order, tally->count, sizeof(*order), compare_rows, tally->rows);
    return order;
}

void tally_clear(struct tally *tally)
{
    free(tally->rows);
    free(tally->slots);
    *tally = (struct tally){0};
}
