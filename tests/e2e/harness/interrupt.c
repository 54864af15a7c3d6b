#include "interrupt.h"

#include <limits.h>
#include <linux/bpf.h>
#include <linux/rtnetlink.h>
#include <signal.h>
#include <stdint.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "assertions.h"
#include "command.h"

#define SYSCALL_STOP (SIGTRAP | 0x80)

static bool is_lasting_bpf_command(enum bpf_cmd command)
{
    switch (command) {
    case BPF_MAP_UPDATE_ELEM:
    case BPF_MAP_UPDATE_BATCH:
    case BPF_MAP_DELETE_ELEM:
    case BPF_MAP_DELETE_BATCH:
    case BPF_OBJ_PIN:
    case BPF_PROG_TEST_RUN:
    case BPF_PROG_ATTACH:
    case BPF_PROG_DETACH:
    case BPF_LINK_CREATE:
    case BPF_LINK_UPDATE:
    case BPF_LINK_DETACH:
        return true;
    default:
        return false;
    }
}

static bool only_lists_filters(pid_t pid, uintptr_t message)
{
    struct nlmsghdr request = {0};
    const struct iovec ours = {&request, sizeof(request)};
    const struct iovec theirs = {(void *)message, sizeof(request)};

    return process_vm_readv(pid, &ours, 1, &theirs, 1, 0) == sizeof(request) &&
           request.nlmsg_type == RTM_GETTFILTER;
}

static bool is_entering_step(pid_t pid)
{
    struct __ptrace_syscall_info call;

    MUST(ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof(call), &call) > 0);
    if (call.op != PTRACE_SYSCALL_INFO_ENTRY)
        return false;
    switch (call.entry.nr) {
    case SYS_bpf:
        return is_lasting_bpf_command((enum bpf_cmd)call.entry.args[0]);
    case SYS_sendto: /* netlink */
        return !only_lists_filters(pid, call.entry.args[1]);
    case SYS_sendmsg:
    case SYS_mount:
    case SYS_mkdirat:
    case SYS_unlinkat:
    case SYS_symlinkat:
    case SYS_renameat2:
#ifdef SYS_mkdir
    case SYS_mkdir:
    case SYS_rmdir:
    case SYS_unlink:
    case SYS_symlink:
    case SYS_rename:
    case SYS_renameat:
#endif
        return true;
    default:
        return false;
    }
}

static unsigned trace(const char *command, unsigned fatal_step)
{
    const struct process process = process_start(text("exec %s", command), true);
    unsigned steps = 0;
    int status;

    MUST(waitpid(process.pid, &status, 0) == process.pid);
    MUST(ptrace(PTRACE_SETOPTIONS, process.pid, NULL,
                PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL) == 0);
    while (WIFSTOPPED(status)) {
        const int stop = WSTOPSIG(status);

        if (stop == SYSCALL_STOP && is_entering_step(process.pid) && steps++ == fatal_step)
            MUST(kill(process.pid, SIGKILL) == 0);
        else
            MUST(ptrace(PTRACE_SYSCALL, process.pid, NULL,
                        stop == SYSCALL_STOP || stop == SIGTRAP ? 0 : stop) == 0);
        MUST(waitpid(process.pid, &status, 0) == process.pid);
    }

    const struct outcome outcome = process_outcome(process, status);

    cr_assert(outcome.status == 0 || steps > fatal_step, "`%s` ended with %d:\n%s", command,
              outcome.status, outcome.err);
    return steps;
}

unsigned count_steps(const char *command)
{
    return trace(command, UINT_MAX);
}

void kill_at_step(const char *command, unsigned step)
{
    trace(command, step);
}
