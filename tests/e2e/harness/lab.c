#include "lab.h"

#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

#include "lab/fail.h"
#include "lab/machine.h"
#include "support/privilege.h"

void lab_open(void)
{
    const char *program = getenv("XDPLIMIT");

    require_privilege();
    alarm(scaled(300, 900));
    /* Queues are per CPU: on one CPU, a marker cannot overtake what was sent before it. */
    MUST(pin_to_cpu((unsigned)getpid() % 2) || pin_to_cpu(0));
    lab_build(program ? program : "build/sanitized/xdplimit", "wan");
    MUST(mount("etc", "/etc", "tmpfs", 0, "mode=755") == 0);
}
