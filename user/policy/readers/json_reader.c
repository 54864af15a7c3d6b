#include "policy/readers/json_reader.h"

#include <ctype.h>
#include <string.h>
#include <unistr.h>

#include "policy/readers/cells.h"
#include "util/memory.h"

/* Jansson builds a whole value before any of it can be read. */
enum {
    MAX_VALUE_MEMORY = 192 << 20,
    MAX_CHARACTER_SIZE = 4,
};

struct feed {
    struct line_reader *reader;
    int pending;   /* a byte already taken from the reader, or EOF */
    size_t memory; /* what the value so far costs to hold */
};

bool json_comes_next(const struct line_reader *reader)
{
    const char *text = line_reader_preview(reader);

    text += blank_span(text);
    if (*text != '[' && *text != '{')
        return false;
    return strchr(*text == '[' ? "\"{[]" : "\"}", text[1 + blank_span(text + 1)]) != NULL;
}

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

/* A character at a time, so that Jansson reads nothing of the next value. */
static size_t feed_character(void *buffer, size_t size, void *state)
{
    struct feed *feed = state;
    int byte = feed->pending != EOF ? feed->pending : line_reader_byte(feed->reader);
    uint8_t *bytes = buffer;
    size_t length = 0;

    feed->pending = EOF;
    feed->memory += memory_for(byte);
    if (size < MAX_CHARACTER_SIZE || byte == EOF || feed->memory > MAX_VALUE_MEMORY)
        return 0;
    bytes[length++] = byte;
    if (isascii(byte))
        return length;
    while ((byte = line_reader_byte(feed->reader)) >> 6 == 2 && length < MAX_CHARACTER_SIZE)
        bytes[length++] = byte;
    feed->pending = byte;
    /* Jansson refuses what is not UTF-8, and a name in Latin-1 must not cost the whole list. */
    if (u8_check(bytes, length))
        for (size_t i = 0; i < length; i++)
            bytes[i] = '?';
    return length;
}

enum result json_read_next(struct line_reader *reader, json_t **value)
{
    const size_t flags = JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL;
    struct feed feed = {.reader = reader};
    json_error_t error;

    *value = NULL;
    do
        feed.pending = line_reader_byte(reader);
    while (feed.pending != EOF && isspace(feed.pending));
    if (feed.pending == EOF)
        return reader->result;

    *value = json_load_callback(feed_character, &feed, flags, &error);
    TRY(reader->result);
    if (feed.memory > MAX_VALUE_MEMORY)
        return BAD_INPUT("this JSON value is too large to hold; convert the file to JSON Lines");
    if (*value)
        return RESULT_OK;

    /* What it was near may be an API key. */
    const char *near = strstr(error.text, " near '");
    return BAD_INPUT("bad JSON: %.*s; correct it, or fetch the file again",
                     (int)(near ? near - error.text : JSON_ERROR_TEXT_LENGTH), error.text);
}

/* NOLINTNEXTLINE(misc-no-recursion): Jansson bounds the depth. */
json_t *json_member(json_t *object, const char *name)
{
    json_t *member = json_object_get(object, name);
    const char *dot = strchr(name, '.');
    const char *key = NULL;

    if (member)
        return member;
    json_object_foreach(object, key, member)
        if (heading_is(key, name))
            return member;
    member = dot ? json_object_getn(object, name, dot - name) : NULL;
    return member ? json_member(member, dot + 1) : NULL;
}

const char *json_scalar_text(const json_t *value, char text[SCALAR_TEXT_SIZE])
{
    if (json_is_string(value))
        return json_string_value(value);
    if (json_is_boolean(value))
        return json_is_true(value) ? "true" : "false";
    if (!json_is_number(value))
        return "";
    snprintf(text, SCALAR_TEXT_SIZE, "%.16g", json_number_value(value));
    return text;
}

bool json_meets(struct condition *condition, const json_t *value)
{
    char text[SCALAR_TEXT_SIZE];
    bool meets = false;

    if (!json_is_array(value))
        return condition_accepts(condition, json_scalar_text(value, text));
    for (size_t i = 0; i < json_array_size(value); i++)
        meets |= condition_accepts(condition, json_scalar_text(json_array_get(value, i), text));
    return meets;
}
