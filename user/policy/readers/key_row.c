#include "policy/readers/key_row.h"

#include <ctype.h>
#include <string.h>

#include "policy/model/keys.h"
#include "policy/text/quantity.h"
#include "util/memory.h"

enum {
    MAX_NAME_LENGTH = 31
};

static const char *const key_headings[] = {
    "key", "apikey", "xapikey", "accesskey", "token", "apitoken", "accesstoken", "authtoken", NULL,
};

/* The best first. Beside a customer's id, `name` may be the key's own, which many customers share.
 */
static const char *const label_headings[] = {
    "label",  "customer",   "customername", "client",    "company", "organization", "account",
    "tenant", "customerid", "clientid",     "accountid", "owner",   "user",         "username",
    "userid", "name",       "email",        "id",        NULL,
};

bool is_name(const char *text)
{
    return !strpbrk(text, "0123456789") && (strlen(text) <= MAX_NAME_LENGTH || strchr(text, ' '));
}

static bool ends_in(const char *heading, const char *const endings[])
{
    for (const char *end = heading; *end; end++)
        for (const char *const *ending = endings; *ending; ending++)
            if (strcasecmp(end, *ending) == 0)
                return true;
    return false;
}

static bool may_hold_secrets(const char *heading)
{
    return ends_in(heading,
                   (const char *const[]){"key", "token", "secret", "credential", "password", NULL});
}

/* Many customers have one value there. */
static bool holds_plans(const char *heading)
{
    return ends_in(heading, (const char *const[]){"plan", "plan_id", "plan_name", "tier", "status",
                                                  "active", "enabled", NULL});
}

bool has_usual_headings(const struct cells *cells, bool is_first_row)
{
    const char *first = cell_at(cells, 0);
    const bool starts_usually = heading_among(first, label_headings) || may_hold_secrets(first);
    bool has_more = is_first_row && cells->count > 1 && heading_among(first, label_headings);

    for (size_t i = 1; i < cells->count; i++)
        has_more |= heading_among(cells->items[i], key_headings) ||
                    heading_among(cells->items[i], label_headings) ||
                    (starts_usually && may_hold_secrets(cells->items[i]));
    return heading_among(first, key_headings) ||
           (has_more && is_name(first) && (is_first_row || starts_usually));
}

/* The one column that could hold a secret, if it is the first or plainly named for keys. */
static size_t key_column_find(const struct cells *header, const struct selection *selection,
                              const struct key_columns *columns)
{
    size_t found = header->count ? NO_COLUMN : 0;

    for (size_t i = 0; i < header->count; i++) {
        if (!may_hold_secrets(header->items[i]) || holds_amounts(selection, columns, i))
            continue;
        if (found != NO_COLUMN)
            return NO_COLUMN;
        found = i;
    }
    return !found || heading_among(cell_at(header, found), key_headings) ? found : NO_COLUMN;
}

bool key_columns_find(const struct cells *header, const struct selection *selection,
                      struct key_columns *columns)
{
    for (size_t i = 0; i < selection->amount_count; i++)
        columns->amounts[i] = column_find(header, selection->amounts[i].column);
    columns->key = selection->columns.count ? column_find(header, selection->columns.items[0])
                                            : key_column_find(header, selection, columns);
    for (size_t i = 0; i < selection->condition_count; i++) {
        columns->conditions[i] = column_find(header, selection->conditions[i].name);
        if (columns->conditions[i] == NO_COLUMN)
            return false;
    }
    return columns->key != NO_COLUMN;
}

const char *missing_amount_column(const struct selection *selection,
                                  const struct key_columns *columns)
{
    for (size_t i = 0; i < selection->amount_count; i++)
        if (columns->amounts[i] == NO_COLUMN)
            return selection->amounts[i].column;
    return NULL;
}

bool holds_amounts(const struct selection *selection, const struct key_columns *columns,
                   size_t column)
{
    for (size_t i = 0; i < selection->amount_count; i++)
        if (columns->amounts[i] == column)
            return true;
    return false;
}

enum result label_column_find(const struct cells *header, const struct selection *selection,
                              struct key_columns *columns)
{
    size_t others = 0;

