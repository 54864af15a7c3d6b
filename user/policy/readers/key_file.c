#include "policy/readers/key_file.h"

#include <string.h>

#include "policy/readers/json_reader.h"
#include "policy/readers/key_row.h"
#include "policy/model/keys.h"
#include "util/memory.h"

/* Among repeats of a key, one with a label comes first, and then the later row. */
static int compare_keys(const void *left, const void *right)
{
    const struct api_key *a = left;
    const struct api_key *b = right;
    const int order = address_compare(a->digest, b->digest);

    if (order)
        return order;
    return (*a->label && *b->label ? strcmp(a->label, b->label) : !*a->label - !*b->label)
               ?: (a->row < b->row) - (a->row > b->row);
}

static void settle(struct key_list *list, const char *name)
{
    struct api_key *last = list->keys;
    bool warned = false;

    qsort(list->keys, list->count, sizeof(*list->keys), compare_keys);
    for (size_t i = 1; i < list->count; i++) {
        const struct api_key *key = &list->keys[i];

        if (address_compare(last->digest, key->digest) != 0) {
            *++last = *key;
        } else if (!warned && *key->label && strcmp(last->label, key->label) != 0) {
            warning("%s: '%s' and '%s' have the same key, which counts as '%s'; give each its own",
                    name, last->label, key->label, last->label);
            warned = true;
        }
    }
    list->count = last - list->keys + 1;
}

static int compare_labels(const void *a, const void *b)
{
    return strcmp((*(struct api_key *const *)a)->label, (*(struct api_key *const *)b)->label);
}

/* Gives each of a customer's keys the greatest amount that any of them has. */
static void share_amounts(const struct key_list *list, struct api_key *const keys[], size_t count)
{
    for (size_t column = 0; column < list->amount_count; column++) {
        struct key_amount *amounts = list->amounts + column;
        uint64_t greatest = 0; /* and one more, so that NO_AMOUNT is the least */

        for (size_t i = 0; i < count; i++)
            greatest = xl_max(greatest, amounts[keys[i]->row * list->amount_count].of_key + 1);
        for (size_t i = 0; i < count; i++)
            amounts[keys[i]->row * list->amount_count].of_customer = greatest - 1;
    }
}

static void settle_amounts(const struct key_list *list)
{
    AUTO_FREE struct api_key **keys = allocate(list->count, sizeof(struct api_key *));

    for (size_t i = 0; i < list->count; i++)
        keys[i] = &list->keys[i];
    qsort(keys, list->count, sizeof(struct api_key *), compare_labels);
    for (size_t first = 0, end = 0; first < list->count; first = end) {
        while (++end < list->count && *keys[first]->label &&
               !compare_labels(&keys[first], &keys[end]))
            continue;
        share_amounts(list, keys + first, end - first);
    }
}

static enum result labels_check(const struct key_list *list, const char *name)
{
    const char *label = label_merged_by_comment(list, 1);

    if (!label)
        return RESULT_OK;
    return BAD_INPUT(
        "%s: labels differ only after \"%s #\", where a comment starts; put each label "
        "in double quotes, with the '#' inside if they are different customers",
        name, label);
}

enum result keys_read_stream(FILE *in, const char *name, struct selection *selection,
                             struct key_list *list)
{
    CLEANUP(line_reader_free) struct line_reader reader = line_reader_open(in, name);
    struct key_rows rows = {.reader = &reader, .selection = selection, .list = list};

    list->amount_count = selection->amount_count;

    enum result result = line_reader_verdict(
        &reader, json_comes_next(&reader) ? keys_read_json(&rows) : keys_read_text(&rows));

    if (result == RESULT_OK)
        key_rows_warn_of_skipped(&rows);
    if (result == RESULT_OK && list->count) {
        settle(list, name);
        if (list->amount_count)
            settle_amounts(list);
        result = labels_check(list, name);
    }
    if (result != RESULT_OK)
        key_list_clear(list);
    return result;
}

enum result keys_read_file(struct selection *selection, struct key_list *list)
{
    AUTO_FCLOSE FILE *in = fopen(list->path, "re");

    if (!in)
        return BAD_INPUT("cannot open the key file %s: %m; check its path and permissions",
                         list->path);
    TRY(keys_read_stream(in, list->path, selection, list));
    selection_warn_of_unseen(selection, list->path);
    if (!list->count)
        warning("%s has no key for the tier '%s'", list->path, list->tier);
    list->is_fresh = true;
    return RESULT_OK;
}
