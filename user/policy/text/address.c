#include "policy/text/address.h"

#include <arpa/inet.h>
#include <endian.h>
#include <string.h>

#include "util/memory.h"

#define DIGITS "0123456789"

enum {
    MAPPED_LENGTH = 96,
    SORT_BUCKETS = XL_FAMILIES << 16,
};

uint8_t family_bits(enum xl_family family)
{
    return family == XL_IPV4 ? 32 : 128;
}

struct prefix prefix_from_bytes(enum xl_family family, const void *bytes)
{
    uint64_t halves[2] = {0};

    memcpy(halves, bytes, family_bits(family) / 8);
    return (struct prefix){{be64toh(halves[0]), be64toh(halves[1])}, family, family_bits(family)};
}

void address_to_bytes(struct xl_address address, uint8_t bytes[16])
{
    const uint64_t halves[2] = {htobe64(address.high), htobe64(address.low)};

    memcpy(bytes, halves, sizeof(halves));
}

static bool address_parse(const char *text, size_t length, struct prefix *prefix)
{
    char copy[INET6_ADDRSTRLEN];
    struct in6_addr bytes;

    if (length >= sizeof(copy))
        return false;
    memcpy(copy, text, length);
    copy[length] = '\0';

    const bool ipv6 = strchr(copy, ':') != NULL;
    if (inet_pton(ipv6 ? AF_INET6 : AF_INET, copy, &bytes) != 1)
        return false;
    *prefix = prefix_from_bytes(ipv6 ? XL_IPV6 : XL_IPV4, &bytes);
    return true;
}

/* ::ffff:0:0/96 itself stays IPv6: bogon lists hold it, and do not mean all of IPv4. */
static struct prefix unmapped(struct prefix prefix)
{
    if (prefix.length <= MAPPED_LENGTH || prefix.address.high || prefix.address.low >> 32 != 0xffff)
        return prefix;
    return (struct prefix){{prefix.address.low << 32, 0}, XL_IPV4, prefix.length - MAPPED_LENGTH};
}

enum result prefix_parse(const char *text, struct prefix *prefix)
{
    const char *slash = strchrnul(text, '/');

    if (!address_parse(text, slash - text, prefix))
        return BAD_INPUT("'%.100s' is not an IP address or prefix; write one like 192.0.2.7, "
                         "192.0.2.0/24 or 2001:db8::/32",
                         text);
    if (*slash) {
        const size_t digits = strspn(slash + 1, DIGITS);
        const unsigned long length = strtoul(slash + 1, NULL, 10);

        if (!digits || slash[1 + digits] || length > prefix->length)
            return BAD_INPUT("'%.100s' has a bad prefix length; write a number from 0 to %u "
                             "after the slash",
                             text, prefix->length);
        *prefix = prefix_widen(*prefix, length);
    }
    *prefix = unmapped(*prefix);
    return RESULT_OK;
}

struct prefix prefix_widen(struct prefix prefix, uint8_t length)
{
    if (prefix.length <= length)
        return prefix;
    return (struct prefix){xl_masked(prefix.address, xl_netmask(length)), prefix.family, length};
}

uint8_t key_length_in(enum xl_scope scope, uint8_t length)
{
    return scope == XL_SCOPE_LINK_LOCAL && length >= SOURCE_LENGTH_IPV6 ? family_bits(XL_IPV6)
                                                                        : length;
}

struct prefix prefix_key(struct prefix prefix, uint8_t length)
{
    return prefix_widen(prefix,
                        key_length_in(xl_scope_of(prefix.family, prefix.address.high), length));
}

struct range prefix_range(struct prefix prefix)
{
    const struct xl_address mask = xl_netmask(prefix.length);

    return (struct range){
        .first = prefix.address,
        .last = {prefix.address.high | ~mask.high, prefix.address.low | ~mask.low},
        .family = prefix.family,
    };
}

static char *address_format(enum xl_family family, struct xl_address address, char *text)
{
    uint8_t bytes[16];

    address_to_bytes(address, bytes);
    inet_ntop(family == XL_IPV4 ? AF_INET : AF_INET6, bytes, text, INET6_ADDRSTRLEN);
    return text + strlen(text);
}

const char *prefix_format(struct prefix prefix, char text[PREFIX_TEXT_SIZE])
{
    char *end = address_format(prefix.family, prefix.address, text);

    if (prefix.length != family_bits(prefix.family))
        snprintf(end, sizeof("/255"), "/%u", prefix.length);
    return text;
}

enum result range_parse(const char *text, struct range *range)
{
    const char *dash = strchr(text, '-');
    struct prefix first;
    struct prefix last;

    if (!dash || !address_parse(text, dash - text, &first)) {
        TRY(prefix_parse(text, &first));
        *range = prefix_range(first);
        return RESULT_OK;
    }
    if (!address_parse(dash + 1, strlen(dash + 1), &last))
        return BAD_INPUT("the range '%.100s' does not end in an address; write both ends in full, "
                         "like 192.0.2.10-192.0.2.20",
                         text);
    first = unmapped(first);
    last = unmapped(last);
    if (first.family != last.family)
        return BAD_INPUT("the range '%s' mixes IPv4 and IPv6; write a range for each", text);
    if (xl_address_below(last.address, first.address))
        return BAD_INPUT("the range '%s' runs backwards; put the lower address first", text);
    *range = (struct range){first.address, prefix_range(last).last, first.family};
    return RESULT_OK;
}