    columns->label = selection->label ? column_find(header, selection->label) : NO_COLUMN;
    for (const char *const *name = label_headings;
         !selection->label && *name && columns->label == NO_COLUMN; name++)
        columns->label = column_find(header, *name);
    columns->label_is_named = columns->label != NO_COLUMN;
    if (columns->label_is_named)
        return RESULT_OK;
    for (size_t i = 0; i < header->count; i++) {
        const char *name = header->items[i];

        if (i == columns->key || !*name || holds_amounts(selection, columns, i))
            continue;
        others++;
        /* Reports show labels, and keys with one label share a quota. */
        if (!may_hold_secrets(name) && !holds_plans(name) && !selection->condition_count)
            columns->label = i;
    }
    if (others <= 1 && !selection->label)
        return RESULT_OK;
    columns->label = NO_COLUMN;
    return refuse_header(header, selection, COLUMN_OF_LABELS);
}

enum result refuse_header(const struct cells *header, const struct selection *selection,
                          enum key_column wanted)
{
    CLEANUP(words_free) struct words choices = {0};

    for (size_t i = 0; i < header->count; i++) {
        AUTO_FREE char *number = format_text("%zu", i + 1);

        choices_add(&choices, is_name(header->items[i]) ? header->items[i] : number);
    }

    const bool of_labels = wanted == COLUMN_OF_LABELS;
    AUTO_FREE char *names = choices_text(&choices);
    AUTO_FREE char *words = selection_text(selection);

    return BAD_INPUT("cannot tell which column %s%s%s: %s; add '%s NAME' after the path%s",
                     of_labels ? "names the customer" : "holds the keys", *words ? ", with" : "",
                     words, names, of_labels ? "label" : "column",
                     of_labels ? "" : ", or start a title with '#'");
}

#define NIL_UUID "00000000-0000-0000-0000-000000000000"

enum {
    MAX_WORD_IN_CAPITALS = 15, /* a longer one may be a key in Base32 */
    MIN_SECRET_LENGTH = 8,     /* a shorter key may well be part of a label by chance */
};

bool is_null(const char *text)
{
    static const char *const spellings[] = {"",    "\\N",  "null", "(null)",    "n/a",   "#n/a",
                                            "nil", "none", "nan",  "undefined", NIL_UUID};

    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
        if (strcasecmp(text, spellings[i]) == 0)
            return true;
    return false;
}

/* Like "Subscriptions", "CONFIDENTIAL", "Last-Modified:" or "(2", which no key generator makes. */
static bool is_word(const char *text, size_t length)
{
    if (text[length - 1] == ':' || *text == '(')
        return true;
    length -= ispunct((unsigned char)text[length - 1]) != 0;
    return length > 1 && isupper((unsigned char)*text) &&
           (strspn(text + 1, LOWER_CASE) == length - 1 ||
            (strspn(text, UPPER_CASE) == length && length <= MAX_WORD_IN_CAPITALS));
}

static size_t shortest_of(const struct key_rows *rows)
{
    return rows->selection->shortest ?: KEY_DEFAULT_SHORTEST;
}

bool key_rows_skip_unsound(struct key_rows *rows, const char *key, size_t object)
{
    struct skipped_row row = {rows->reader->number, object, KEY_SHORT};
    const char *end = key;

    while (isascii(*end) && isgraph(*end) && *end != '"')
        end++;
    if (is_null(key) || heading_is(key, ""))
        row.fault = KEY_EMPTY;
    else if (is_word(key, strlen(key)))
        row.fault = KEY_TITLE;
    else if (*end)
        row.fault = KEY_GARBLED;
    else if (strlen(key) >= shortest_of(rows))
        return false;
    key_rows_skip(rows, row);
    return true;
}

static bool label_reveals_key(struct key_row row)
{
    return strcmp(row.label, row.key) == 0 ||
           (strlen(row.key) >= MIN_SECRET_LENGTH && strstr(row.label, row.key));
}

