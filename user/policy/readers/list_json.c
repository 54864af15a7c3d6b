/*
 * Lists in JSON and JSON Lines. Every string that is an entry counts, at any depth, unless a record
 * has an address in one field and something else in another: then the field must be named.
 */
#include <string.h>

#include "policy/readers/cells.h"
#include "policy/readers/json_reader.h"
#include "policy/readers/list_json.h"
#include "policy/readers/list_row.h"
#include "util/memory.h"

/* Stands in a path for a member whose name is an entry, as in {"192.0.2.7": {...}}. */
#define NAME_FIELD "key"

enum {
    FIELD_PATH_SIZE = 256
};

/* Where a value stands. */
struct place {
    const struct place *parent;
    const char *name; /* NULL at the top */
    uint64_t id;      /* the same for equal paths */
    uint8_t met;      /* a bit for each condition that an enclosing object meets */
    bool chosen;      /* by `column` */
    bool in_array;
};

/* What a value holds of one family. */
struct content {
    struct range first;
    uint64_t first_place;
    bool any;
    bool differs;      /* two fields hold different entries */
    bool bare;         /* one is a single address */
    bool bare_outside; /* and is in no array */
};

struct harvest {
    struct selection *selection;
    struct ranges *entries;
    struct words fields;  /* that hold entries */
    struct words members; /* the names of all that hold text */
    uint64_t last_place;
    uint8_t known; /* a bit for each condition whose field was found */
    bool chosen[SELECTION_MAX_NAMES];
};

static void harvest_free(struct harvest *harvest)
{
    words_free(&harvest->fields);
    words_free(&harvest->members);
}

/* "a.b.c", without its start if that is long. */
static const char *path_of(const struct place *place, char text[FIELD_PATH_SIZE])
{
    char *start = text + FIELD_PATH_SIZE - 1;

    *start = '\0';
    for (; place->name && strlen(place->name) < (size_t)(start - text); place = place->parent) {
        if (*start)
            *--start = '.';
        start -= strlen(place->name);
        memmove(start, place->name, strlen(place->name));
    }
    return start;
}

/* A column is a field's name, or the end of its path. */
static bool is_chosen(struct harvest *harvest, const struct place *place)
{
    const struct words *columns = &harvest->selection->columns;
    char text[FIELD_PATH_SIZE];
    bool chosen = false;

    for (const char *end = columns->count ? path_of(place, text) : NULL; end;
         end = strchr(end, '.') ? strchr(end, '.') + 1 : NULL)
        for (size_t i = 0; i < columns->count; i++)
            if (heading_is(end, columns->items[i]))
                chosen = harvest->chosen[i] = true;
    return chosen;
}

static struct place place_within(struct harvest *harvest, const struct place *parent,
                                 const char *name)
{
    struct place place = *parent;

    place.parent = parent;
    place.name = name;
    /* FNV-1a, the final NUL included. */
    do
        place.id = (place.id ^ (uint8_t)*name) * 0x100000001b3;
    while (*name++);
    place.chosen |= is_chosen(harvest, &place);
    return place;
}

static void content_merge(struct content *into, const struct content *from)
{
    if (!into->any) {
        *into = *from;
    } else if (from->any) {
        into->differs |= from->differs || (from->first_place != into->first_place &&
                                           range_compare(&from->first, &into->first) != 0);
        into->bare |= from->bare;
        into->bare_outside |= from->bare_outside;
    }
}

static enum result harvest_entry(struct harvest *harvest, const struct place *place,
                                 struct range range, bool bare, struct content found[XL_FAMILIES])
{
    const struct selection *selection = harvest->selection;
    char text[FIELD_PATH_SIZE];

    if (place->id != harvest->last_place)
        choices_add(&harvest->fields, path_of(place, text));
    harvest->last_place = place->id;
    if ((selection->columns.count && !place->chosen) ||
        place->met != (1U << selection->condition_count) - 1)
        return RESULT_OK;
    content_merge(&found[range.family],
                  &(struct content){range, place->id, true, false, bare, bare && !place->in_array});
    return list_append(harvest->entries, range);
}

static enum entry_kind string_read(const char *text, struct range *range)
{
    char word[RANGE_TEXT_SIZE];
    size_t length = 0;

    /* Blanks are closed up, and so are the brackets in "[2001:db8::1]:443". */
    for (; text && *text && *text != ']' && length < sizeof(word) - 1; text++)
        if (*text != '[' && *text != ' ' && *text != '\t')
            word[length++] = *text;
    word[length] = '\0';
    return length < sizeof(word) - 1 ? entry_read(word, range) : ENTRY_NONE;
}

