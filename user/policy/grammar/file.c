#include "policy/grammar/file.h"

#include <errno.h>
#include <glob.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "policy/grammar/edit.h"
#include "policy/grammar/inclusion.h"
#include "policy/grammar/print.h"
#include "policy/text/path.h"
#include "policy/text/words.h"
#include "util/memory.h"

/* A file that is being read. */
struct nest {
    struct stat identity;
    const struct nest *outer;
    size_t depth;
};

/* NOLINTBEGIN(misc-no-recursion): includes nest, POLICY_MAX_DEPTH deep at most. */
static enum result include(struct edit *edit, const struct nest *nest, struct words *words);

/* With no `nest`, the line may include no file. */
static enum result apply_line(struct edit *edit, const struct nest *nest, const char *line)
{
    CLEANUP(words_free) struct words words = {0};

    TRY(words_split(&words, line));
    if (!words.count)
        return RESULT_OK;
    /* A folder that has lost its files is as blank as a file that has lost its lines. */
    edit->policy->is_blank &= keyword_is(words.items[0], "include");
    TRY(nest && words_accept(&words, "include") ? include(edit, nest, &words)
                                                : edit_apply(edit, &words));
    return entry_count_check(edit->policy);
}

static enum result apply_lines(struct edit *edit, struct line_reader *reader, const char *directory,
                               const struct nest *nest)
{
    enum result result = RESULT_OK;

    for (const char *line; result == RESULT_OK && (line = line_reader_next(reader));) {
        /* For each line, as an `include` changes them. */
        edit->file = reader;
        edit->directory = directory;
        result = apply_line(edit, nest, line);
    }
    if (!edit->error_is_placed)
        result = line_reader_verdict(reader, result);
    edit->error_is_placed = result != RESULT_OK;
    return result;
}

static enum result include_file(struct edit *edit, const struct nest *outer, const char *match)
{
    struct nest nest = {.outer = outer, .depth = outer->depth + 1};
    AUTO_FREE char *path = NULL;

    TRY(path_absolute(NULL, match, &path));
    if (!stat(path, &nest.identity) && !S_ISREG(nest.identity.st_mode))
        return BAD_INPUT("cannot include %s, which is not a file; write a pattern that matches "
                         "only files, like 'conf.d/*.conf'",
                         path);
    for (; outer; outer = outer->outer)
        if (outer->identity.st_ino && outer->identity.st_ino == nest.identity.st_ino &&
            outer->identity.st_dev == nest.identity.st_dev)
            return BAD_INPUT("%s would include itself; narrow the pattern, or move the file", path);
    if (nest.depth > POLICY_MAX_DEPTH)
        return BAD_INPUT("cannot include %s, as includes go only %d deep; include it from a file "
                         "further up",
                         path, POLICY_MAX_DEPTH);
    if (edit->included.count == POLICY_MAX_INCLUDED)
        return BAD_INPUT("a policy includes up to %d files; join some", POLICY_MAX_INCLUDED);

    AUTO_FCLOSE FILE *in = fopen(path, "re");

    if (!in)
        return BAD_INPUT("cannot include %s: %m; mend or remove it", path);
    words_append(&edit->included, path);

    CLEANUP(line_reader_free)
    struct line_reader reader =
        line_reader_open(in, edit->included.items[edit->included.count - 1]);

    return apply_lines(edit, &reader, dirname(path), &nest);
}

/* A folder that is absent has no match, but one that cannot be read may hide some. */
static int stop_at_folder(const char *path, int error)
{
    if (error == ENOENT || error == ENOTDIR)
        return 0;
    error_set("cannot look for files in %s: %s; check its permissions", path, strerror(error));
    return 1;
}

/* glob() takes a name with no wildcard for absent, whatever keeps it from seeing that. */
static bool is_hidden(const char *pattern)
{
    return access(pattern, F_OK) && errno == EACCES && stop_at_folder(pattern, errno);
}

static void note_include(struct policy *policy, const char *pattern)
{
    AUTO_FREE char *line = include_line(pattern);
    AUTO_FREE char *earlier = policy->inclusion[INCLUSION_LINES];

    if (!earlier)
        policy->inclusion[INCLUSION_LEAD] = policy_subjects(policy);
    policy->inclusion[INCLUSION_LINES] = format_text("%s%s", earlier ?: "", line);
}

static enum result include(struct edit *edit, const struct nest *nest, struct words *words)
{
    const char *word = NULL;
    AUTO_FREE char *directory = NULL;
    AUTO_FREE char *pattern = NULL;
    CLEANUP(globfree) glob_t found = {0};

