#include "host/mounts.h"

#include <string.h>
#include <sys/stat.h>

#include "util/memory.h"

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