/* How many bytes part the thousands here, as spreadsheets write them; else 0. */
static size_t group_mark_size(const char *text)
{
    static const char *const marks[] = {",", ".", "'", "_", " ", "\u00a0", "\u202f", "\u2019"};

    for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
        const size_t size = strlen(marks[i]);

        if (!strncmp(text, marks[i], size) && strspn(text + size, DIGITS) == 3)
            return size;
    }
    return 0;
}

/* Like 1500, 1.5k, 1,500, 1500.00 or 1.5E+03. */
static bool amount_cell_parse(const char *text, uint64_t *amount)
{
    char plain[2 * sizeof("1000000000000000000")], *end = plain;
    const size_t lead = strspn(text, DIGITS);
    const bool is_grouped = lead <= 3 && group_mark_size(text + lead) && !strpbrk(text, "kKMGTeE");

    /* 1.500 is one number here, and another there. */
    if (!lead || strlen(text) >= sizeof(plain) ||
        (is_grouped && text[lead] == '.' && !text[lead + 4]))
        return false;
    for (const char *at = text; *at; *end++ = *at++)
        at += is_grouped && *at == text[lead] ? group_mark_size(at) : 0;
    *end = '\0';
    if (plain[strspn(plain, DIGITS ".eE+")])
        return count_parse(plain, amount) == RESULT_OK;

    const long double number = strtold(plain, &end);

    *amount = number <= XL_MAX_AMOUNT ? (uint64_t)number : 0;
    return !*end && number == *amount;
}

enum result key_rows_add(struct key_rows *rows, struct key_row row)
{
    struct key_list *list = rows->list;

    if (strlen(row.key) > KEY_MAX_LENGTH)
        return BAD_INPUT("the key is over %d characters; write one key a line", KEY_MAX_LENGTH);
    if (list->count >= POLICY_MAX_ENTRIES)
        return BAD_INPUT("the file has over %d keys; shorten it", POLICY_MAX_ENTRIES);

    struct api_key key = {.digest = key_digest(row.key, strlen(row.key))};

    if (!is_null(row.label) && !label_reveals_key(row))
        key_label_set(&key, row.label, row.comment);

    struct key_amount amounts[KEY_MAX_AMOUNTS];

    for (size_t i = 0; i < list->amount_count; i++) {
        amounts[i].of_key = NO_AMOUNT;
        if (!is_null(row.amounts[i]) && !amount_cell_parse(row.amounts[i], &amounts[i].of_key))
            return BAD_INPUT(
                "the column '%s' holds no plain amount; write a whole number like 5000 "
                "or 5k, or nothing for the rule's own",
                rows->selection->amounts[i].column);
        amounts[i].of_customer = amounts[i].of_key;
    }
    key_list_add(list, key, amounts);
    return RESULT_OK;
}

void key_rows_skip(struct key_rows *rows, struct skipped_row row)
{
    if (rows->skipped_count < MOST_NAMED_SKIPS)
        rows->skipped[rows->skipped_count] = row;
    rows->skipped_count++;
}

void key_rows_warn_of_skipped(const struct key_rows *rows)
{
    AUTO_FREE char *too_short =
        format_text("its key has under %zu characters; give a longer one, or add 'shortest N' "
                    "after the path",
                    shortest_of(rows));
    const char *const reasons[] = {
        [KEY_EMPTY] = "it has no key",
        [KEY_SHORT] = too_short,
        [KEY_GARBLED] = "its key holds a blank, a quote or a character that is not printable ASCII",
        [KEY_TITLE] = "it reads as words; start a title with '#', and give a key random letters "
                      "and digits",
    };

    for (size_t i = 0; i < rows->skipped_count && i < MOST_NAMED_SKIPS; i++) {
        const struct skipped_row row = rows->skipped[i];
        AUTO_FREE char *object = format_text("object %zu", row.object);

        warning("%s:%zu: skipped %s, as %s", rows->reader->name, row.line,
                row.object ? object : "this line", reasons[row.fault]);
    }
    if (rows->skipped_count > MOST_NAMED_SKIPS)
        warning("%s: skipped %zu rows in all", rows->reader->name, rows->skipped_count);
}
