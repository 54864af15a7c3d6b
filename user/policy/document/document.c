/*
 * Version 1, which every later release must open. Numbers are 32 bits, big-endian.
 *
 *   "XDPLIMIT", the version, the size of the statements, the statements as text
 *   then, for each `file` statement in order:
 *     the number of IPv4 entries, and of IPv6 entries
 *     each entry's first and last address in network order, sorted: 8 or 32 bytes an entry
 *   then, for each `keys` statement in order:
 *     the number of keys, which may be 0
 *     each key's 16-byte digest, a byte with the length of its label, and the label, sorted;
 *     after each label, two numbers of 64 bits for each `amount`: the key's and its customer's
 *
 * A file that was missing has no entries, or 2^32 - 1 as its number of keys.
 * The statements may hold any word that the writing release knows. A file's entries are those that
 * its `column` and `where` chose. Guards at their defaults are left out, so they follow the release
 * that opens the document. Comments after the statements hold the policy's `inclusion`.
 *
 * Version 2 is an outline. For each file it has one number, that of its entries or keys. They are
 * in a document of version 1 that names the same files, and that a change of rules leaves as it is.
 */
#include "policy/document/document.h"

#include <endian.h>
#include <string.h>

#include "policy/grammar/file.h"
#include "policy/grammar/print.h"
#include "policy/model/keys.h"
#include "util/memory.h"
#include "util/text.h"

#define MAGIC        "XDPLIMIT"
#define KEYS_MISSING UINT32_MAX

enum {
    MAGIC_SIZE = sizeof(MAGIC) - 1,
    WHOLE_VERSION = 1,
    OUTLINE_VERSION = 2,
    DIGEST_SIZE = 16,
};

static const char *const inclusion_margins[INCLUSION_TEXTS] = {
    [INCLUSION_LINES] = "#i ",
    [INCLUSION_LEAD] = "#l ",
    [INCLUSION_GIVEN] = "#g ",
};

static void put_number(size_t number, FILE *out)
{
    const uint32_t stored = htobe32(number);

    fwrite(&stored, sizeof(stored), 1, out);
}

static void put_entries(const struct ranges *entries, FILE *out)
{
    size_t ipv4 = 0;

    while (ipv4 < entries->count && entries->items[ipv4].family == XL_IPV4)
        ipv4++;
    put_number(ipv4, out);
    put_number(entries->count - ipv4, out);
    for (size_t i = 0; i < entries->count; i++) {
        const size_t width = family_bits(entries->items[i].family) / 8;
        uint8_t bytes[32];

        address_to_bytes(entries->items[i].first, bytes);
        address_to_bytes(entries->items[i].last, bytes + width);
        fwrite(bytes, width, 2, out);
    }
}

static void put_keys(const struct key_list *list, FILE *out)
{
    put_number(list->is_missing ? KEYS_MISSING : list->count, out);
    for (size_t i = 0; i < list->count; i++) {
        uint8_t head[DIGEST_SIZE + 1];

        address_to_bytes(list->keys[i].digest, head);
        head[DIGEST_SIZE] = strlen(list->keys[i].label);
        fwrite(head, sizeof(head), 1, out);
        fputs(list->keys[i].label, out);
        for (size_t column = 0; column < list->amount_count; column++) {
            const struct key_amount amount = key_amounts(list, &list->keys[i])[column];

            fwrite(&(struct key_amount){htobe64(amount.of_key), htobe64(amount.of_customer)},
                   sizeof(amount), 1, out);
        }
    }
}

size_t document_key_bytes(const struct policy *policy)
{
    size_t size = 0;

    for (size_t i = 0; i < policy->key_list_count; i++) {
        const struct key_list *list = &policy->key_lists[i];

        size += *list->path ? sizeof(uint32_t) : 0;
        for (size_t key = 0; key < list->count; key++)
            size += DIGEST_SIZE + 1 + strlen(list->keys[key].label) +
                    list->amount_count * sizeof(struct key_amount);
    }
    return size;
}

static void put_statements(const struct policy *policy, uint32_t version, FILE *document)
{
    AUTO_FREE char *text = NULL;
    size_t text_size = 0;
    FILE *out = memory_stream(&text, &text_size);

    policy_print_statements(policy, out);
    for (size_t i = 0; i < INCLUSION_TEXTS; i++)
        lines_print(policy->inclusion[i], inclusion_margins[i], out);
    fclose(out);
    fputs(MAGIC, document);
    put_number(version, document);
    put_number(text_size, document);
    fputs(text, document);
}

struct document document_outline(const struct policy *policy)
{
    char *bytes = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&bytes, &size);

    put_statements(policy, OUTLINE_VERSION, out);
    for (size_t i = 0; i < policy->list_count; i++)
        if (policy->lists[i].path)
            put_number(policy->lists[i].entries.count + policy->lists[i].unread, out);
    for (size_t i = 0; i < policy->key_list_count; i++) {
        const struct key_list *list = &policy->key_lists[i];

        if (*list->path)
            put_number(list->is_missing ? KEYS_MISSING : list->count + list->unread, out);
    }
    fclose(out);
    return (struct document){bytes, size};
}

