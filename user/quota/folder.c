#include "quota/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <time.h>

#include "util/memory.h"

#define ASIDE_SUFFIX ".set-aside"

/* The longest period, and another in which its debt is paid. */
#define LONGEST_WAIT_S (2 * (XL_MAX_PERIOD_MS / 1000.0))

void paths_free(struct paths *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        free(paths->items[i]);
    free(paths->items);
    *paths = (struct paths){0};
}

void paths_remove(const struct paths *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        unlink(paths->items[i]);
}

static struct paths paths_matching(const char *folder, const char *pattern)
{
    DIR *files = opendir(folder);
    struct paths paths = {0};

    if (!files)
        return paths;
    for (const struct dirent *file; (file = readdir(files));)
        if (fnmatch(pattern, file->d_name, 0) == 0)
            APPEND(paths.items, paths.count, format_text("%s/%s", folder, file->d_name));
    closedir(files);
    return paths;
}

struct paths folder_waiting(const char *folder, const char *rule)
{
    AUTO_FREE char *pattern = format_text("%s@*" WAITING_SUFFIX, rule);

    return paths_matching(folder, pattern);
}

/* A link replaces nothing, and that command may still be at work. */
enum result folder_shelve(const char *folder, const char *path, const struct journal_origin *origin)
{
    AUTO_FREE char *waiting = waiting_path(folder, origin);

    if ((link(path, waiting) && errno != EEXIST) || unlink(path))
        return FAIL("cannot move %s to %s: %m", path, waiting);
    return RESULT_OK;
}

enum result folder_set_aside(const char *path)
{
    AUTO_FREE char *aside = format_text("%s" ASIDE_SUFFIX, path);

    if (rename(path, aside))
        return FAIL("%s cannot be read, nor set aside: %m", path);
    warning("%s is damaged, or of a newer release, so its quotas start afresh; it is now %s", path,
            aside);
    return RESULT_OK;
}

void folder_remove_drafts(const char *folder)
{
    CLEANUP(paths_free)
    struct paths drafts = paths_matching(folder, "*" JOURNAL_SUFFIX ".[!.]?????");

    paths_remove(&drafts);
}

/* The pattern takes the drafts of killed commands too. */
void folder_remove_lapsed(const char *folder)
{
    CLEANUP(paths_free) struct paths paths = paths_matching(folder, "*@*" WAITING_SUFFIX "*");
    struct stat status;

    for (size_t i = 0; i < paths.count; i++)
        if (stat(paths.items[i], &status) == 0 &&
            difftime(time(NULL), status.st_mtime) > LONGEST_WAIT_S)
            unlink(paths.items[i]);
}
