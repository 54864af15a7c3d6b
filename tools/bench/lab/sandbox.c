#include "lab/sandbox.h"

#include <sched.h>
#include <sys/mount.h>

#include "util/memory.h"

enum result sandbox_enter(const char *program)
{
    AUTO_FREE char *target = realpath(program, NULL);
    const char *path = getenv("PATH");

    if (!target)
        return BAD_INPUT("no program at %s; build it with 'make'", program);
    if (unshare(CLONE_NEWNS | CLONE_NEWNET))
        return FAIL("cannot make namespaces: %m; run as root");
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
        mount("bpf", "/sys/fs/bpf", "bpf", 0, NULL) || mount("tmpfs", SCRATCH, "tmpfs", 0, NULL))
        return FAIL("cannot mount private file systems: %m");

    AUTO_FREE char *full_path = format_text("%s:/usr/sbin:/sbin", path ? path : "/usr/bin:/bin");
    if (symlink(target, XDPLIMIT) || setenv("PATH", full_path, 1) ||
        setenv("XDPLIMIT_PIN_DIR", "/sys/fs/bpf/bench", 1))
        return FAIL("cannot prepare to run %s: %m", program);
    return RESULT_OK;
}
