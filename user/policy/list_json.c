/* Lists in JSON and JSON Lines, where every string in CIDR form is an entry. */
#include <ctype.h>
#include <jansson.h>
#include <string.h>

#include "policy/list_format.h"
#include "util/memory.h"

/* Jansson builds a whole value before any of it can be read. */
enum {
    MAX_VALUE_MEMORY = 192 << 20
};

struct feed {
    struct line_reader *reader;
    int pending;   /* a byte already taken from the reader, or EOF */
    size_t memory; /* what the value so far costs to hold */
};

struct harvest {
    struct ranges *entries;
    size_t bare_addresses;
};

/* Roughly what Jansson allocates on account of a byte. */
static size_t memory_for(int byte)
{
    switch (byte) {
    case '{':
        return 256;
    case '[':
        return 128;
    case ',':
    case ':':
        return 64;
    default:
        return 3;
    }
}

/* A byte at a time, so that Jansson reads nothing of the next value. */
static size_t feed_byte(void *buffer, size_t size, void *state)
{
    struct feed *feed = state;
    const int byte = feed->pending != EOF ? feed->pending : line_reader_byte(feed->reader);

    feed->pending = EOF;
    feed->memory += memory_for(byte);
    if (!size || byte == EOF || feed->memory > MAX_VALUE_MEMORY)
        return 0;
    /* Entries are ASCII, so the encoding of the rest does not matter. */
    *(char *)buffer = (char)(isascii(byte) ? byte : '?');
    return 1;
}

static enum result harvest_string(struct harvest *harvest, const char *text)
{
    char word[RANGE_TEXT_SIZE];
    size_t length = 0;

    text += strspn(text, " \t");
    length = strspn(text, "0123456789abcdefABCDEF.:/");
    if (length >= sizeof(word) || text[length + strspn(text + length, " \t")])
        return RESULT_OK;
    memcpy(word, text, length);
    word[length] = '\0';

    if (!strpbrk(word, ".:") || !resembles_address(word))
        return RESULT_OK;
    if (strchr(word, '/'))
        return list_append(harvest->entries, word);
    harvest->bare_addresses++;
    return RESULT_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion): Jansson bounds the depth. */
static enum result harvest_value(struct harvest *harvest, json_t *value)
{
    const char *key = NULL;
    json_t *member = NULL;
    size_t index = 0;

    if (json_is_string(value))
        return harvest_string(harvest, json_string_value(value));
    json_array_foreach(value, index, member)
        TRY(harvest_value(harvest, member));
    json_object_foreach(value, key, member) {
        TRY(harvest_string(harvest, key));
        TRY(harvest_value(harvest, member));
    }
    return RESULT_OK;
}

static enum result read_value(struct feed *feed, struct harvest *harvest)
{
    const size_t flags = JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL;
    json_error_t error;
    json_auto_t *value = json_load_callback(feed_byte, feed, flags, &error);

    TRY(feed->reader->result);
    if (feed->memory > MAX_VALUE_MEMORY)
        return BAD_INPUT("this JSON value is too large to hold; convert the list to JSON Lines, "
                         "or to one prefix a line");
    if (!value)
        return BAD_INPUT("bad JSON: %s; correct it, or fetch the list again", error.text);
    return harvest_value(harvest, value);
}

enum result list_read_json(struct line_reader *reader, struct ranges *out)
{
    struct harvest harvest = {.entries = out};

    for (int byte; (byte = line_reader_byte(reader)) != EOF;)
        if (!isspace(byte))
            TRY(read_value(&(struct feed){.reader = reader, .pending = byte}, &harvest));
    TRY(reader->result);

    if (!out->count)
        return BAD_INPUT("no entry in this JSON; only strings in CIDR form count, like "
                         "\"192.0.2.0/24\" or \"192.0.2.7/32\"");
    if (harvest.bare_addresses)
        warning("%s: addresses with no prefix length do not count in JSON (%zu here); add /32 or "
                "/128 to those that should",
                reader->name, harvest.bare_addresses);
    return RESULT_OK;
}
