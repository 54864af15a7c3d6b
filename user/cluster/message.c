#include "cluster/message.h"

#include <stdlib.h>
#include <sys/param.h>

struct reader {
    const uint8_t *next;
    size_t left;
    bool overrun;
};

static void put(FILE *out, uint64_t value, size_t size)
{
    while (size--)
        fputc((uint8_t)(value >> size * NBBY), out);
}

static uint64_t take(struct reader *reader, size_t size)
{
    uint64_t value = 0;

    reader->overrun |= size > reader->left;
    for (; size && !reader->overrun; size--, reader->left--)
        value = value << NBBY | *reader->next++;
    return value;
}

static int compare_runs(const void *a, const void *b)
{
    const struct spent *left = a, *right = b;

    if (left->fingerprint != right->fingerprint)
        return left->fingerprint < right->fingerprint ? -1 : 1;
    if (left->limit != right->limit)
        return left->limit < right->limit ? -1 : 1;
    return (int)left->subject.kind - (int)right->subject.kind;
}

void message_write(struct spent *items, size_t count, FILE *out)
{
    qsort(items, count, sizeof(*items), compare_runs);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && !compare_runs(&items[first], &items[end]))
            end++;
        put(out, items[first].fingerprint, sizeof(uint64_t));
        put(out, items[first].limit, sizeof(uint64_t));
        put(out, items[first].subject.kind, sizeof(uint8_t));
        put(out, items[first].subject.length, sizeof(uint8_t));
        put(out, end - first, sizeof(uint16_t));
        for (size_t i = first; i < end; i++) {
            uint8_t address[sizeof(struct xl_address)];

            address_to_bytes(items[i].subject.address, address);
            fwrite(address, 1, howmany(items[first].subject.length, NBBY), out);
            put(out, items[i].amount, sizeof(uint32_t));
        }
    }
}

static struct xl_address take_address(struct reader *reader, uint8_t length)
{
    uint8_t bytes[sizeof(struct xl_address)] = {0};
    struct reader whole = {bytes, sizeof(bytes), false};
    struct xl_address address;

    for (int i = 0; i < howmany(length, NBBY); i++)
        bytes[i] = (uint8_t)take(reader, 1);
    address.high = take(&whole, sizeof(address.high));
    address.low = take(&whole, sizeof(address.low));
    return xl_masked(address, xl_netmask(length));
}

size_t message_read(const void *bytes, size_t size, struct spent items[MESSAGE_MOST_ITEMS])
{
    struct reader reader = {bytes, size, false};
    size_t count = 0;

    while (reader.left && !reader.overrun) {
        struct spent item = {0};

        item.fingerprint = take(&reader, sizeof(uint64_t));
        item.limit = take(&reader, sizeof(uint64_t));
        item.subject.kind = take(&reader, sizeof(uint8_t));
        item.subject.length = (uint8_t)take(&reader, sizeof(uint8_t));

        const size_t end = count + take(&reader, sizeof(uint16_t));

        if (item.subject.kind > XL_KEY_API || item.subject.length > XL_API_KEY_BITS ||
            end > MESSAGE_MOST_ITEMS)
            return 0;
        while (count < end) {
            item.subject.address = take_address(&reader, item.subject.length);
            item.amount = (uint32_t)take(&reader, sizeof(uint32_t));
            items[count++] = item;
        }
    }
    return reader.overrun ? 0 : count;
}
