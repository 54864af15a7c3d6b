#include "policy/text/path.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "util/memory.h"
#include "util/text.h"

/* ".." leaves the directory that a link points to, not the one that holds the link. */
static void go_up(char path[PATH_MAX])
{
    char resolved[PATH_MAX];

    if (realpath(path, resolved))
        text_copy(path, PATH_MAX, resolved);

    char *slash = strrchr(path, '/');
    if (slash)
        *slash = '\0';
}

enum result path_absolute(const char *directory, const char *path, char **absolute)
{
    char working[PATH_MAX];
    char clean[PATH_MAX] = "";

    if (!*path)
        return BAD_INPUT("the path is empty; name a file");
    if (*path == '/')
        directory = "";
    if (!directory)
        directory = getcwd(working, sizeof(working));
    if (!directory)
        return FAIL("cannot find the working directory: %m; give an absolute path");

    AUTO_FREE char *joined = format_text("%s/%s", directory, path);
    char *rest = joined;
    for (const char *part; (part = strsep(&rest, "/"));) {
        const size_t used = strlen(clean);

        if (used + strlen(part) + 1 >= sizeof(clean))
            return BAD_INPUT("the path '%.60s...' is too long; move the file", path);
        if (strcmp(part, "..") == 0)
            go_up(clean);
        else if (*part && strcmp(part, ".") != 0)
            snprintf(clean + used, sizeof(clean) - used, "/%s", part);
    }
    for (const char *at = clean; *at; at++)
        if (iscntrl((unsigned char)*at))
            return BAD_INPUT("the path '%.200s' holds a control character; rename it", clean);
    *absolute = format_text("%s", *clean ? clean : "/");
    return RESULT_OK;
}

char *path_as_pattern(const char *path)
{
    char *pattern = allocate(2 * strlen(path) + 1, 1);

    for (char *at = pattern; *path; *at++ = *path++)
        if (strchr("*?[\\", *path))
            *at++ = '\\';
    return pattern;
}

bool names_descriptor(const char *path)
{
    return strcmp(path, "/dev/stdin") == 0 || strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0 ||
           strncmp(path, "/proc/self/", strlen("/proc/self/")) == 0;
}

bool names_program(const char *path)
{
    struct stat file;

    return !stat(path, &file) && S_ISREG(file.st_mode) && !access(path, X_OK);
}
