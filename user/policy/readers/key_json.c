/* Key files in JSON and JSON Lines: each object that has the named field is a row. */
#include "policy/readers/json_reader.h"
#include "policy/readers/key_header.h"
#include "policy/readers/key_row.h"
#include "util/memory.h"

struct reading {
    struct key_rows *rows;
    struct words fields;
    size_t objects;
    bool has_amounts[KEY_MAX_AMOUNTS]; /* an export may leave out a field that is null */
    bool has_text;
    bool has_empty_array;
    bool has_labels;    /* in a named field, which an export may leave out where it is null */
    bool doubts_labels; /* the error is set */
};

static enum result read_row(struct reading *reading, json_t *object, const struct cells *names,
                            struct key_columns *columns)
{
    struct selection *selection = reading->rows->selection;
    const json_t *key = json_object_get(object, cell_at(names, columns->key));
    char text[SCALAR_TEXT_SIZE];
    bool selected = true;

    reading->objects++;
    reading->doubts_labels |= label_column_find(names, selection, columns) != RESULT_OK;
    reading->has_labels |= columns->label_is_named;
    for (size_t i = 0; i < selection->condition_count; i++)
        selected &= json_meets(&selection->conditions[i],
                               json_object_get(object, cell_at(names, columns->conditions[i])));
    if (!selected)
        return RESULT_OK;
    if (!json_is_string(key) && !json_is_null(key))
        return BAD_INPUT("a key is not a JSON string; name another field, or quote it");

    const json_t *label = json_object_get(object, cell_at(names, columns->label));
    /* `names` lacks the fields that hold objects, and one of those may be the customer. */
    const bool is_label =
        columns->label_is_named ||
        (json_is_string(label) && !reading->has_labels && json_object_size(object) == 2);
    AUTO_FREE char *key_text = format_text("%s", json_scalar_text(key, text));
    AUTO_FREE char *label_text = format_text("%s", is_label ? json_scalar_text(label, text) : "");
    struct key_row row = {cell_trim(key_text), cell_trim(label_text), "", .width = names->count};
    char amounts[KEY_MAX_AMOUNTS][SCALAR_TEXT_SIZE];

    for (size_t i = 0; i < selection->amount_count; i++) {
        const json_t *amount = json_member(object, selection->amounts[i].column);

        reading->has_amounts[i] |= amount != NULL;
        row.amounts[i] = json_is_object(amount) || json_is_array(amount)
                             ? "?"
                             : json_scalar_text(amount, amounts[i]);
    }
    return key_rows_skip_unsound(reading->rows, row.key, reading->objects)
               ? RESULT_OK
               : key_rows_add(reading->rows, row);
}

/* NOLINTNEXTLINE(misc-no-recursion): Jansson bounds the depth. */
static enum result read_value(struct reading *reading, json_t *value)
{
    /* With the first left empty, no field holds the keys merely for coming first. */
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
    if (key_columns_find(&names, reading->rows->selection, &columns) &&
        *cell_at(&names, columns.key))
        return read_row(reading, value, &names, &columns);
    json_object_foreach(value, name, member)
        TRY(read_value(reading, member));
    return RESULT_OK;
}

static void reading_free(struct reading *reading)
{
    words_free(&reading->fields);
}

enum result keys_read_json(struct key_rows *rows)
{
    CLEANUP(reading_free) struct reading reading = {.rows = rows};

    for (;;) {
        json_auto_t *value = NULL;

        TRY(json_read_next(rows->reader, &value));
        if (!value)
            break;
        TRY(read_value(&reading, value));
    }
    if (reading.doubts_labels && !reading.has_labels)
        return RESULT_BAD_INPUT;
    for (size_t i = 0; rows->list->count && i < rows->selection->amount_count; i++)
        if (!reading.has_amounts[i])
            return BAD_INPUT("no object has the field '%s'; check the name after 'amount'",
                             rows->selection->amounts[i].column);
    /* An export may have no row, and a reply like {"status": 500} is no export. */
    if (reading.objects || (reading.has_empty_array && !reading.has_text))
        return RESULT_OK;
    if (!reading.fields.count)
        return BAD_INPUT("this JSON has no field with a key; write an object for each, like "
                         "{\"key\": \"...\"}, or one key a line");

    AUTO_FREE char *choices = choices_text(&reading.fields);
    return BAD_INPUT("cannot tell which field of this JSON holds the keys: %s; name one with "
                     "'column NAME' after the path",
                     choices);
}
