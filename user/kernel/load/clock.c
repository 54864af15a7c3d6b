#include "kernel/load/clock.h"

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

/* The coarse clock moves with the counter, but from another start. */
uint64_t clock_ticks_ms(void)
{
    static _Thread_local uint64_t last_coarse_ms, now_ms;
    const uint64_t coarse_ms = read_ms(CLOCK_MONOTONIC_COARSE);

    if (coarse_ms != last_coarse_ms) {
        const uint64_t least_ms = clock_jiffies_ms();
        const uint64_t most_ms = least_ms + 1000 / (uint64_t)sysconf(_SC_CLK_TCK) - 1;

        now_ms = xl_min(xl_max(now_ms + coarse_ms - last_coarse_ms, least_ms), most_ms);
        last_coarse_ms = coarse_ms;
    }
    return now_ms;
}

uint64_t clock_utc_ms(void)
{
    return read_ms(CLOCK_REALTIME);
}

union xl_clock clock_reference(void)
{
    struct timespec tai, boot;
    const uint64_t utc_ms = read_ms(CLOCK_REALTIME);

    clock_gettime(CLOCK_TAI, &tai);
    clock_gettime(CLOCK_BOOTTIME, &boot);
    return (union xl_clock){
        .tai_offset_s = (int64_t)(read_ms(CLOCK_TAI) - utc_ms + 500) / 1000,
        .boot_tai_ms =
            ((tai.tv_sec - boot.tv_sec) * 1000000000 + tai.tv_nsec - boot.tv_nsec) / XL_NS_PER_MS,
    };
}