struct document document_from_policy(const struct policy *policy)
{
    char *bytes = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&bytes, &size);

    put_statements(policy, WHOLE_VERSION, out);
    for (size_t i = 0; i < policy->list_count; i++)
        if (policy->lists[i].path)
            put_entries(&policy->lists[i].entries, out);
    for (size_t i = 0; i < policy->key_list_count; i++)
        if (*policy->key_lists[i].path)
            put_keys(&policy->key_lists[i], out);
    fclose(out);
    return (struct document){bytes, size};
}

struct document document_of_files(const struct policy *policy)
{
    AUTO_FREE struct policy *files = policy_new();
    AUTO_FREE struct list *lists = allocate(policy->list_count, sizeof(*lists));

    files->lists = lists;
    for (size_t i = 0; i < policy->list_count; i++)
        if (policy->lists[i].path)
            lists[files->list_count++] = policy->lists[i];
    files->key_lists = policy->key_lists;
    files->key_list_count = policy->key_list_count;
    return document_from_policy(files);
}

/* Moves `rest` past `size` bytes. */
static enum result take(struct document *rest, size_t size, uint8_t **bytes)
{
    if (size > rest->size)
        return FAIL("it is cut short");
    *bytes = rest->bytes;
    *rest = (struct document){*bytes + size, rest->size - size};
    return RESULT_OK;
}

static enum result take_number(struct document *rest, uint32_t *number)
{
    uint8_t *bytes = NULL;

    TRY(take(rest, sizeof(*number), &bytes));
    memcpy(number, bytes, sizeof(*number));
    *number = be32toh(*number);
    return RESULT_OK;
}

struct reading {
    struct document rest;
    struct document_part part;
    bool is_outline;
    struct document numbers; /* of an outline; `rest` is then of its files, if they are needed */
};

static enum result take_entry(struct reading *reading, enum xl_family family, struct list *list)
{
    const size_t width = family_bits(family) / 8;
    struct ranges *entries = &list->entries;
    uint8_t *bytes = NULL;

    TRY(take(&reading->rest, 2 * width, &bytes));

    const struct range range = {
        .first = prefix_from_bytes(family, bytes).address,
        .last = prefix_range(prefix_from_bytes(family, bytes + width)).last,
        .family = family,
    };
    if (xl_address_below(range.last, range.first) ||
        (entries->count && range_compare(&entries->items[entries->count - 1], &range) >= 0))
        return FAIL("a list is out of order");
    if (reading->part.around && !range_overlaps(range, *reading->part.around))
        list->unread++;
    else
        APPEND(entries->items, entries->count, range);
    return RESULT_OK;
}

static enum result take_entries(void *state, struct list *list)
{
    struct reading *reading = state;
    uint32_t counts[XL_FAMILIES];

    if (reading->is_outline) {
        TRY(take_number(&reading->numbers, &counts[0]));
        if (!document_part_needs_files(reading->part)) {
            list->unread = counts[0];
            list->is_missing = !list->unread;
            return RESULT_OK;
        }
    }
    TRY(take_number(&reading->rest, &counts[XL_IPV4]));
    TRY(take_number(&reading->rest, &counts[XL_IPV6]));

    const uint64_t total = (uint64_t)counts[XL_IPV4] + counts[XL_IPV6];
    if (total > POLICY_MAX_ENTRIES)
        return FAIL("the list %s has an impossible size", list->path);
    list->is_missing = !total;
    if (!reading->part.addresses || (reading->part.skips_denied && list->kind == LIST_DENY)) {
        const size_t bits = (size_t)counts[XL_IPV4] * family_bits(XL_IPV4) +
                            (size_t)counts[XL_IPV6] * family_bits(XL_IPV6);

        list->unread = total;
        return take(&reading->rest, 2 * bits / 8, &(uint8_t *){NULL});
    }
    for (uint64_t i = 0; i < total; i++)
        TRY(take_entry(reading, i < counts[XL_IPV4] ? XL_IPV4 : XL_IPV6, list));
    return RESULT_OK;
}

static enum result take_key(struct reading *reading, struct key_list *list)
{
    char text[KEY_LABEL_SIZE] = "";
    uint8_t *head = NULL;
    uint8_t *label = NULL, *stored = NULL;
    struct key_amount amounts[KEY_MAX_AMOUNTS];

    TRY(take(&reading->rest, DIGEST_SIZE + 1, &head));
    if (head[DIGEST_SIZE] >= sizeof(text))
        return FAIL("a label is too long");
    TRY(take(&reading->rest, head[DIGEST_SIZE], &label));
    TRY(take(&reading->rest, list->amount_count * sizeof(*amounts), &stored));
    if (!reading->part.keys) {
        list->unread++;
        return RESULT_OK;
    }
    memcpy(text, label, head[DIGEST_SIZE]);

