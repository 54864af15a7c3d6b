#include "lab.h"

#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lab/fail.h"
#include "lab/machine.h"
#include "support/privilege.h"

/* Commands write to the state folder, and other programs need their own folders there. */
static void isolate_state(void)
{
    if (access("/var/lib", F_OK))
        return;
    MUST(mkdir("/run/lib", 0755) == 0 && mkdir("/run/lib.work", 0700) == 0);
    if (mount("lib", "/var/lib", "overlay", 0,
              "lowerdir=/var/lib,upperdir=/run/lib,workdir=/run/lib.work"))
        MUST(mount("lib", "/var/lib", "tmpfs", 0, "mode=755") == 0);
    if (!access("/var/lib/xdplimit", F_OK))
        MUST(mount("state", "/var/lib/xdplimit", "tmpfs", 0, "mode=750") == 0);
}

void lab_open(void)
{
    const char *program = getenv("XDPLIMIT");

    require_privilege();
    alarm(scaled(300, 900));
    /* Queues are per CPU: on one CPU, a marker cannot overtake what was sent before it. */
    MUST(pin_to_cpu((unsigned)getpid() % 2) || pin_to_cpu(0));
    lab_build(program ? program : "build/sanitized/xdplimit", "wan");
    MUST(mount("etc", "/etc", "tmpfs", 0, "mode=755") == 0);
    isolate_state();
}
