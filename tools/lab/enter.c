/* Runs a command in a fresh lab, with servers 1 to N around it. All that it starts ends with it. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "lab/command.h"
#include "lab/fail.h"
#include "lab/lab.h"
#include "util/memory.h"

int main(int count, char **arguments)
{
    static const char *const unshare[] = {"unshare", "--pid", "--kill-child", "--mount-proc"};
    char *end = NULL;
    const unsigned long servers = count > 3 ? strtoul(arguments[2], &end, 10) : 0;

    if (!end || *end || servers >= FLEET_SIZE)
        errx(RESULT_BAD_INPUT, "usage: XDPLIMIT SERVERS COMMAND..., with under %d servers",
             FLEET_SIZE);
    lab_build(arguments[1], "wan");
    lab_make_hub();
    for (unsigned server = 1; server <= servers; server++)
        lab_add_server(server);
    MUST(setenv("PATH", LAB_PATH, 1) == 0);

    char **words = allocate((size_t)count + ARRAY_SIZE(unshare), sizeof(*words));

    memcpy(mempcpy(words, unshare, sizeof(unshare)), arguments + 3,
           (size_t)(count - 3) * sizeof(*words));
    execvp(unshare[0], words);
    lab_fail("cannot run unshare: %m");
}
