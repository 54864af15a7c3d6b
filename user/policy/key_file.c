#include "policy/key_file.h"

#include <ctype.h>
#include <string.h>

#include "policy/key_row.h"
#include "policy/keys.h"
#include "policy/line_reader.h"
#include "util/memory.h"
#include "util/text.h"

enum {
    MAX_TITLE_LINES = 100,
    MIN_SECRET_LENGTH = 8, /* a shorter key may well be part of a label by chance */
};

struct reading {
    const struct line_reader *reader;
    struct key_list *list;
    size_t titles;
    char delimiter; /* if the header has columns past the label's */
};

static enum result key_check(const char *key)
{
    if (!*key)
        return BAD_INPUT("the first field is empty; put a key there, or remove the line");
    if (strlen(key) > KEY_MAX_LENGTH)
        return BAD_INPUT("the key is over %d characters; write one key a line", KEY_MAX_LENGTH);
    for (; *key; key++)
        if (!isascii(*key) || !isgraph(*key) || *key == '"')
            return BAD_INPUT("the key holds a blank, a quote or a character that is not printable "
                             "ASCII; correct it, or start a comment with '#'");
    return RESULT_OK;
}

static bool label_reveals_key(struct key_row row)
{
    return strlen(row.key) >= MIN_SECRET_LENGTH && strstr(row.label, row.key);
}

static enum result add_key(struct key_list *list, struct key_row row)
{
    TRY(key_check(row.key));
    if (list->count >= POLICY_MAX_ENTRIES)
        return BAD_INPUT("the file has over %d keys; shorten it", POLICY_MAX_ENTRIES);

    struct api_key key = {.digest = key_digest(row.key, strlen(row.key))};
    char label[2 * KEY_LABEL_SIZE];

    text_copy(label, sizeof(label), label_reveals_key(row) ? "" : row.label);
    for (char *tab = label; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    text_copy_printable(key.label, sizeof(key.label), label);
    if (strcmp(key.label, row.key) == 0)
        *key.label = '\0';
    APPEND(list->keys, list->count, key);
    return RESULT_OK;
}

static enum result skip_title(struct reading *reading, bool certain)
{
    if (++reading->titles > MAX_TITLE_LINES)
        return BAD_INPUT(
            "too many lines start with a plain word; start each with a key, or with '#'");
    if (!certain)
        warning("%s:%zu: read as a title, not a key; start it with '#', or if it is a key, replace "
                "it with one that is no plain word",
                reading->reader->name, reading->reader->number);
    return RESULT_OK;
}

/* Above the first key, a line may describe the file, or show that it is of another kind. */
static enum result read_top_line(struct reading *reading, char *line)
{
    const bool keys_later = header_puts_keys_later(line);
    const char delimiter = wide_table_delimiter(line);
    struct key_row row;

    TRY(key_row_split(line, reading->delimiter, &row));
    if (!*row.key && !*row.label)
        return RESULT_OK;
    if (*row.key && strchr("{[<", *row.key))
        return BAD_INPUT("this looks like JSON or markup; write one key a line, then its label");

    const bool header = key_row_is_header(row);
    /* Read on, names would pass for keys, and keys would be shown as labels. */
    if (!header && keys_later)
        return BAD_INPUT("this header has the keys in a later column; move them to the first");

    const enum title_odds odds = header ? TITLE_CERTAIN : key_row_title_odds(row);
    if (odds == TITLE_UNLIKELY)
        return add_key(reading->list, row);
    if (odds == TITLE_CERTAIN && delimiter)
        reading->delimiter = delimiter;
    return skip_title(reading, odds == TITLE_CERTAIN);
}

static enum result read_line(struct reading *reading, char *line)
{
    struct key_row row;

    TRY(key_row_split(line, reading->delimiter, &row));
    if ((!*row.key && !*row.label) || key_row_is_header(row))
        return RESULT_OK;
    /* Like "Total,3" or "Trial customers". */
    if (isupper((unsigned char)*row.key) && !strchr(row.key, ' ') &&
        key_row_title_odds(row) != TITLE_UNLIKELY)
        return skip_title(reading, false);
    return add_key(reading->list, row);
}

/* Among repeats of a key, one with a label comes first. */
static int compare_keys(const void *left, const void *right)
{
    const struct api_key *a = left;
    const struct api_key *b = right;
    const int order = address_compare(a->digest, b->digest);

    if (order)
        return order;
    return *a->label && *b->label ? strcmp(a->label, b->label) : !*a->label - !*b->label;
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

enum result keys_read_stream(FILE *in, const char *name, struct key_list *list)
{
    CLEANUP(line_reader_free) struct line_reader reader = line_reader_open(in, name);
    enum result result = RESULT_OK;
    struct reading reading = {.reader = &reader, .list = list};

    for (char *line; result == RESULT_OK && (line = line_reader_next(&reader));)
        result = list->count ? read_line(&reading, line) : read_top_line(&reading, line);
    result = line_reader_verdict(&reader, result);
    if (result != RESULT_OK) {
        key_list_clear(list);
        return result;
    }
    if (!list->count)
        return BAD_INPUT("%s: the file has no key; write one a line, then its label", name);
    settle(list, name);
    return RESULT_OK;
}

enum result keys_read_file(struct key_list *list)
{
    AUTO_FCLOSE FILE *in = fopen(list->path, "re");

    if (!in)
        return BAD_INPUT("cannot open the key file %s: %m; check its path and permissions",
                         list->path);
    return keys_read_stream(in, list->path, list);
}