static enum result harvest_string(struct harvest *harvest, const struct place *place,
                                  const char *text, struct content found[XL_FAMILIES])
{
    struct range range;
    const enum entry_kind kind = string_read(text, &range);

    if (kind == ENTRY_ADDRESS || kind == ENTRY_BLOCK)
        return harvest_entry(harvest, place, range, kind == ENTRY_ADDRESS, found);
    /* Elsewhere, it may be the number of a version. */
    if (kind == ENTRY_BROKEN &&
        (harvest->selection->columns.count
             ? place->chosen
             : strchr(text, '/') || place->in_array || place->id == harvest->last_place))
        return RESULT_BAD_INPUT;
    return RESULT_OK;
}

/* Two members that make one entry. */
struct pair {
    const json_t *address;
    const json_t *extent;
    const json_t *mask; /* a length given a second time */
    struct range range;
};

static bool is_mask(const char *text)
{
    return strncmp(text, "255.", strlen("255.")) == 0 ||
           strncmp(text, "ffff:", strlen("ffff:")) == 0;
}

static enum result pair_find(json_t *object, struct pair *pair)
{
    const json_t *first = NULL, *last = NULL, *length = NULL, *mask = NULL, *address = NULL;
    char text[SCALAR_TEXT_SIZE];
    const char *key = NULL;
    json_t *member = NULL;
    struct range range;

    *pair = (struct pair){0};
    json_object_foreach(object, key, member) {
        const char *string = json_string_value(member);

        if (!string || strchr(string, '/') || string_read(string, &range) != ENTRY_ADDRESS)
            continue;
        if (is_mask(string) && names_length(key))
            mask = member;
        else if (names_last_address(key))
            last = member;
        else if (names_first_address(key))
            first = address = member;
        else if (!address)
            address = member;
    }
    if (!address)
        return RESULT_OK;
    json_object_foreach(object, key, member)
        if ((json_is_number(member) ||
             (json_string_length(member) && json_string_length(member) <= 3)) &&
            names_length(key))
            length = member;
    if (!(first && last) && !length && !mask)
        return RESULT_OK;

    const bool ends = first && last;
    struct pair found = {.address = address, .extent = ends ? last : length ?: mask, .mask = mask};

    string_read(json_string_value(address), &range);
    found.range = range;

    const enum result result = entry_extend(&found.range, ends ? EXTENT_LAST : EXTENT_LENGTH,
                                            json_scalar_text(found.extent, text));
    /* A packet has a length too, which seldom makes its address the start of a block. */
    if (found.extent == json_object_get(object, "length") &&
        (result != RESULT_OK || address_compare(found.range.first, range.first) != 0))
        return RESULT_OK;
    *pair = found;
    return result;
}

static bool holds_entry(json_t *object)
{
    const char *key = NULL;
    json_t *member = NULL;

    json_object_foreach(object, key, member)
        if (string_read(json_string_value(member), &(struct range){0}) != ENTRY_NONE)
            return true;
    return false;
}

/* The nearest object that has the field decides. Beside an entry, it may lie one level deeper. */
static void conditions_judge(struct harvest *harvest, json_t *object, struct place *place)
{
    for (size_t i = 0; i < harvest->selection->condition_count; i++) {
        struct condition *condition = &harvest->selection->conditions[i];
        const json_t *value = json_member(object, condition->name);
        const char *key = NULL;
        json_t *member = NULL;

        if (!value && holds_entry(object))
            json_object_foreach(object, key, member)
                value = value ?: json_member(member, condition->name);
        if (!value || json_is_object(value))
            continue;
        harvest->known |= 1U << i;
        place->met &= ~(1U << i);
        place->met |= (unsigned)json_meets(condition, value) << i;
    }
}

static enum result harvest_value(struct harvest *harvest, const struct place *place, json_t *value,
                                 struct content found[XL_FAMILIES]);

/* NOLINTNEXTLINE(misc-no-recursion): Jansson bounds the depth. */
static enum result harvest_object(struct harvest *harvest, struct place place, json_t *object,
                                  struct content found[XL_FAMILIES])
{
    const char *key = NULL;
    json_t *member = NULL;
    struct range range;
    struct pair pair;

    conditions_judge(harvest, object, &place);
    TRY(pair_find(object, &pair));
    json_object_foreach(object, key, member) {
        const bool keyed = string_read(key, &range) != ENTRY_NONE;
        struct place inner = place_within(harvest, &place, keyed ? NAME_FIELD : key);

        if (harvest->selection->condition_count && !keyed && !json_is_object(member))
            choices_add(&harvest->members, key);
        if (keyed) {
            struct place name = inner;

            name.in_array = true;
            if (json_is_object(member))
                conditions_judge(harvest, member, &name);
            TRY(harvest_string(harvest, &name, key, found));
            /* What follows describes that entry, unless a field of it is asked for. */
            inner.chosen = place.chosen;
        }
        if (member == pair.address)
            TRY(harvest_entry(harvest, &inner, pair.range, true, found));
        else if (!pair.address || (member != pair.extent && member != pair.mask))
            TRY(harvest_value(harvest, &inner, member, found));
    }
    return RESULT_OK;
}

