#include "host/ancestors.h"

#include <string.h>

#include "util/memory.h"

/* What follows `start` in the first record of /proc/PID/FILE that has it. */
static char *find_record(pid_t pid, const char *file, char separator, const char *start)
{
    AUTO_FREE char *path = format_text("/proc/%d/%s", pid, file);
    AUTO_FCLOSE FILE *in = fopen(path, "re");
    AUTO_FREE char *record = NULL;
    size_t size = 0;

    while (in && getdelim(&record, &size, separator, in) > 0)
        if (strncmp(record, start, strlen(start)) == 0)
            return format_text("%s", record + strlen(start));
    return NULL;
}

pid_t parent_of(pid_t pid)
{
    AUTO_FREE char *parent = find_record(pid, "status", '\n', "PPid:");

    return parent ? (pid_t)strtol(parent, NULL, 10) : 0;
}

char *inherited_variable(const char *name)
{
    AUTO_FREE char *start = format_text("%s=", name);
    const char *own = getenv(name);
    char *value = own ? format_text("%s", own) : NULL;

    for (pid_t pid = getppid(); !value && pid > 0; pid = parent_of(pid))
        value = find_record(pid, "environ", '\0', start);
    return value;
}
