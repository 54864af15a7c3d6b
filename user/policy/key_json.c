/* Key files in JSON and JSON Lines: each object that has the named field is a row. */
#include "policy/json_reader.h"
#include "policy/key_format.h"
#include "policy/key_header.h"
#include "policy/key_row.h"
#include "util/memory.h"

struct reading {
    struct selection *selection;
    struct key_list *list;
    struct words fields;
    bool has_rows;
    bool has_text;
    bool has_empty_array;
};

static enum result read_row(struct reading *reading, json_t *object, const struct cells *names,
                            const struct key_columns *columns)
{
    const json_t *key = json_object_get(object, names->items[columns->key]);
    const json_t *label = json_object_get(object, cell_at(names, columns->label));
    char key_text[SCALAR_TEXT_SIZE], label_text[SCALAR_TEXT_SIZE];
    bool selected = true;

    reading->has_rows = true;
    for (size_t i = 0; i < reading->selection->condition_count; i++)
        selected &= json_meets(&reading->selection->conditions[i],
                               json_object_get(object, cell_at(names, columns->conditions[i])));
    if (!selected || json_is_null(key))
        return RESULT_OK;
    if (!json_is_string(key))
        return BAD_INPUT("a key is not a JSON string; name another field, or quote it");

    /* Fields come in any order, so only a name can pick the label. */
    const char *shown = columns->label_is_named ? json_scalar_text(label, label_text) : "";
    return key_row_add(reading->list, (struct key_row){json_scalar_text(key, key_text), shown, ""});
}

/* NOLINTNEXTLINE(misc-no-recursion): Jansson bounds the depth. */
static enum result read_value(struct reading *reading, json_t *value)
{
    /* With the first left empty, no field is a label merely for following the keys. */
    struct cells names = {.items = {""}, .count = 1};
    struct key_columns columns;
    const char *name = NULL;
    json_t *member = NULL;
    size_t index = 0;

    reading->has_text |= json_is_string(value);
    reading->has_empty_array |= json_is_array(value) && !json_array_size(value);
    json_array_foreach(value, index, member)
        TRY(read_value(reading, member));
    json_object_foreach(value, name, member) {
        if (!json_is_object(member) && names.count < MAX_COLUMNS)
            names.items[names.count++] = name;
        /* A name may be a key, too. */
        if (json_is_string(member) && is_name(name))
            choices_add(&reading->fields, name);
    }
    if (key_columns_find(&names, reading->selection, &columns) && columns.key)
        return read_row(reading, value, &names, &columns);
    json_object_foreach(value, name, member)
        TRY(read_value(reading, member));
    return RESULT_OK;
}

static void reading_free(struct reading *reading)
{
    words_free(&reading->fields);
}

enum result keys_read_json(struct line_reader *reader, struct selection *selection,
                           struct key_list *list)
{
    CLEANUP(reading_free) struct reading reading = {.selection = selection, .list = list};

    for (;;) {
        json_auto_t *value = NULL;

        TRY(json_read_next(reader, &value));
        if (!value)
            break;
        TRY(read_value(&reading, value));
    }
    /* An export with no row revokes every key, which a reply like {"status": 500} must not. */
    if (reading.has_rows || (reading.has_empty_array && !reading.has_text))
        return RESULT_OK;
    if (!reading.fields.count)
        return BAD_INPUT("this JSON has no field with a key; write an object for each, like "
                         "{\"key\": \"...\"}, or one key a line");

    AUTO_FREE char *choices = choices_text(&reading.fields);
    return BAD_INPUT("cannot tell which field of this JSON holds the keys: %s; name one with "
                     "'column NAME' after the path",
                     choices);
}
