#include "host/saved.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "host/comments.h"
#include "policy/grammar/file.h"
#include "policy/grammar/inclusion.h"
#include "policy/grammar/print.h"
#include "policy/text/path.h"
#include "policy/text/words.h"
#include "util/memory.h"

static char *text_of(const struct policy *policy, void (*print)(const struct policy *, FILE *))
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    print(policy, out);
    fclose(out);
    return text;
}

static bool has_interface(const struct policy *policy, const struct interface *wanted)
{
    for (size_t i = 0; i < policy->interface_count; i++)
        if (!strcmp(policy->interfaces[i].name, wanted->name))
            return policy->interfaces[i].mode == wanted->mode;
    return false;
}

static struct facts facts_of(const struct policy *policy)
{
    AUTO_FREE char *text = policy_full_text(policy);

    return facts_from(text);
}

/* Rules may be in another order, as one file cannot put its own between those of another. */
static bool has_same_facts(const struct policy *policy, const struct policy *saved)
{
    AUTO_FREE char *our_text = text_of(policy, policy_print_statements);
    AUTO_FREE char *their_text = text_of(saved, policy_print_statements);
    const char *lines = policy->inclusion[INCLUSION_LINES];

    if (!lines || !saved->inclusion[INCLUSION_LINES])
        return !strcmp(our_text, their_text);

    CLEANUP(facts_free) struct facts ours = facts_from(our_text);
    CLEANUP(facts_free) struct facts theirs = facts_from(their_text);

    return !fact_only_in(&ours, &theirs) && !fact_only_in(&theirs, &ours);
}

