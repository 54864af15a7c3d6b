#include "policy/readers/list_entry.h"

#include <ctype.h>
#include <string.h>

#include "policy/readers/cells.h"
#include "policy/model/policy.h"
#include "policy/text/quantity.h"
#include "util/memory.h"

enum {
    PADDED_LENGTH = sizeof("192.000.002.007") - 1,
    HEADING_SIZE = 32,
};

static uint32_t ipv4_of(struct xl_address address)
{
    return address.high >> 32;
}

static struct prefix start_of(struct range range)
{
    return (struct prefix){range.first, range.family, family_bits(range.family)};
}

static bool is_padded(const char *text)
{
    for (size_t i = 0; i < PADDED_LENGTH; i++)
        if (i % 4 == 3 ? text[i] != '.' : !isdigit((unsigned char)text[i]))
            return false;
    return true;
}

/* Only where all four octets have three digits: elsewhere a leading 0 may mean octal. */
static void unpad(char *text)
{
    char *out = text;

    if (!is_padded(text))
        return;
    for (size_t i = 0; i < PADDED_LENGTH; i++)
        if (text[i] != '0' || i % 4 == 2 || (i % 4 == 1 && text[i - 1] != '0'))
            *out++ = text[i];
    memmove(out, text + PADDED_LENGTH, strlen(text + PADDED_LENGTH) + 1);
}

static bool mask_length(const char *text, bool inverted, uint32_t *length)
{
    struct prefix parsed;

    if (!strchr(text, '.') || strchr(text, '/') || prefix_parse(text, &parsed) != RESULT_OK)
        return false;

    const uint32_t host_bits = inverted ? ipv4_of(parsed.address) : ~ipv4_of(parsed.address);
    *length = 32 - __builtin_popcount(host_bits);
    return !(host_bits & (host_bits + 1));
}

/*
 * A length that has lost its last digit, as /2 for /24, covers a large part of the Internet. It
 * shows in bits that are set past that length. So does a 0 that stands for an unknown length.
 */
static enum result widen(struct range *range, uint32_t length)
{
    const struct range wide = prefix_range(prefix_widen(start_of(*range), length));
    char text[RANGE_TEXT_SIZE];

    if (length * 10 <= family_bits(range->family) && address_compare(wide.first, range->first) != 0)
        return BAD_INPUT("the prefix length in %s/%u looks cut short; fetch the list again, or "
                         "correct the line",
                         range_format(*range, text), length);
    *range = wide;
    return RESULT_OK;
}

static enum result extend_to_last(struct range *range, const char *text)
{
    char first[RANGE_TEXT_SIZE], copy[RANGE_TEXT_SIZE] = "";
    struct range last;

    if (!strpbrk(text, ".:") || strpbrk(text, "/-") || strlen(text) >= sizeof(copy))
        return BAD_INPUT("'%.60s' is not the last address of a range; correct the line", text);

    memcpy(copy, text, strlen(text) + 1);
    unpad(copy);
    TRY(range_parse(copy, &last));
    if (last.family != range->family || xl_address_below(last.first, range->first))
        return BAD_INPUT("%s to %s is no range; correct the line", range_format(*range, first),
                         text);
    range->last = last.last;
    return RESULT_OK;
}

enum result entry_extend(struct range *range, enum extent extent, const char *text)
{
    const bool ipv4 = range->family == XL_IPV4;
    uint32_t number = 0;

    if (extent == EXTENT_LAST)
        return extend_to_last(range, text);
    if (extent == EXTENT_COUNT && ipv4) {
        if (!integer_parse(text, UINT32_MAX, &number) || !number ||
            number - 1 > ~ipv4_of(range->first))
            return BAD_INPUT("'%.60s' is not a number of addresses; correct the line", text);
        range->last.high += (uint64_t)(number - 1) << 32;
        return RESULT_OK;
    }
    text += *text == '/';
    if ((extent != EXTENT_WILDCARD && integer_parse(text, family_bits(range->family), &number)) ||
        (ipv4 && mask_length(text, extent == EXTENT_WILDCARD, &number)))
        return widen(range, number);
    return BAD_INPUT("'%.60s' is a bad prefix length; write a netmask, or a number from 0 to %u",
                     text, family_bits(range->family));
}

