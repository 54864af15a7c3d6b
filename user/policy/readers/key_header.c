#include "policy/readers/key_header.h"

#include <string.h>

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
