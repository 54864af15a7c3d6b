#include "host/saved.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "policy/file.h"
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

bool policy_is_saved(const struct policy *policy)
{
    CLEANUP(policy_free) struct policy *saved = NULL;

    if (policy_read(SAVED_POLICY, &(struct statement_context){.force = true}, &saved) != RESULT_OK)
        return false;

    AUTO_FREE char *ours = text_of(policy, policy_print_statements);
    AUTO_FREE char *theirs = text_of(saved, policy_print_statements);
    bool same = !strcmp(ours, theirs) && saved->interface_count == policy->interface_count;

    for (size_t i = 0; i < policy->interface_count; i++)
        same &= has_interface(saved, &policy->interfaces[i]);
    return same;
}

static bool file_holds(const char *path, const char *text)
{
    AUTO_FCLOSE FILE *in = fopen(path, "re");
    const size_t size = strlen(text);
    AUTO_FREE char *content = allocate(size + 1, 1);

    return in && fread(content, 1, size + 1, in) == size && memcmp(content, text, size) == 0;
}

static bool write_draft(char *draft, const char *text, mode_t mode)
{
    AUTO_CLOSE const int fd = mkostemp(draft, O_CLOEXEC);

    return fd >= 0 && dprintf(fd, "%s", text) >= 0 && !fchmod(fd, mode) && !fsync(fd);
}

enum result policy_save(const struct policy *policy, bool *changed)
{
    AUTO_FREE char *text = text_of(policy, policy_print);
    AUTO_FREE char *target = realpath(SAVED_POLICY, NULL);
    const char *path = target ? target : SAVED_POLICY;
    AUTO_FREE char *draft = format_text("%s.XXXXXX", path);
    AUTO_FREE char *backup = format_text("%s.bak", path);
    struct stat before = {.st_mode = 0644};

    *changed = !file_holds(path, text);
    if (!*changed)
        return RESULT_OK;
    if (mkdir(SAVED_FOLDER, 0755) && errno != EEXIST)
        return FAIL("cannot make " SAVED_FOLDER ": %m");

    const bool existed = stat(path, &before) == 0;

    if (write_draft(draft, text, before.st_mode & ALLPERMS) &&
        (!existed || ((!unlink(backup) || errno == ENOENT) && !link(path, backup))) &&
        !rename(draft, path))
        return RESULT_OK;
    error_set("cannot write %s: %m; the file is as it was", path);
    unlink(draft);
    return RESULT_FAILED;
}
