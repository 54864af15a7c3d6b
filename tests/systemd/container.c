#include "container.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>

#include "support/privilege.h"
#include "support/skip.h"

static int cgroups;
static struct process init;

void container_open(void)
{
    const char *folder = getenv("CGROUP") ?: "";

    require_privilege();
    cr_assert(getenv("PACKAGE"), "there is no package; run 'make test-systemd'");
    if (!*folder)
        SKIP("this machine gives a container no control group");
    /* Commands inherit it, as the lab hides the machine's control groups. */
    MUST((cgroups = open(folder, O_RDONLY | O_DIRECTORY)) >= 0);
    lab_open();
    run("tests/systemd/make-disk; cp '%s' " DISK "/root/new.deb", getenv("PACKAGE"));
    container_boot();
}

/* The network outlasts the machine, so what a reset would clear from it is unloaded. */
void container_boot(void)
{
    run("xdplimit unload --force");
    init = process_start(text("echo 0 > $(mktemp -d -p /proc/self/fd/%d)/cgroup.procs;"
                              "exec unshare --cgroup --uts --ipc tests/systemd/boot",
                              cgroups),
                         false);

    const char *socket = text("/proc/%d/root/run/systemd/private", init.pid);

    for (const time_t start = time(NULL); access(socket, F_OK); usleep(20000))
        if (time(NULL) - start > 30) {
            kill(init.pid, SIGKILL);
            cr_assert_fail("systemd did not start:\n%s", process_finish(init).err);
        }
    await_inside("systemctl is-system-running | grep -E 'running|degraded'");
}

void container_shut_down(void)
{
    attempt_inside("systemctl poweroff --no-block");
    ASSERT_COUNT(process_finish(init).status, 0);
}

void container_cut_power(void)
{
    MUST(kill(init.pid, SIGKILL) == 0);
    process_finish(init);
}

/* Not through attempt(), whose own PID namespace has no way into another. */
struct outcome attempt_inside(const char *command)
{
    const char *target = text("--target=%d", init.pid);
    struct process process = {command, 0, memfd_create("out", MFD_CLOEXEC),
                              memfd_create("err", MFD_CLOEXEC)};

    cpu_set_t cpus;

    memset(&cpus, 0xff, sizeof(cpus));
    MUST(process.out >= 0 && process.err >= 0 && (process.pid = fork()) >= 0);
    if (process.pid)
        return process_finish(process);
    if (dup2(process.out, STDOUT_FILENO) >= 0 && dup2(process.err, STDERR_FILENO) >= 0 &&
        dup2(open("/dev/null", O_RDONLY), STDIN_FILENO) >= 0 &&
        !sched_setaffinity(0, sizeof(cpus), &cpus))
        execle("/usr/bin/nsenter", "nsenter", target, "--all", "--root", "--wd", "/bin/sh", "-ec",
               command, NULL, (char *[]){"PATH=/usr/sbin:/usr/bin", NULL});
    _exit(127);
}

static const char *journal(void)
{
    return attempt_inside("journalctl --no-pager --output cat --lines 30").out;
}

const char *inside(const char *command)
{
    const struct outcome outcome = attempt_inside(command);

    cr_assert(!outcome.status, "`%s` ended with %d:\n%.2000s\n%.3000s", command, outcome.status,
              outcome.err, outcome.status ? journal() : "");
    return outcome.out;
}

void await_inside(const char *command)
{
    for (const time_t start = time(NULL); time(NULL) - start < 60; usleep(100000))
        if (!attempt_inside(command).status)
            return;
    inside(command);
}
