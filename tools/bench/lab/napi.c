#include "lab/napi.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <net/ethernet.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "lab/clock.h"
#include "lab/command.h"
#include "lab/sandbox.h"

#define SYSFS SCRATCH "/sys"

enum {
    TEXT_SIZE = 128,
    WAKE_ATTEMPTS = 100
};

static bool read_process_file(pid_t pid, const char *name, char text[TEXT_SIZE])
{
    AUTO_FREE char *path = format_text("/proc/%d/%s", pid, name);
    AUTO_FCLOSE FILE *file = fopen(path, "re");

    return file && fgets(text, TEXT_SIZE, file);
}

static enum result run_time(pid_t pid, uint64_t *ns)
{
    char text[TEXT_SIZE];

    if (!read_process_file(pid, "schedstat", text))
        return FAIL("cannot read /proc/%d/schedstat; the kernel needs CONFIG_SCHED_INFO", pid);
    *ns = strtoull(text, NULL, 10);
    return RESULT_OK;
}

/* A sysfs shows the network namespace of whoever mounted it. */
static enum result make_threaded(const char *interface)
{
    AUTO_FREE char *path = format_text(SYSFS "/class/net/%s/threaded", interface);

    if ((mkdir(SYSFS, 0700) && errno != EEXIST) || mount("sysfs", SYSFS, "sysfs", 0, NULL))
        return FAIL("cannot mount sysfs: %m");
    const enum result result = file_write(path, "1");
    umount(SYSFS);
    return result;
}

static enum result find_threads(const char *interface, pid_t pids[LANES])
{
    AUTO_FREE char *wanted = format_text("napi/%s", interface);
    DIR *processes = opendir("/proc");
    unsigned found = 0;

    if (!processes)
        return FAIL("cannot list processes: %m");
    for (const struct dirent *entry; found < LANES && (entry = readdir(processes));) {
        const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        char name[TEXT_SIZE];

        if (read_process_file(pid, "comm", name) && !strncmp(name, wanted, strlen(wanted)))
            pids[found++] = pid;
    }
    closedir(processes);
    if (found < LANES)
        return FAIL("cannot see the NAPI threads of %s; run in the host's PID namespace",
                    interface);
    return RESULT_OK;
}

/* A veth queues a redirected frame by the number of the sending CPU, modulo its queues. */
static enum result choose_cpu(unsigned lane, unsigned *cpu)
{
    cpu_set_t allowed;

    if (!sched_getaffinity(0, sizeof(allowed), &allowed))
        for (*cpu = lane; *cpu < CPU_SETSIZE; *cpu += LANES)
            if (CPU_ISSET(*cpu, &allowed))
                return RESULT_OK;
    return FAIL("the benchmark needs two CPUs, one with an even number and one with an odd");
}

static cpu_set_t only(unsigned cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    return set;
}

static void *send_empty_frame(void *fd)
{
    const uint8_t frame[ETH_ZLEN] = {0};

    send(*(const int *)fd, frame, sizeof(frame), 0);
    clock_nap_ms(1);
    return NULL;
}

/* Nothing names a thread's queue, so see which one a frame from the lane's CPU wakes. */
static enum result identify(struct napi_thread *thread, int sender_fd, const pid_t pids[LANES])
{
    for (unsigned attempt = 0; attempt < WAKE_ATTEMPTS; attempt++) {
        uint64_t before[LANES];
        unsigned woken = 0;
        pthread_t sender;

        for (unsigned i = 0; i < LANES; i++)
            TRY(run_time(pids[i], &before[i]));
        TRY(napi_start_sender(thread, send_empty_frame, &sender_fd, &sender));
        pthread_join(sender, NULL);
        for (unsigned i = 0; i < LANES; i++) {
            uint64_t after = 0;
            TRY(run_time(pids[i], &after));
            if (after != before[i]) {
                thread->pid = pids[i];
                woken++;
            }
        }
        /* In the first attempt a thread may still be starting up. */
        if (attempt && woken == 1)
            return RESULT_OK;
    }
    return FAIL("frames sent on CPU %u do not reach the server", thread->cpu);
}

/* SCHED_BATCH keeps the thread from preempting its sender at every frame. */
static enum result settle(struct napi_thread *thread)
{
    AUTO_FREE char *path = format_text("/proc/%d/stat", thread->pid);
    const cpu_set_t cpu = only(thread->cpu);

    if (sched_setaffinity(thread->pid, sizeof(cpu), &cpu) ||
        sched_setscheduler(thread->pid, SCHED_BATCH, &(struct sched_param){0}))
        return FAIL("cannot schedule NAPI thread %d: %m", thread->pid);
    thread->stat_fd = open(path, O_RDONLY | O_CLOEXEC);
    return thread->stat_fd < 0 ? FAIL("cannot open %s: %m", path) : RESULT_OK;
}

enum result napi_open(struct napi *napi, const struct lab *lab)
{
    pid_t pids[LANES];

    TRY(make_threaded(lab->interface));
    TRY(find_threads(lab->interface, pids));
    for (napi->count = 0; napi->count < LANES; napi->count++) {
        struct napi_thread *thread = &napi->threads[napi->count];

        TRY(choose_cpu(napi->count, &thread->cpu));
        TRY(identify(thread, lab->sender_fds[napi->count], pids));
        TRY(settle(thread));
    }
    if (napi->threads[0].pid == napi->threads[1].pid)
        return FAIL("both CPUs feed the same receive queue");
    return RESULT_OK;
}

void napi_close(struct napi *napi)
{
    while (napi->count)
        close(napi->threads[--napi->count].stat_fd);
}

enum result napi_start_sender(const struct napi_thread *thread, void *(*work)(void *),
                              void *argument, pthread_t *sender)
{
    const cpu_set_t cpu = only(thread->cpu);
    pthread_attr_t attributes;

    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof(cpu), &cpu);
    const int failure = pthread_create(sender, &attributes, work, argument);
    pthread_attr_destroy(&attributes);
    return failure ? FAIL("cannot start a sender: %s", strerror(failure)) : RESULT_OK;
}

static bool is_runnable(const struct napi_thread *thread)
{
    char text[TEXT_SIZE] = {0};

    return pread(thread->stat_fd, text, sizeof(text) - 1, 0) > 0 && strstr(text, ") R ");
}

/* One yield is only a hint to the scheduler, and a ring left full loses frames. */
void napi_drain(const struct napi_thread *thread)
{
    do
        sched_yield();
    while (is_runnable(thread));
}

enum result napi_run_time(const struct napi *napi, uint64_t *ns)
{
    *ns = 0;
    for (unsigned lane = 0; lane < napi->count; lane++) {
        uint64_t one = 0;
        TRY(run_time(napi->threads[lane].pid, &one));
        *ns += one;
    }
    return RESULT_OK;
}
