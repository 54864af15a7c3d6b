/* What `status` and a scrape ask of the kernel grows no faster than the host. */
#include "client.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

LAB_SUITE(large_host);

static long long system_calls_of_status(void)
{
    const struct process process = process_start("exec xdplimit status", true);
    long long stops = 0;
    int status = 0;

    while (waitpid(process.pid, &status, 0) == process.pid && WIFSTOPPED(status)) {
        ptrace(PTRACE_SYSCALL, process.pid, NULL, NULL);
        stops++;
    }
    ASSERT_CONTAINS(process_outcome(process, status).out, "vanished");
    return stops / 2;
}

static void add_pairs(int first, int last)
{
    run("seq -f 'link add v%%g type veth' %d %d | ip -batch -", first, last);
}

Test(large_host, each_device_is_asked_about_once_and_alone)
{
    add_pairs(1, 4);
    run("xdplimit attach wan v1 v2 v3 v4 --mode tc; ip link delete v1");

    const long long at_first = system_calls_of_status();

    add_pairs(5, 68);

    const long long with_more = system_calls_of_status();

    add_pairs(69, 132);

    const long long with_twice_that = system_calls_of_status();
    const long long for_128_devices = with_more - at_first;

    ASSERT_BETWEEN(with_twice_that - with_more, for_128_devices * 9 / 10,
                   for_128_devices * 11 / 10);
    run("ip link delete v2; ip link delete v3; ip link delete v4");
    ASSERT_BETWEEN(system_calls_of_status(), with_more, with_twice_that);
}
