#include "policy/readers/list_row.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "policy/model/policy.h"
#include "policy/readers/cells.h"
#include "policy/text/quantity.h"
#include "policy/text/words.h"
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

#define DIGITS "0123456789"

enum {
    SENTENCE_WORDS = 4 /* "Require not ip" has three */
};

static const bool parts_fields[UCHAR_MAX + 1] = {
    [0] = true,    [' '] = true, ['\t'] = true, ['\v'] = true, ['\f'] = true, ['"'] = true,
    ['\''] = true, [','] = true, [';'] = true,  ['|'] = true,  ['#'] = true,  ['='] = true,
    ['{'] = true,  ['}'] = true, ['['] = true,  [']'] = true,  ['('] = true,  [')'] = true,
};

static bool ends_field(const char *text)
{
    return parts_fields[(unsigned char)*text] || (!isascii(*text) && blank_span(text));
}

bool row_is_blank(const char *line)
{
    for (;; line++) {
        line += blank_span(line);
        if (*line != '"' && *line != '\'' && *line != ',' && *line != '|')
            return !*line || *line == '#' || *line == ';' || (*line == '/' && line[1] == '/');
    }
}

/* Appends to `field`, and returns what follows. */
static const char *word_copy(const char *text, char field[FIELD_SIZE], size_t *length)
{
    for (; !ends_field(text); text++)
        if (*length < FIELD_SIZE - 1)
            field[(*length)++] = *text;
    field[*length] = '\0';
    return text;
}

static size_t dash_length(const char *text)
{
    static const char *const dashes[] = {"-", "\u2013", "\u2014", "..", "to "};

    for (size_t i = 0; *text && !isdigit((unsigned char)*text) && i < ARRAY_SIZE(dashes); i++)
        if (strncasecmp(text, dashes[i], strlen(dashes[i])) == 0)
            return strlen(dashes[i]);
    return 0;
}

/* Closes up "A - B", "A /24" and "[A]/48", which would else be read as A alone. */
static const char *field_copy(const char *text, char field[FIELD_SIZE])
{
    size_t length = 0, second_length = 0;
    const char *rest = word_copy(text, field, &length);
    const char *joint = rest + (*rest == ']') + blank_span(rest + (*rest == ']'));
    const size_t joint_length = *joint == '/' ? 1 : dash_length(joint);
    const bool open = field[length - 1] == '-' || field[length - 1] == '/';
    char second[FIELD_SIZE];

    if ((!open && !joint_length) || !strpbrk(field, ".:") || !resembles_address(field))
        return rest;
    if (open)
        return word_copy(joint, field, &length);

    const char *start = joint + joint_length + blank_span(joint + joint_length);
    word_copy(start, second, &second_length);
    const bool number = *second && !second[strspn(second, DIGITS)];
    /* Between tabs, a dash is an empty column. */
    if (!resembles_address(second) && (!number || *rest == '\t'))
        return rest;
    word_copy(*joint == '/' ? "/" : "-", field, &length);
    return word_copy(start, field, &length);
}

/* An entry may carry a mark: "socks5://", "ip6:", the owner's name and a colon, or "!". */
static void field_read(struct field *field)
{
    const char *text = field->text;

    field->kind = entry_read(text + (*text == '!'), &field->range);

    const char *colon = field->kind == ENTRY_NONE ? strchr(text, ':') : NULL;
    field->marked = colon && colon[1] != ':';
    if (field->marked)
        field->kind = entry_read(colon + 1 + strspn(colon + 1, "/"), &field->range);
    if (field->marked && field->kind == ENTRY_NONE)
        field->kind = entry_read(strrchr(text, ':') + 1, &field->range);
}

/* Whether `cell` goes on like the line "192.0.2.0 ; 192.0.2.255 ; JP" after its first semicolon. */
static bool is_last_address(const struct field *before, const char *cell)
{
    struct range range = before->range;
    char word[FIELD_SIZE];
    size_t length = 0;
    const char *rest = word_copy(cell + blank_span(cell), word, &length);

    rest += blank_span(rest);
    return before->kind == ENTRY_ADDRESS && entry_read(word, &(struct range){0}) == ENTRY_ADDRESS &&
           entry_extend(&range, EXTENT_LAST, word) == RESULT_OK &&
           (*rest == ';' || (!*rest && range_is_round(range)));
}

/* In "Shop #12,192.0.2.7" and "a;b" these are no comments. */
static bool starts_comment(const struct row *row, const char *text, bool after_blank)
{
    if (*text == '#')
        return row->entries || !text[1] || blank_span(text + 1);
    return *text == ';' && after_blank && row->entries &&
           !is_last_address(&row->fields[row->count - 1], text + 1);
}

void row_clear(struct row *row)
{
    *row = (struct row){.fields = row->fields, .capacity = row->capacity};
}

void row_read(struct row *row, const char *text, size_t most)
{
    bool after_blank = false, starts_item = false, leads = !row->count;

    while (*text && row->count < most && !starts_comment(row, text, after_blank)) {
        if (ends_field(text)) {
            const size_t blanks = blank_span(text);

            after_blank = blanks;
            starts_item |= *text == ',' || *text == '{' || *text == '[';
            leads &= blanks || *text == '"' || *text == '\'' || *text == '[';
            row->braces += (*text == '{') - (*text == '}');
            row->has_brace |= *text == '{' || *text == '}';
            text += blanks ? blanks : 1;
            continue;
        }
        if (row->count == row->capacity)
            APPEND(row->fields, row->capacity, (struct field){0});

        struct field *field = &row->fields[row->count];
        text = field_copy(text, field->text);
        field_read(field);
        field->starts_item = starts_item;
        if (field_is_entry(field) && !row->entries++) {
            row->first_entry = row->count;
            row->leads = leads;
        }
        row->count++;
        after_blank = starts_item = leads = false;
    }
    row->end = text;
}

void row_free(struct row *row)
{
    free(row->fields);
}

bool row_is_sentence(const struct row *row)
{
    size_t words = 0;

    for (size_t i = 0; i < row->count; i++) {
        const struct field *field = &row->fields[i];

        if (field->kind == ENTRY_BLOCK)
            return false;
        words += isalpha((unsigned char)*field->text) && !strpbrk(field->text, DIGITS);
    }
    return words >= SENTENCE_WORDS && isupper((unsigned char)*row->fields[0].text) &&
           !strpbrk(row->fields[0].text, DIGITS);
}

bool row_blocks_name(const struct row *row)
{
    static const char *const sinks[] = {"0.0.0.0", "127.0.0.1", "::", "::1"};
    const struct field *entry = &row->fields[row->first_entry];
    bool sink = false;

    for (size_t i = 0; row->count > 1 && entry->kind == ENTRY_ADDRESS && i < ARRAY_SIZE(sinks); i++)
        sink |= strcmp(entry->text, sinks[i]) == 0;
    for (size_t i = 0; sink && i < row->count && !row->fields[i].starts_item; i++) {
        const char *dot = strchr(row->fields[i].text, '.');

        if (row->fields[i].kind == ENTRY_NONE && dot && strrchr(dot, '.')[1] >= 'A' &&
            strncmp(row->fields[i].text, "localhost", strlen("localhost")) != 0)
            return true;
    }
    return false;
}
