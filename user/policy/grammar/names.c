#include "policy/grammar/names.h"

#include <ctype.h>
#include <string.h>

#include "policy/text/keyword.h"
#include "util/memory.h"
#include "util/text.h"

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

static bool holds(const struct name_match *match, const char *name)
{
    return match->count &&
           bsearch(name, match->names, match->count, sizeof(*match->names), compare_names);
}

static enum result add_name(struct name_match *match, char name[XL_NAME_SIZE], int (*to_case)(int))
{
    for (char *at = name; *at; at++)
        *at = (char)to_case((unsigned char)*at);
    if (holds(match, name))
        return RESULT_OK;
    if (match->count == RULE_MAX_NAMES)
        return BAD_INPUT("a list holds up to %d names; give several the same one", RULE_MAX_NAMES);
    match->names = grow(match->names, match->count, sizeof(*match->names));
    text_copy(match->names[match->count++], XL_NAME_SIZE, name);
    qsort(match->names, match->count, sizeof(*match->names), compare_names);
    return RESULT_OK;
}

enum result routes_parse(struct words *words, struct name_match *match)
{
    do {
        char name[XL_NAME_SIZE];
        const char *text = NULL;

        TRY(words_need(words, "a name, like login for /check/login", &text));
        if (name_parse(text + (*text == '/'), "route", name) != RESULT_OK)
            return BAD_INPUT("'%.60s' cannot name a route; write what follows /check/, like login, "
                             "in up to %d letters, digits, '-', '_' and '.'",
                             text, XL_NAME_SIZE - 1);
        TRY(add_name(match, name, tolower));
    } while (words_accept(words, ","));
    return RESULT_OK;
}

/* Any other would match nothing and say nothing, so it must be in capitals to show that it is
 * meant. */
static bool is_method(const char *text)
{
    static const char *const usual[] = {"get",     "head",    "post",  "put",  "delete",
                                        "connect", "options", "trace", "patch"};

    for (size_t i = 0; i < ARRAY_SIZE(usual); i++)
        if (keyword_is(text, usual[i]))
            return true;
    return isupper((unsigned char)*text) && strlen(text) < XL_NAME_SIZE &&
           !text[strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_")];
}

enum result methods_parse(struct words *words, struct name_match *match)
{
    do {
        char name[XL_NAME_SIZE];
        const char *text = NULL;

        TRY(words_need(words, "an HTTP method, like POST or GET,HEAD", &text));
        if (!is_method(text))
            return BAD_INPUT("'%.60s' is not an HTTP method; write one like GET or POST, and an "
                             "unusual one in capitals",
                             text);
        text_copy(name, sizeof(name), text);
        TRY(add_name(match, name, toupper));
    } while (words_accept(words, ","));
    return RESULT_OK;
}

bool names_take(const struct name_match *match, const char *name)
{
    return !match->count || holds(match, name) != match->negated;
}

bool names_meet(const struct name_match *a, const struct name_match *b)
{
    const struct name_match *listing = a->count && !a->negated ? a : b;

    for (size_t i = 0; i < listing->count; i++)
        if (names_take(a, listing->names[i]) && names_take(b, listing->names[i]))
            return true;
    return !listing->count || listing->negated;
}

void names_print(const char *keyword, const struct name_match *match, FILE *out)
{
    if (match->count)
        fprintf(out, "%s %s ", match->negated ? " not" : "", keyword);
    for (size_t i = 0; i < match->count; i++)
        fprintf(out, "%s%s", i ? "," : "", match->names[i]);
}
