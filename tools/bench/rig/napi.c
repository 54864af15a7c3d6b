#include "rig/napi.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/if_ether.h>
#include <sched.h>
#include <string.h>

#include "lab/clock.h"
#include "lab/command.h"
#include "lab/fail.h"
#include "util/memory.h"

enum {
    TEXT_SIZE = 128,
    WAKE_ATTEMPTS = 100
};

/* The threads of one end of the wire. */
struct end {
    pid_t pids[LANES];
    int stat_fds[LANES];
};

static struct end server, peer;
static unsigned cpus[LANES];

static bool read_process_file(pid_t pid, const char *name, char line[TEXT_SIZE])
{
    AUTO_FREE char *path = format_text("/proc/%d/%s", pid, name);
    AUTO_FCLOSE FILE *file = fopen(path, "re");

    return file && fgets(line, TEXT_SIZE, file);
}

static uint64_t run_time(pid_t pid)
{
    char line[TEXT_SIZE];

    REQUIRE(read_process_file(pid, "schedstat", line),
            "cannot read /proc/%d/schedstat; the kernel needs CONFIG_SCHED_INFO", pid);
    return strtoull(line, NULL, 10);
}

static void list_threads(const char *interface, pid_t pids[LANES])
{
    const char *wanted = text("napi/%s", interface);
    DIR *processes = opendir("/proc");
    unsigned found = 0;

    MUST(processes);
    for (const struct dirent *entry; found < LANES && (entry = readdir(processes));) {
        const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        char name[TEXT_SIZE];

        if (read_process_file(pid, "comm", name) && !strncmp(name, wanted, strlen(wanted)))
            pids[found++] = pid;
    }
    closedir(processes);
    REQUIRE(found == LANES, "cannot see the NAPI threads; run in the host's PID namespace");
}

/* A veth queues a redirected frame by the number of the sending CPU, modulo its queues. */
static unsigned choose_cpu(unsigned lane)
{
    cpu_set_t allowed;

    MUST(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
    for (unsigned cpu = lane; cpu < CPU_SETSIZE; cpu += LANES)
        if (CPU_ISSET(cpu, &allowed))
            return cpu;
    lab_fail("the benchmark needs two CPUs, one with an even number and one with an odd");
}

static cpu_set_t cpu_of(unsigned lane)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpus[lane], &set);
    return set;
}

static void *send_probe(void *sender)
{
    sender_send(sender, (struct frame){.ether_type = ETH_P_802_EX1});
    clock_nap_ms(1);
    return NULL;
}

/* Nothing names a thread's queue, so see which one a frame from the lane's CPU wakes. */
static pid_t identify(const struct end *end, unsigned lane, struct sender sender,
                      const pid_t pids[LANES])
{
    for (unsigned attempt = 0; attempt < WAKE_ATTEMPTS; attempt++) {
        uint64_t before[LANES];
        unsigned woken = 0;
        pid_t pid = 0;

        for (unsigned i = 0; i < LANES; i++)
            before[i] = run_time(pids[i]);
        pthread_join(napi_start_sender(lane, send_probe, &sender), NULL);
        for (unsigned i = 0; i < LANES; i++)
            if (run_time(pids[i]) != before[i]) {
                pid = pids[i];
                woken++;
            }
        /* In the first attempt a thread may still be starting up. */
        if (attempt && woken == 1 && (lane == 0 || pid != end->pids[0]))
            return pid;
    }
    lab_fail("frames sent on CPU %u reach no queue of their own", cpus[lane]);
}

/* SCHED_BATCH keeps the thread from preempting its sender at every frame. */
static void settle(struct end *end, unsigned lane)
{
    const pid_t pid = end->pids[lane];
    const cpu_set_t cpu = cpu_of(lane);

    MUST(sched_setaffinity(pid, sizeof(cpu), &cpu) == 0);
    MUST(sched_setscheduler(pid, SCHED_BATCH, &(struct sched_param){0}) == 0);
    MUST((end->stat_fds[lane] = open(text("/proc/%d/stat", pid), O_RDONLY | O_CLOEXEC)) >= 0);
}

static bool is_runnable(const struct end *end, unsigned lane)
{
    char line[TEXT_SIZE] = {0};

    return pread(end->stat_fds[lane], line, sizeof(line) - 1, 0) > 0 && strstr(line, ") R ");
}

/* `senders` reach the interface, one for each lane. */
static void find_end(struct end *end, const char *host, const char *interface,
                     const struct sender senders[LANES])
{
    pid_t pids[LANES];

    if (end->pids[0] && getpgid(end->pids[0]) >= 0)
        return;
    run("ip netns exec %s sh -c 'echo 1 >/sys/class/net/%s/threaded'", host, interface);
    list_threads(interface, pids);
    for (unsigned lane = 0; lane < LANES; lane++) {
        cpus[lane] = choose_cpu(lane);
        end->pids[lane] = identify(end, lane, senders[lane], pids);
        settle(end, lane);
    }
}

void napi_find(void)
{
    find_end(&server, "server", rig_interface(),
             (struct sender[]){*relay_sender(0), *relay_sender(1)});
}

void napi_find_peers(void)
{
    const struct sender back =
        sender_open(HOST_SERVER, rig_interface(), lab_server_end(LINK_FIRST));

    find_end(&peer, "peer", rig_wire(), (struct sender[]){back, back});
    close(back.fd);
}

pid_t napi_pid(unsigned lane)
{
    return server.pids[lane];
}

pthread_t napi_start_sender(unsigned lane, void *(*work)(void *), void *argument)
{
    const cpu_set_t cpu = cpu_of(lane);
    pthread_attr_t attributes;
    pthread_t sender;

    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof(cpu), &cpu);
    REQUIRE(pthread_create(&sender, &attributes, work, argument) == 0, "cannot start a sender");
    pthread_attr_destroy(&attributes);
    return sender;
}

/* One yield is only a hint to the scheduler, and a ring left full loses frames. */
void napi_drain(unsigned lane)
{
    do
        sched_yield();
    while (is_runnable(&server, lane) || is_runnable(&peer, lane));
}

uint64_t napi_run_time(void)
{
    uint64_t ns = 0;

    for (unsigned lane = 0; lane < LANES; lane++)
        ns += run_time(server.pids[lane]);
    return ns;
}