    TRY(words_need(words, "a pattern, like conf.d/*.conf", &word));
    TRY(words_end(words, "include PATTERN"));
    TRY(path_absolute(edit->directory, *word == '/' ? "/" : ".", &directory));

    AUTO_FREE char *start = path_as_pattern(directory);

    TRY(path_absolute(start, word, &pattern));
    if (!nest->outer)
        note_include(edit->policy, pattern);

    const int outcome = glob(pattern, 0, stop_at_folder, &found);

    if (outcome == GLOB_NOSPACE)
        return FAIL("no memory for the files that match %s; narrow the pattern", pattern);
    if (outcome == GLOB_ABORTED || (outcome == GLOB_NOMATCH && is_hidden(pattern)))
        return RESULT_BAD_INPUT;
    for (size_t i = 0; i < found.gl_pathc; i++)
        TRY(include_file(edit, nest, found.gl_pathv[i]));
    return RESULT_OK;
}
/* NOLINTEND(misc-no-recursion) */

static void edit_free(struct edit *edit)
{
    policy_free(&edit->policy);
    words_free(&edit->included);
}

static enum result apply_source(struct edit *edit, struct policy_source source)
{
    CLEANUP(line_reader_free) struct line_reader reader = line_reader_open(source.in, source.name);
    struct nest nest = {0};

    if (source.path)
        (void)stat(source.path, &nest.identity);
    edit->policy->is_blank = true;
    edit->loader = source.loader;

    const enum result result =
        apply_lines(edit, &reader, source.directory, source.path ? &nest : NULL);

    edit->file = NULL;
    return result;
}

enum result policy_read_stream(struct policy_source source, const struct statement_context *context,
                               struct policy **policy)
{
    CLEANUP(edit_free) struct edit edit = {.policy = policy_new(), .context = context};

    *policy = NULL;
    TRY(apply_source(&edit, source));
    TRY(edit_finish(&edit));

    *policy = edit.policy;
    edit.policy = NULL;
    return RESULT_OK;
}

const char *policy_file_name(const char *path)
{
    return strcmp(path, "-") ? path : "<stdin>";
}

static enum result read_file(const char *path, const struct statement_context *context,
                             struct list_loader loader, struct policy **policy)
{
    if (!strcmp(path, "-"))
        return policy_read_stream(
            (struct policy_source){stdin, policy_file_name(path), NULL, loader, "/dev/stdin"},
            context, policy);

    AUTO_FCLOSE FILE *in = fopen(path, "re");
    AUTO_FREE char *absolute = NULL;

    *policy = NULL;
    if (!in)
        return BAD_INPUT("cannot open the policy %s: %m; check its path and permissions", path);
    TRY(path_absolute(NULL, path, &absolute));

    AUTO_FREE char *folder = format_text("%s", absolute);

    /* No list lies beside a descriptor. */
    const struct policy_source source = {
        .in = in,
        .name = path,
        .directory = names_descriptor(absolute) ? NULL : dirname(folder),
        .loader = loader,
        .path = absolute,
    };
    return policy_read_stream(source, context, policy);
}

enum result policy_read(const char *path, const struct statement_context *context,
                        struct policy **policy)
{
    CLEANUP(words_free) struct words files = {0};

    TRY(read_file(path, context, (struct list_loader){0}, policy));

    char **texts = (*policy)->inclusion;

    if (!texts[INCLUSION_LINES] ||
        policy_read_included(texts[INCLUSION_LINES], context, &texts[INCLUSION_GIVEN], &files) ==
            RESULT_OK)
        return RESULT_OK;
    policy_free(policy);
    return RESULT_BAD_INPUT;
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

static const struct list_loader skipper = {.load = skip_list, .load_keys = skip_keys};

enum result policy_read_outline(const char *path, struct policy **policy)
{
    return read_file(path, &(struct statement_context){0}, skipper, policy);
}

enum result policy_read_included(const char *lines, const struct statement_context *context,
                                 char **text, struct words *files)
{
    AUTO_FCLOSE FILE *in = allocated(fmemopen((char *)lines, strlen(lines), "r"));
    CLEANUP(edit_free)
    struct edit edit = {.policy = policy_new(), .context = context, .is_quiet = true};

    /* Not edit_finish(), as their rules may name tiers of the including file. */
    TRY(apply_source(&edit, (struct policy_source){in, "the policy's includes", "/", skipper, ""}));
    lists_settle(edit.policy);
    policy_drop_rules(edit.policy, rule_is_temporary);
    *text = policy_full_text(edit.policy);
    for (size_t i = 0; i < edit.included.count; i++)
        words_append(files, edit.included.items[i]);
    return RESULT_OK;
}
