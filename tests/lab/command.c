#include "lab/command.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "lab/fail.h"
#include "util/memory.h"

static char **texts;
static size_t text_count;

static const char *keep(char *owned)
{
    APPEND(texts, text_count, owned);
    return owned;
}

__attribute__((format(printf, 1, 0))) static const char *keep_formatted(const char *format,
                                                                        va_list arguments)
{
    char *formatted;

    MUST(vasprintf(&formatted, format, arguments) >= 0);
    return keep(formatted);
}

const char *text(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const char *formatted = keep_formatted(format, arguments);
    va_end(arguments);
    return formatted;
}

static const char *read_and_close(int fd)
{
    const off_t size = lseek(fd, 0, SEEK_END);
    char *content = allocate((size_t)size + 1, 1);

    MUST(pread(fd, content, (size_t)size, 0) == size);
    close(fd);
    return keep(content);
}

static _Noreturn void become_shell(const struct process *process, bool traced)
{
    static const char search[] = "PATH=" LAB_PATH;
    /* LeakSanitizer uses ptrace itself, and a process can have one tracer only. */
    const char *environment[] = {search, traced ? "ASAN_OPTIONS=detect_leaks=0" : NULL, NULL};
    const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    cpu_set_t cpus;

    memset(&cpus, 0xff, sizeof(cpus));
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && sched_setaffinity(0, sizeof(cpus), &cpus) == 0 &&
        dup2(nothing, STDIN_FILENO) >= 0 && dup2(process->out, STDOUT_FILENO) >= 0 &&
        dup2(process->err, STDERR_FILENO) >= 0 && mount("proc", "/proc", "proc", 0, NULL) == 0 &&
        (!traced || ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0))
        execle("/bin/sh", "sh", "-ec", process->command, NULL, environment);
    _exit(127);
}

/* Each command gets a PID namespace: it ends with its caller, and cannot reach the real machine's
 * mounts or networks through its ancestors in /proc. */
struct process process_start(const char *command, bool traced)
{
    struct process process = {
        .command = command,
        .out = memfd_create("out", MFD_CLOEXEC),
        .err = memfd_create("err", MFD_CLOEXEC),
    };

    MUST(process.out >= 0 && process.err >= 0);
    process.pid = (pid_t)syscall(SYS_clone, CLONE_NEWPID | CLONE_NEWNS | SIGCHLD, 0, 0, 0, 0);
    if (process.pid == 0)
        become_shell(&process, traced);
    MUST(process.pid > 0);
    return process;
}

struct outcome process_outcome(struct process process, int wait_status)
{
    const struct outcome outcome = {
        .command = process.command,
        .status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status),
        .out = read_and_close(process.out),
        .err = read_and_close(process.err),
    };

    /* By text, because a pipeline or an expected failure would hide an exit status. */
    REQUIRE(!strstr(outcome.err, "Sanitizer") && !strstr(outcome.err, "runtime error:"),
            "`%s`:\n%.3000s", outcome.command, outcome.err);
    return outcome;
}

struct outcome process_finish(struct process process)
{
    int status;

    MUST(waitpid(process.pid, &status, 0) == process.pid);
    return process_outcome(process, status);
}

struct outcome attempt(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const char *command = keep_formatted(format, arguments);
    va_end(arguments);
    return process_finish(process_start(command, false));
}

const char *run(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const char *command = keep_formatted(format, arguments);
    va_end(arguments);

    const struct outcome outcome = process_finish(process_start(command, false));

    REQUIRE(outcome.status == 0, "`%s` ended with %d:\n%.3000s", command, outcome.status,
            outcome.err);
    return outcome.out;
}

void write_file(const char *path, const char *content)
{
    AUTO_CLOSE const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    const size_t size = strlen(content);

    REQUIRE(fd >= 0 && write(fd, content, size) == (ssize_t)size, "writing %s: %m", path);
}