bool policy_is_saved(const struct policy *policy, uint32_t default_sources)
{
    CLEANUP(policy_free) struct policy *saved = NULL;

    if (policy_read_outline(SAVED_POLICY, &saved) != RESULT_OK)
        return false;
    policy_drop_rules(saved, rule_is_temporary);

    bool same = has_same_facts(policy, saved) &&
                saved->interface_count == policy->interface_count &&
                (saved->sources ?: default_sources) == (policy->sources ?: default_sources);

    for (size_t i = 0; i < policy->interface_count; i++)
        same &= has_interface(saved, &policy->interfaces[i]);
    return same;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* `path` is NULL for typed entries. */
static enum result check_list_path(const char *path)
{
    struct stat status;

    if (!path)
        return RESULT_OK;
    if (names_descriptor(path) || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
        return FAIL("%s is not a file", path);
    if (starts_with(path, "/tmp/") || starts_with(path, "/run/") || starts_with(path, "/dev/shm/"))
        warning("a reboot removes %s, and the policy would then lack it; keep the list "
                "in " SAVED_FOLDER,
                path);
    return RESULT_OK;
}

static enum result check_lists(const struct policy *policy, char *text, struct policy **reread)
{
    for (size_t i = 0; i < policy->list_count; i++)
        TRY(check_list_path(policy->lists[i].path));
    for (size_t i = 0; i < policy->key_list_count; i++)
        TRY(check_list_path(policy->key_lists[i].path));

    AUTO_FCLOSE FILE *in = fmemopen(text, strlen(text), "r");

    if (!in)
        return FAIL("%m");
    return policy_read_stream(
        (struct policy_source){.in = in, .name = "policy.conf", .path = SAVED_POLICY},
        &(struct statement_context){0}, reread);
}

/* The files that a policy includes, as they are now. */
struct included {
    struct facts facts;
    struct words files;
};

static void included_free(struct included *included)
{
    facts_free(&included->facts);
    words_free(&included->files);
}

static enum result included_read(const char *lines, struct included *included)
{
    AUTO_FREE char *text = NULL;

    TRY(policy_read_included(lines, &(struct statement_context){0}, &text, &included->files));
    included->facts = facts_from(text);
    return RESULT_OK;
}

/* From the last, as a file comes before those that it includes. */
static const char *file_that_gives(const struct included *included, const char *fact)
{
    for (size_t i = included->files.count; i--;) {
        AUTO_FREE char *pattern = path_as_pattern(included->files.items[i]);
        AUTO_FREE char *line = include_line(pattern);
        CLEANUP(included_free) struct included one = {0};

        if (included_read(line, &one) == RESULT_OK && facts_hold(&one.facts, fact))
            return included->files.items[i];
    }
    return "an included file";
}

/* The policy in force may be a copy of what those files gave, or may never have seen them. */
static enum result check_includes_none(const struct comments *comments)
{
    for (size_t i = 0; i < comments->count; i++)
        if (keyword_is(words_peek(&comments->remarks[i].words), "include"))
            return FAIL("not saved, as " SAVED_POLICY " would lose '%.200s', which is not in "
                        "force; apply that file, or take the line out",
                        comments->remarks[i].statement);
    return RESULT_OK;
}

static enum result check_patterns(const char *lines)
{
    AUTO_FREE char *copy = format_text("%s", lines);

    for (char *rest = copy, *line; (line = strsep(&rest, "\n")) && rest;) {
        CLEANUP(words_free) struct words words = {0};

        TRY(words_split(&words, line));

        const char *pattern = words.count ? words.items[words.count - 1] : "";

        if (!fnmatch(pattern, SAVED_POLICY, FNM_PATHNAME) ||
            !fnmatch(pattern, SAVED_POLICY ".bak", FNM_PATHNAME))
            return FAIL("'%s' would take in " SAVED_POLICY " or its backup", line);
        TRY(check_list_path(pattern));
    }
    return RESULT_OK;
}

/* No statement takes another back, so what a command removed must go from its own file. */
static enum result check_included(const struct policy *policy, struct policy *reread,
                                  const struct included *included)
{
    policy_drop_rules(reread, rule_is_temporary);

    CLEANUP(facts_free) struct facts then = facts_from(policy->inclusion[INCLUSION_GIVEN] ?: "");
    CLEANUP(facts_free) struct facts in_force = facts_of(policy);
    CLEANUP(facts_free) struct facts at_boot = facts_of(reread);
    const char *gained = NULL, *lost = fact_only_in(&in_force, &at_boot);

    for (char **fact = at_boot.items; fact < at_boot.items + at_boot.count; fact++) {
        if (facts_hold(&in_force, *fact))
            continue;
        if (facts_hold(&then, *fact))
            return FAIL("not saved, as the next boot would bring back '%.200s'; take that out of "
                        "%s, and save again",
                        *fact, file_that_gives(included, *fact));
        gained = *fact;
    }
    if (gained || lost)
        warning("included files differ from the policy in force, so a reload or a boot %s '%.200s'",
                gained ? "brings" : "ends", gained ?: lost);
    return RESULT_OK;
}

enum result policy_save(struct policy *policy, uint32_t default_sources, bool *changed)
{
    CLEANUP(comments_free) struct comments comments = {0};

    if (comments_read(SAVED_POLICY, &comments) != RESULT_OK)
        return FAIL("not saved, as the file's comments would be lost (%s); mend or remove it",
                    error_message());

    const char *includes = policy->inclusion[INCLUSION_LINES];
    CLEANUP(included_free) struct included included = {0};
    CLEANUP(policy_free) struct policy *reread = NULL;

    if (!includes)
        TRY(check_includes_none(&comments));
    if (includes &&
        (check_patterns(includes) != RESULT_OK || included_read(includes, &included) != RESULT_OK))
        return FAIL("not saved, as the next boot could not apply it (%s)", error_message());

    /* The default size needs saying only where an included file names one. */
    for (size_t i = 0; i < included.facts.count; i++)
        if (starts_with(included.facts.items[i], "sources "))
            policy->sources = policy->sources ?: default_sources;

    AUTO_FREE char *bare =
        includes ? policy_own_text(policy, &included.facts) : text_of(policy, policy_print);
    AUTO_FREE char *text = comments_restore(&comments, SAVED_FOLDER, bare);
    CLEANUP(draft_close) struct draft draft = {0};
    struct stat before = {.st_mode = 0644};

    if (check_lists(policy, text, &reread) != RESULT_OK)
        return FAIL("not saved, as the next boot could not apply it (%s); give the policy its list "
                    "in a lasting file, or take the list out with 'xdplimit remove'",
                    error_message());
    if (includes)
        TRY(check_included(policy, reread, &included));
    *changed = !file_holds(SAVED_POLICY, text);
    if (!*changed)
        return RESULT_OK;
    if (mkdir(SAVED_FOLDER, 0755) && errno != EEXIST)
        return FAIL("cannot make " SAVED_FOLDER ": %m");
    (void)stat(SAVED_POLICY, &before);
    TRY(draft_open(SAVED_POLICY, before.st_mode & ALLPERMS, &draft));
    fputs(text, draft.out);
    return draft_commit(&draft, ".bak");
}

#define FALLBACK_FOLDER DEFAULT_STATE_DIR "/applied"

char *fallback_path(const char *file)
{
    AUTO_FREE char *name = NULL;

    if (!strcmp(file, "-") || path_absolute(NULL, file, &name) != RESULT_OK ||
        names_descriptor(name))
        return NULL;
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '!'; /* as sysfs writes it */
    return format_text(FALLBACK_FOLDER "/%s", name + 1);
}

bool fallback_is_kept(const char *file)
{
    AUTO_FREE char *path = fallback_path(file);
    AUTO_FREE char *usual = fallback_path(SAVED_POLICY);

    return path && (!strcmp(path, usual) || access(path, F_OK) == 0);
}

char *fallback_text(const struct policy *policy)
{
    return text_of(policy, policy_print);
}

static enum result write_fallback(const char *path, const char *text)
{
    CLEANUP(draft_close) struct draft draft = {0};

    if (file_holds(path, text))
        return RESULT_OK;
    if ((mkdir(DEFAULT_STATE_DIR, 0750) && errno != EEXIST) ||
        (mkdir(FALLBACK_FOLDER, 0700) && errno != EEXIST))
        return FAIL("cannot make " FALLBACK_FOLDER ": %m");
    TRY(draft_open(path, 0600, &draft));
    fputs(text, draft.out);
    return draft_commit(&draft, NULL);
}

void fallback_keep(const char *file, const char *text)
{
    AUTO_FREE char *path = fallback_path(file);

    if (path && write_fallback(path, text) != RESULT_OK)
        warning("a boot that finds %s bad could not go back to this policy: %s", file,
                error_message());
}