static enum result entry_parse(char *text, struct range *range)
{
    char *slash = strchr(text, '/');
    char *dash = strchr(text, '-');

    if (dash)
        unpad(dash + 1);
    unpad(text);
    /* The length of a mapped address counts from the start of its IPv6 form. */
    if (!slash || dash || strncasecmp(text, "::ffff:", strlen("::ffff:")) == 0 ||
        strncmp(text, "0:", strlen("0:")) == 0)
        return range_parse(text, range);
    slash = strchr(text, '/');
    *slash = '\0';
    TRY(range_parse(text, range));
    return entry_extend(range, EXTENT_LENGTH, slash + 1);
}

static bool is_entry_character(char character)
{
    return (character >= '-' && character <= ':') || character == '*' ||
           isxdigit((unsigned char)character);
}

enum entry_kind entry_read(const char *word, struct range *range)
{
    char text[RANGE_TEXT_SIZE] = "";
    size_t length = 0, dots = 0, colons = 0;
    bool block = false;

    /* What follows IPv4 and a colon is a port. */
    for (; word[length] && (word[length] != ':' || dots < 3 || colons); length++) {
        const char character = text[length] = word[length];

        dots += character == '.';
        colons += character == ':';
        block |= character == '/' || character == '-';
        if (length == sizeof(text) - 1 || !is_entry_character(character))
            return ENTRY_NONE;
    }
    text[length] = '\0';

    const bool ipv4 =
        dots >= 3 && !colons && isdigit((unsigned char)*text) && memchr(text, '.', sizeof("255"));
    const bool ipv6 = colons >= 7 || (colons >= 2 && strstr(text, "::"));
    if (!ipv4 && !ipv6 && !(colons >= 2 && resembles_address(text)))
        return ENTRY_NONE;
    if (entry_parse(text, range) != RESULT_OK)
        return ENTRY_BROKEN;
    return block ? ENTRY_BLOCK : ENTRY_ADDRESS;
}

bool range_is_round(struct range range)
{
    if (range.family == XL_IPV4)
        return ipv4_of(range.first) % 4 == 0 && ipv4_of(range.last) % 4 == 3;
    return range.first.low % 4 == 0 && range.last.low % 4 == 3;
}

bool range_is_wide(struct range range)
{
    if (range.family == XL_IPV6)
        return !range.first.low && range.last.low == UINT64_MAX;
    return !(uint8_t)(ipv4_of(range.first)) && (uint8_t)(ipv4_of(range.last)) == UINT8_MAX;
}

/* Compares what is left without the words for an address: "start_ip" and "StartAddress" agree. */
static bool names_one_of(const char *heading, const char *const names[])
{
    static const char *const fillers[] = {"address", "addr", "range", "ipv4", "ipv6", "ip"};
    char rest[HEADING_SIZE];
    size_t length = 0;

    while (*heading && length < sizeof(rest) - 1) {
        size_t i = 0;

        while (i < ARRAY_SIZE(fillers) && strncasecmp(heading, fillers[i], strlen(fillers[i])) != 0)
            i++;
        if (i < ARRAY_SIZE(fillers))
            heading += strlen(fillers[i]);
        else
            rest[length++] = *heading++;
    }
    rest[length] = '\0';
    return heading_among(rest, names);
}

bool names_first_address(const char *heading)
{
    return names_one_of(heading, (const char *[]){"first", "start", "begin", "from", "low", NULL});
}

bool names_last_address(const char *heading)
{
    return names_one_of(heading, (const char *[]){"last", "end", "stop", "to", "high", NULL});
}

bool names_length(const char *heading)
{
    static const char *const names[] = {
        "length",  "len",        "prefix",   "prefixlen", "prefixlength", "cidr",   "bits", "mask",
        "masklen", "masklength", "maskbits", "netmask",   "subnetmask",   "subnet", NULL,
    };

    return names_one_of(heading, names);
}

enum result list_append(struct ranges *out, struct range range)
{
    if (out->count >= POLICY_MAX_ENTRIES)
        return BAD_INPUT("the list has over %d entries; shorten it, or merge neighbours into "
                         "wider prefixes",
                         POLICY_MAX_ENTRIES);
    APPEND(out->items, out->count, range);
    return RESULT_OK;
}
