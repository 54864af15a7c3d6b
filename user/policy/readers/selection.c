#include "policy/readers/selection.h"

#include <ctype.h>
#include <string.h>

#include "policy/text/quantity.h"
#include "policy/text/words.h"
#include "util/memory.h"

enum {
    MAX_CHOICES = 24,
    MAX_NAME_LENGTH = 255, /* so that a whole selection fits a line */
};

static enum result name_take(struct words *words, const char *what, const char **name)
{
    TRY(words_need(words, what, name));
    for (const char *at = *name; *at; at++)
        if (iscntrl((unsigned char)*at) || at - *name == MAX_NAME_LENGTH)
            return BAD_INPUT("'%.60s' is over %d bytes or holds a control character; write %s",
                             *name, MAX_NAME_LENGTH, what);
    if (keyword_is(*name, ","))
        return BAD_INPUT("stray comma; write %s", what);
    return RESULT_OK;
}

/* Reads ",B,C" after the first of a list. */
static enum result more_names_take(struct words *words, const char *what, struct words *names)
{
    while (words_accept(words, ",")) {
        const char *name = NULL;

        TRY(name_take(words, what, &name));
        if (names->count == SELECTION_MAX_NAMES)
            return BAD_INPUT("'column' and 'where' take up to %d names; remove some",
                             SELECTION_MAX_NAMES);
        words_append(names, name);
    }
    return RESULT_OK;
}

static enum result columns_parse(struct words *words, bool of_keys, struct words *columns)
{
    static const char what[] = "the name or number of a column";
    const char *name = NULL;

    if (columns->count)
        return BAD_INPUT("'column' is given twice; remove one");
    TRY(name_take(words, what, &name));
    words_append(columns, name);
    TRY(more_names_take(words, what, columns));
    if (of_keys && columns->count > 1)
        return BAD_INPUT("keys come from one column; for the labels, add 'label NAME'");
    return RESULT_OK;
}

static enum result label_parse(struct words *words, char **label)
{
    const char *name = NULL;

    if (*label)
        return BAD_INPUT("'label' is given twice; remove one");
    TRY(name_take(words, "the name or number of a column", &name));
    *label = format_text("%s", name);
    return RESULT_OK;
}

static enum result shortest_parse(struct words *words, uint32_t *shortest)
{
    const char *text = NULL;

    if (*shortest)
        return BAD_INPUT("'shortest' is given twice; remove one");
    TRY(words_need(words, "the least number of characters in a key", &text));
    if (!integer_parse(text, KEY_MAX_LENGTH, shortest) || !*shortest)
        return BAD_INPUT("'%.60s' is no length of a key; give one from 1 to %d", text,
                         KEY_MAX_LENGTH);
    return RESULT_OK;
}

static enum result condition_parse(struct words *words, struct selection *selection)
{
    static const char what[] = "a column and its values, like country=JP,KR";
    const char *text = NULL;

    TRY(words_need(words, what, &text));

    const char *equals = strchr(text, '=');
    if (!equals || equals == text)
        return BAD_INPUT("'%.60s' cannot follow 'where'; write %s, with no blanks", text, what);
    if (selection->condition_count == SELECTION_MAX_CONDITIONS)
        return BAD_INPUT("a file takes 'where' up to %d times; remove some",
                         SELECTION_MAX_CONDITIONS);
    words->next--;
    TRY(name_take(words, what, &text));

    struct condition *condition = &selection->conditions[selection->condition_count++];
    condition->name = format_text("%.*s", (int)(equals - text), text);
    words_append(&condition->values, equals + 1);
    return more_names_take(words, what, &condition->values);
}

static enum result amount_take(struct words *words, struct selection *selection)
{
    static const char what[] = "a rule and the column that gives its N, like pro=quota";
    const char *text = NULL;

    TRY(name_take(words, what, &text));

    const char *equals = strchrnul(text, '=');
    AUTO_FREE char *rule = format_text("%.*s", (int)(equals - text), text);
    struct amount_column *amount = &selection->amounts[selection->amount_count];

    if (!*equals || !*rule || !equals[1])
        return BAD_INPUT("'%.60s' cannot follow 'amount'; write %s", text, what);
    if (selection->amount_count == KEY_MAX_AMOUNTS)
        return BAD_INPUT("a file takes 'amount' up to %d times; remove some", KEY_MAX_AMOUNTS);
    TRY(name_parse(rule, "rule", amount->rule));
    for (const struct amount_column *other = selection->amounts; other < amount; other++)
        if (!strcmp(other->rule, amount->rule))
            return BAD_INPUT("rule '%s' is given two columns of amounts; remove one", rule);
    amount->column = format_text("%s", equals + 1);
    selection->amount_count++;
    return RESULT_OK;
}