static enum result doubt_check(const struct harvest *harvest,
                               const struct content record[XL_FAMILIES], bool is_top)
{
    for (enum xl_family family = 0; family < XL_FAMILIES; family++) {
        const struct content *content = &record[family];

        /* At the top, arrays side by side are all parts of the list. */
        if (content->differs && (is_top ? content->bare_outside : content->bare) &&
            !harvest->selection->columns.count) {
            AUTO_FREE char *choices = choices_text(&harvest->fields);

            return BAD_INPUT("several fields hold addresses: %s; add 'column NAME' after the path",
                             choices);
        }
    }
    return RESULT_OK;
}

/* Like ["192.0.2.0", "192.0.2.255"] or ["192.0.2.0", 24], as a row among others. */
static bool is_block_row(const json_t *array, struct range *range)
{
    const json_t *second = json_array_get(array, 1);
    char text[SCALAR_TEXT_SIZE];
    struct range third;

    if (!second ||
        string_read(json_string_value(json_array_get(array, 0)), range) != ENTRY_ADDRESS ||
        string_read(json_string_value(json_array_get(array, 2)), &third) != ENTRY_NONE)
        return false;

    const struct xl_address first = range->first;
    return entry_extend(range, json_is_string(second) ? EXTENT_LAST : EXTENT_LENGTH,
                        json_scalar_text(second, text)) == RESULT_OK &&
           address_compare(first, range->first) == 0 && range_is_wide(*range);
}

/* NOLINTNEXTLINE(misc-no-recursion): Jansson bounds the depth. */
static enum result harvest_value(struct harvest *harvest, const struct place *place, json_t *value,
                                 struct content found[XL_FAMILIES])
{
    struct place inner = *place;
    json_t *member = NULL;
    size_t index = 0;
    struct range range;

    if (json_is_string(value))
        return harvest_string(harvest, place, json_string_value(value), found);
    if (json_is_object(value))
        return harvest_object(harvest, *place, value, found);
    json_array_foreach(value, index, member) {
        struct content record[XL_FAMILIES] = {0};

        inner.in_array = !json_is_object(member);
        if (is_block_row(member, &range))
            TRY(harvest_entry(harvest, &inner, range, false, record));
        else
            TRY(harvest_value(harvest, &inner, member, record));
        TRY(doubt_check(harvest, record, false));
        /* Records may differ from one another in what they call their entry. */
        for (enum xl_family family = 0; family < XL_FAMILIES; family++) {
            record[family].first_place = place->id;
            record[family].differs = record[family].bare_outside = false;
            content_merge(&found[family], &record[family]);
        }
    }
    return RESULT_OK;
}

static enum result names_check(const struct harvest *harvest)
{
    const struct selection *selection = harvest->selection;
    AUTO_FREE char *fields = choices_text(&harvest->fields);
    AUTO_FREE char *members = choices_text(&harvest->members);

    if (!harvest->last_place)
        return BAD_INPUT("no entry in this JSON; a list holds strings like \"192.0.2.0/24\" or "
                         "\"192.0.2.7\"");
    for (size_t i = 0; i < selection->condition_count; i++)
        if (!(harvest->known >> i & 1))
            return BAD_INPUT("there is no field '%s'; use one of: %s",
                             selection->conditions[i].name, members);
    for (size_t i = 0; i < selection->columns.count; i++)
        if (!harvest->chosen[i] || (!harvest->entries->count && !selection->condition_count))
            return BAD_INPUT("no field '%s' holds addresses; use one of: %s",
                             selection->columns.items[i], fields);
    return RESULT_OK;
}

/* A server's refusal may well name the caller's address. */
static bool reports_error(json_t *value)
{
    const json_t *error = json_object_get(value, "error") ?: json_object_get(value, "errors");

    return json_is_true(error) || json_string_length(error) || json_array_size(error) ||
           json_object_size(error);
}

enum result list_read_json(struct line_reader *reader, struct selection *selection,
                           struct ranges *out)
{
    CLEANUP(harvest_free) struct harvest harvest = {.selection = selection, .entries = out};
    const struct place top = {.id = 0xcbf29ce484222325};

    for (bool first = true;; first = false) {
        struct content found[XL_FAMILIES] = {0};
        json_auto_t *value = NULL;

        TRY(json_read_next(reader, &value));
        if (!value)
            return names_check(&harvest);
        if (first && reports_error(value))
            return BAD_INPUT("no entry in this JSON, which reports an error; fetch the list again");
        TRY(harvest_value(&harvest, &top, value, found));
        TRY(doubt_check(&harvest, found, true));
    }
}