    struct api_key key = {.digest = prefix_from_bytes(XL_IPV6, head).address};
    if (list->count && !xl_address_below(list->keys[list->count - 1].digest, key.digest))
        return FAIL("a list of keys is out of order");
    text_copy_printable(key.label, sizeof(key.label), text);
    memcpy(amounts, stored, list->amount_count * sizeof(*amounts));
    for (struct key_amount *amount = amounts; amount < amounts + list->amount_count; amount++) {
        *amount = (struct key_amount){be64toh(amount->of_key), be64toh(amount->of_customer)};
        if (xl_max(amount->of_key + 1, amount->of_customer + 1) > XL_MAX_AMOUNT + 1)
            return FAIL("an amount is too large");
    }
    key_list_add(list, key, amounts);
    return RESULT_OK;
}

static enum result take_keys(void *state, struct key_list *list)
{
    struct reading *reading = state;
    uint32_t count = 0;

    if (reading->is_outline)
        TRY(take_number(&reading->numbers, &count));
    if (!reading->is_outline || reading->part.keys)
        TRY(take_number(&reading->rest, &count));
    list->is_missing = count == KEYS_MISSING;
    if (list->is_missing)
        return RESULT_OK;
    if (count > POLICY_MAX_ENTRIES)
        return FAIL("the list %s has an impossible size", list->path);
    if (reading->is_outline && !reading->part.keys)
        list->unread = count;
    while (list->count + list->unread < count)
        TRY(take_key(reading, list));
    if (list->count)
        key_list_index(list);
    return RESULT_OK;
}

static enum result take_version(struct document *rest, uint32_t *version)
{
    uint8_t *magic = NULL;

    TRY(take(rest, MAGIC_SIZE, &magic));
    TRY(take_number(rest, version));
    if (memcmp(magic, MAGIC, MAGIC_SIZE) != 0 || !*version)
        return FAIL("it does not start as a policy does");
    return RESULT_OK;
}

bool document_is_outline(struct document document)
{
    uint32_t version = 0;

    return take_version(&document, &version) == RESULT_OK && version == OUTLINE_VERSION;
}

/* The lines that start with `margin`, without it. NULL if there are none. */
static char *lines_after(const char *margin, const uint8_t *text, size_t size)
{
    const size_t skip = strlen(margin);
    char *lines = NULL;
    size_t length = 0;
    FILE *out = memory_stream(&lines, &length);

    for (const uint8_t *at = text, *end; (end = memchr(at, '\n', text + size - at)); at = end + 1)
        if (end > at + skip && !memcmp(at, margin, skip) && !memchr(at, '\r', end - at))
            fwrite(at + skip, end + 1 - at - skip, 1, out);
    fclose(out);
    if (length)
        return lines;
    free(lines);
    return NULL;
}

/* Goes on in the entries of the document of files. */
static enum result turn_to_files(struct reading *reading)
{
    uint32_t number = 0;

    reading->numbers = reading->rest;
    reading->rest = (struct document){0};
    if (!document_part_needs_files(reading->part))
        return RESULT_OK;
    reading->rest = reading->part.files;
    TRY(take_version(&reading->rest, &number));
    TRY(take_number(&reading->rest, &number));
    return take(&reading->rest, number, &(uint8_t *){NULL});
}

static enum result take_policy(struct reading reading, struct policy **policy)
{
    struct document *rest = &reading.rest;
    uint8_t *text = NULL;
    uint32_t size = 0;

    TRY(take_number(rest, &size));
    TRY(take(rest, size, &text));
    if (reading.is_outline)
        TRY(turn_to_files(&reading));

    AUTO_FCLOSE FILE *in = fmemopen(text, size, "r");
    const struct policy_source source = {in, "statements", "/",
                                         .loader = {take_entries, &reading, take_keys}};
    if (!in)
        return FAIL("%m");
    TRY(policy_read_stream(source, &(struct statement_context){0}, policy));
    if ((rest->size && (!reading.is_outline || reading.part.keys)) || reading.numbers.size ||
        (*policy)->interface_count || (*policy)->sources)
        return FAIL("it holds more than a policy");
    for (size_t i = 0; i < INCLUSION_TEXTS; i++)
        (*policy)->inclusion[i] = lines_after(inclusion_margins[i], text, size);
    return RESULT_OK;
}

enum result document_read(struct document document, struct document_part part,
                          struct policy **policy)
{
    uint32_t version = 0;
    const enum result header = take_version(&document, &version);

    *policy = NULL;
    if (header == RESULT_OK && version > OUTLINE_VERSION)
        return FAIL("the stored policy has format %u, and this xdplimit reads up to %d; use a "
                    "newer xdplimit, or start afresh with 'xdplimit unload'",
                    version, OUTLINE_VERSION);
    if (header == RESULT_OK &&
        take_policy((struct reading){document, part, .is_outline = version == OUTLINE_VERSION},
                    policy) == RESULT_OK)
        return RESULT_OK;
    policy_free(policy);
    return FAIL("the stored policy is damaged (%s); run 'xdplimit unload', then apply it again",
                error_message());
}

void document_free(struct document *document)
{
    free(document->bytes);
    *document = (struct document){0};
}