static enum result amounts_parse(struct words *words, struct selection *selection)
{
    TRY(amount_take(words, selection));
    while (words->next + 1 < words->count && strchr(words->items[words->next + 1], '=') &&
           words_accept(words, ","))
        TRY(amount_take(words, selection));
    return RESULT_OK;
}

enum result selection_parse(struct words *words, bool of_keys, struct selection *selection)
{
    for (;;) {
        if (words_accept(words, "column"))
            TRY(columns_parse(words, of_keys, &selection->columns));
        else if (of_keys && words_accept(words, "label"))
            TRY(label_parse(words, &selection->label));
        else if (of_keys && words_accept(words, "amount"))
            TRY(amounts_parse(words, selection));
        else if (of_keys && words_accept(words, "shortest"))
            TRY(shortest_parse(words, &selection->shortest));
        else if (words_accept(words, "where"))
            TRY(condition_parse(words, selection));
        else
            return RESULT_OK;
    }
}

void selection_free(struct selection *selection)
{
    words_free(&selection->columns);
    free(selection->label);
    for (size_t i = 0; i < selection->amount_count; i++)
        free(selection->amounts[i].column);
    for (size_t i = 0; i < selection->condition_count; i++) {
        free(selection->conditions[i].name);
        words_free(&selection->conditions[i].values);
    }
}

static void print_names(const char *lead, const char *first, const struct words *names, FILE *out)
{
    fputs(lead, out);
    word_print(first, out);
    for (size_t i = 1; i < names->count; i++) {
        fputc(',', out);
        word_print(names->items[i], out);
    }
}

char *selection_text(const struct selection *selection)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    if (selection->columns.count)
        print_names(" column ", selection->columns.items[0], &selection->columns, out);
    if (selection->label)
        print_names(" label ", selection->label, &(struct words){0}, out);
    for (size_t i = 0; i < selection->condition_count; i++) {
        const struct condition *condition = &selection->conditions[i];
        AUTO_FREE char *first = format_text("%s=%s", condition->name, condition->values.items[0]);

        print_names(" where ", first, &condition->values, out);
    }
    for (size_t i = 0; i < selection->amount_count; i++) {
        const struct amount_column *amount = &selection->amounts[i];
        AUTO_FREE char *pair = format_text("%s=%s", amount->rule, amount->column);

        print_names(" amount ", pair, &(struct words){0}, out);
    }
    if (selection->shortest)
        fprintf(out, " shortest %u", selection->shortest);
    fclose(out);
    return text;
}

static bool is_same_value(const char *a, const char *b)
{
    a += blank_span(a);
    b += blank_span(b);
    for (; *a && tolower((unsigned char)*a) == tolower((unsigned char)*b); a++)
        b++;
    return !a[blank_span(a)] && !b[blank_span(b)];
}

bool condition_accepts(struct condition *condition, const char *value)
{
    bool accepts = false;

    for (size_t i = 0; i < condition->values.count; i++)
        if (is_same_value(value, condition->values.items[i]))
            accepts = condition->seen[i] = true;
    return accepts;
}

void selection_warn_of_unseen(const struct selection *selection, const char *file)
{
    for (size_t i = 0; i < selection->condition_count; i++) {
        const struct condition *condition = &selection->conditions[i];

        for (size_t j = 0; j < condition->values.count; j++)
            if (!condition->seen[j])
                warning("%s: no row has %s=%s; check how the file spells it", file, condition->name,
                        condition->values.items[j]);
    }
}

void choices_add(struct words *choices, const char *name)
{
    if (!*name || choices->count == MAX_CHOICES)
        return;
    for (size_t i = 0; i < choices->count; i++)
        if (strcmp(choices->items[i], name) == 0)
            return;
    words_append(choices, name);
}

char *choices_text(const struct words *choices)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    for (size_t i = 0; i < choices->count; i++)
        fprintf(out, "%s%.60s", i ? ", " : "", choices->items[i]);
    fputs(!choices->count ? "(none)" : choices->count == MAX_CHOICES ? ", ..." : "", out);
    fclose(out);
    return text;
}
