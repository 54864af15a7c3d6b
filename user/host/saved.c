#include "host/saved.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "host/comments.h"
#include "host/draft.h"
#include "policy/file.h"
#include "policy/path.h"
#include "policy/print.h"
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

bool policy_is_saved(const struct policy *policy, uint32_t default_sources)
{
    CLEANUP(policy_free) struct policy *saved = NULL;

    if (policy_read_outline(SAVED_POLICY, &saved) != RESULT_OK)
        return false;
    policy_drop_rules(saved, rule_is_temporary);

    AUTO_FREE char *ours = text_of(policy, policy_print_statements);
    AUTO_FREE char *theirs = text_of(saved, policy_print_statements);
    bool same = !strcmp(ours, theirs) && saved->interface_count == policy->interface_count &&
                (saved->sources ?: default_sources) == (policy->sources ?: default_sources);

    for (size_t i = 0; i < policy->interface_count; i++)
        same &= has_interface(saved, &policy->interfaces[i]);
    return same;
}

bool file_holds(const char *path, const char *text)
{
    AUTO_FCLOSE FILE *in = fopen(path, "re");
    const size_t size = strlen(text);
    AUTO_FREE char *content = allocate(size + 1, 1);

    return in && fread(content, 1, size + 1, in) == size && memcmp(content, text, size) == 0;
}

static bool lies_under(const char *path, const char *folder)
{
    return strncmp(path, folder, strlen(folder)) == 0;
}

/* `path` is NULL for typed entries. */
static enum result check_list_path(const char *path)
{
    struct stat status;

    if (!path)
        return RESULT_OK;
    if (names_descriptor(path) || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
        return FAIL("%s is not a file", path);
    if (lies_under(path, "/tmp/") || lies_under(path, "/run/") || lies_under(path, "/dev/shm/"))
        warning("a reboot removes %s, and the policy would then lack it; keep the list "
                "in " SAVED_FOLDER,
                path);
    return RESULT_OK;
}

static enum result check_lists(const struct policy *policy, char *text)
{
    CLEANUP(policy_free) struct policy *reread = NULL;

    for (size_t i = 0; i < policy->list_count; i++)
        TRY(check_list_path(policy->lists[i].path));
    for (size_t i = 0; i < policy->key_list_count; i++)
        TRY(check_list_path(policy->key_lists[i].path));

    AUTO_FCLOSE FILE *in = fmemopen(text, strlen(text), "r");

    if (!in)
        return FAIL("%m");
    return policy_read_stream((struct policy_source){.in = in, .name = "policy.conf"},
                              &(struct statement_context){0}, &reread);
}

enum result policy_save(const struct policy *policy, bool *changed)
{
    CLEANUP(comments_free) struct comments comments = {0};

    if (comments_read(SAVED_POLICY, &comments) != RESULT_OK)
        return FAIL("not saved, as the file's comments would be lost (%s); mend or remove it",
                    error_message());

    AUTO_FREE char *bare = text_of(policy, policy_print);
    AUTO_FREE char *text = comments_restore(&comments, SAVED_FOLDER, bare);
    CLEANUP(draft_close) struct draft draft = {0};
    struct stat before = {.st_mode = 0644};

    if (check_lists(policy, text) != RESULT_OK)
        return FAIL("not saved, as the next boot could not apply it (%s); give the policy its list "
                    "in a lasting file, or take the list out with 'xdplimit remove'",
                    error_message());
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
