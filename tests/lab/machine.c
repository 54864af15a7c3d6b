#include "lab/machine.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool is_emulated(void)
{
    const char *machine = getenv("TEST_MACHINE");

    return machine && strcmp(machine, "vm") == 0;
}

unsigned scaled(unsigned real, unsigned emulated)
{
    return is_emulated() ? emulated : real;
}

int patience_ms(void)
{
    return (int)scaled(10, 60) * 1000;
}

bool pin_to_cpu(unsigned nth)
{
    cpu_set_t cpus;

    /* The runner's set, because this process may have narrowed its own already. */
    if (sched_getaffinity(getppid(), sizeof(cpus), &cpus) != 0)
        return false;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &cpus) && nth-- == 0) {
            CPU_ZERO(&cpus);
            CPU_SET(cpu, &cpus);
            return sched_setaffinity(0, sizeof(cpus), &cpus) == 0;
        }
    }
    return false;
}
