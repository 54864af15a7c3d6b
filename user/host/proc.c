#include "host/proc.h"

#include <string.h>
#include <sys/stat.h>

#include "util/memory.h"

/* What follows `start` in the first record that has it. */
static char *find_record(const char *path, char separator, const char *start)
{
    AUTO_FCLOSE FILE *in = fopen(path, "re");
    AUTO_FREE char *record = NULL;
    size_t size = 0;

    while (in && getdelim(&record, &size, separator, in) > 0)
        if (strncmp(record, start, strlen(start)) == 0)
            return format_text("%s", record + strlen(start));
    return NULL;
}

uint64_t proc_number(const char *path, const char *label)
{
    AUTO_FREE char *text = find_record(path, '\n', label);

    return text ? strtoull(text, NULL, 10) : 0;
}

pid_t parent_of(pid_t pid)
{
    AUTO_FREE char *path = format_text("/proc/%d/status", pid);

    return (pid_t)proc_number(path, "PPid:");
}

char *inherited_variable(const char *name)
{
    AUTO_FREE char *start = format_text("%s=", name);
    const char *own = getenv(name);
    char *value = own ? format_text("%s", own) : NULL;

    for (pid_t pid = getppid(); !value && pid > 0; pid = parent_of(pid)) {
        AUTO_FREE char *path = format_text("/proc/%d/environ", pid);

        value = find_record(path, '\0', start);
    }
    return value;
}

/* The kernel's PROC_PID_INIT_INO. */
#define INITIAL_PID_NAMESPACE 0xeffffffcU

bool sees_every_mount_namespace(void)
{
    AUTO_FCLOSE FILE *mounts = fopen("/proc/self/mountinfo", "re");
    AUTO_FREE char *line = NULL;
    struct stat status;
    size_t size = 0;

    if (!mounts || stat("/proc/self/ns/pid", &status) || status.st_ino != INITIAL_PID_NAMESPACE)
        return false;

    /* One that is bound to a file needs no process. */
    while (getline(&line, &size, mounts) > 0)
        if (strstr(line, " mnt:["))
            return false;
    return true;
}
