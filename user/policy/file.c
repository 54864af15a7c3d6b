#include "policy/file.h"

#include <libgen.h>

#include "policy/edit.h"
#include "policy/path.h"
#include "util/memory.h"

static enum result apply_line(struct edit *edit, const char *line)
{
    CLEANUP(words_free) struct words words = {0};

    TRY(words_split(&words, line));
    if (!words.count)
        return RESULT_OK;
    edit->policy->is_blank = false;
    TRY(edit_apply(edit, &words));
    return entry_count_check(edit->policy);
}

enum result policy_read_stream(struct policy_source source, const struct statement_context *context,
                               struct policy **policy)
{
    CLEANUP(line_reader_free) struct line_reader reader = line_reader_open(source.in, source.name);
    CLEANUP(policy_free) struct policy *built = policy_new();
    struct edit edit = {
        .policy = built,
        .context = context,
        .file = &reader,
        .directory = source.directory,
        .loader = source.loader,
    };
    enum result result = RESULT_OK;

    *policy = NULL;
    built->is_blank = true;
    for (const char *line; result == RESULT_OK && (line = line_reader_next(&reader));)
        result = apply_line(&edit, line);
    TRY(line_reader_verdict(&reader, result));
    TRY(edit_finish(&edit));

    *policy = built;
    built = NULL;
    return RESULT_OK;
}

static enum result read_file(const char *path, const struct statement_context *context,
                             struct list_loader loader, struct policy **policy)
{
    AUTO_FCLOSE FILE *in = fopen(path, "re");
    AUTO_FREE char *absolute = NULL;

    *policy = NULL;
    if (!in)
        return BAD_INPUT("cannot open the policy %s: %m; check its path and permissions", path);
    TRY(path_absolute(NULL, path, &absolute));

    /* No list lies beside a descriptor. */
    const struct policy_source source = {
        .in = in,
        .name = path,
        .directory = names_descriptor(absolute) ? NULL : dirname(absolute),
        .loader = loader,
    };
    return policy_read_stream(source, context, policy);
}

enum result policy_read(const char *path, const struct statement_context *context,
                        struct policy **policy)
{
    return read_file(path, context, (struct list_loader){0}, policy);
}

static enum result skip_list(void *state __attribute__((unused)), struct list *list)
{
    list->is_missing = true;
    return RESULT_OK;
}

static enum result skip_keys(void *state __attribute__((unused)), struct key_list *list)
{
    list->is_missing = true;
    return RESULT_OK;
}

enum result policy_read_outline(const char *path, struct policy **policy)
{
    return read_file(path, &(struct statement_context){0},
                     (struct list_loader){.load = skip_list, .load_keys = skip_keys}, policy);
}
