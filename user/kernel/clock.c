#include "kernel/clock.h"

#include <sys/times.h>
#include <time.h>
#include <unistd.h>

static uint64_t read_ms(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

uint32_t clock_tick_ns(void)
{
    struct timespec tick;

    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    return (uint32_t)tick.tv_nsec;
}

uint64_t clock_jiffies_ms(void)
{
    return (uint64_t)times(NULL) * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
}

uint64_t clock_utc_ms(void)
{
    return read_ms(CLOCK_REALTIME);
}

int64_t clock_tai_offset_ms(void)
{
    const uint64_t utc_ms = read_ms(CLOCK_REALTIME);

    return (int64_t)(read_ms(CLOCK_TAI) - utc_ms + 500) / 1000 * 1000;
}