const char *range_format(struct range range, char text[RANGE_TEXT_SIZE])
{
    const int free_bits = __builtin_popcountll(range.first.high ^ range.last.high) +
                          __builtin_popcountll(range.first.low ^ range.last.low);
    const struct prefix start = {range.first, range.family, family_bits(range.family)};
    const struct prefix prefix = prefix_widen(start, 128 - free_bits);
    const struct range whole = prefix_range(prefix);

    if (range_compare(&whole, &range) == 0)
        return prefix_format(prefix, text);

    char *end = address_format(range.family, range.first, text);
    *end = '-';
    address_format(range.family, range.last, end + 1);
    return text;
}

static size_t occurrences(const char *text, const char *characters)
{
    size_t count = 0;

    for (; *text; text++)
        count += strchr(characters, *text) != NULL;
    return count;
}

/* 22.08.2026 or 2026.08.22. */
static bool is_dotted_date(const char *text)
{
    const size_t first = strspn(text, DIGITS);
    const char *last = strrchr(text, '.') + 1;

    return first == 4 || (first <= 2 && strlen(last) == 4 && strncmp(last, "20", 2) == 0);
}

/* Dates and times, which head many lists, must not count: 22.08.2026, 8/22/2026, 17:14:02. */
bool resembles_address(const char *text)
{
    const size_t length = strlen(text);
    const size_t dots = occurrences(text, ".");
    const size_t digits = occurrences(text, DIGITS);
    const char *slash = strchr(text, '/');

    if (digits && strstr(text, "::"))
        return true;
    if (strspn(text, DIGITS "abcdefABCDEF") == 4 && text[4] == ':')
        return digits > 0;
    if (dots >= 3)
        return digits >= 3;
    if (slash)
        return digits + dots + 1 == length && strspn(text, DIGITS) <= 3 && strlen(slash) <= 3;
    return dots == 2 && digits && digits + dots == length && !is_dotted_date(text);
}

bool range_overlaps(struct range a, struct range b)
{
    return a.family == b.family && !xl_address_below(a.last, b.first) &&
           !xl_address_below(b.last, a.first);
}

bool range_contains(struct range outer, struct range inner)
{
    return outer.family == inner.family && !xl_address_below(inner.first, outer.first) &&
           !xl_address_below(outer.last, inner.last);
}

int address_compare(struct xl_address a, struct xl_address b)
{
    return xl_address_below(b, a) - xl_address_below(a, b);
}

struct xl_address address_after(struct xl_address address)
{
    return (struct xl_address){address.high + (address.low == UINT64_MAX), address.low + 1};
}

int prefix_order(struct prefix a, struct prefix b)
{
    if (a.family != b.family)
        return (int)a.family - (int)b.family;
    return address_compare(a.address, b.address) ?: a.length - b.length;
}

int range_compare(const struct range *a, const struct range *b)
{
    if (a->family != b->family)
        return a->family < b->family ? -1 : 1;

    const int order = address_compare(a->first, b->first);
    return order ? order : address_compare(a->last, b->last);
}

static int compare_items(const void *a, const void *b)
{
    return range_compare(a, b);
}

static size_t bucket_of(const struct range *range)
{
    return (size_t)range->family << 16 | range->first.high >> 48;
}

/* Parting a long list by its first 16 bits saves most of the comparisons. */
static void items_sort(struct range *items, size_t count)
{
    if (count < SORT_BUCKETS) {
        qsort(items, count, sizeof(*items), compare_items);
        return;
    }

    AUTO_FREE uint32_t *starts = allocate(SORT_BUCKETS + 1, sizeof(*starts));
    AUTO_FREE struct range *parted = allocate(count, sizeof(*parted));

    for (size_t i = 0; i < count; i++)
        starts[bucket_of(&items[i])]++;
    for (size_t bucket = 1; bucket <= SORT_BUCKETS; bucket++)
        starts[bucket] += starts[bucket - 1];
    for (size_t i = count; i--;)
        parted[--starts[bucket_of(&items[i])]] = items[i];
    for (size_t bucket = 0; bucket < SORT_BUCKETS; bucket++)
        qsort(parted + starts[bucket], starts[bucket + 1] - starts[bucket], sizeof(*parted),
              compare_items);
    memcpy(items, parted, count * sizeof(*items));
}

void ranges_sort(struct ranges *ranges)
{
    struct range *items = ranges->items;
    size_t kept = 1;

    while (kept < ranges->count && range_compare(&items[kept - 1], &items[kept]) < 0)
        kept++;
    if (kept >= ranges->count)
        return;

    items_sort(items, ranges->count);
    kept = 1;
    for (size_t i = 1; i < ranges->count; i++)
        if (range_compare(&items[kept - 1], &items[i]) != 0)
            items[kept++] = items[i];
    ranges->count = kept;
}

struct range *ranges_find(const struct ranges *ranges, struct range range)
{
    if (!ranges->count)
        return NULL;
    return bsearch(&range, ranges->items, ranges->count, sizeof(range), compare_items);
}

bool ranges_equal(const struct ranges *a, const struct ranges *b)
{
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (range_compare(&a->items[i], &b->items[i]) != 0)
            return false;
    return true;
}

bool ranges_overlap(const struct ranges *ranges, struct range range)
{
    for (size_t i = 0; i < ranges->count; i++)
        if (range_overlaps(ranges->items[i], range))
            return true;
    return false;
}

void ranges_free(struct ranges *ranges)
{
    free(ranges->items);
    *ranges = (struct ranges){0};
}
