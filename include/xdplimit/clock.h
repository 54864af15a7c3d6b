/*
 * UTC, for programs that can read only TAI. The kernel's offset between the two is 0 until a time
 * daemon sets it, often after the limiter was loaded, and a program is not told. But TAI then jumps
 * by a whole 37 s against the boot clock, as no correction of the time does.
 */
#pragma once

#include "xdplimit/base.h"

/* TAI has been 37 s ahead since 2017. This leaves room for more leap seconds. */
#define XL_LEAST_TAI_OFFSET_S 37
#define XL_MOST_TAI_OFFSET_S  40

/* One word, so that CPUs change it whole. */
union xl_clock {
    struct {
        __s64 tai_offset_s : 8;
        __s64 boot_tai_ms : 56; /* TAI less the boot clock, when that offset held */
    };
    __u64 word;
};

XL_INLINE union xl_clock xl_clock_follow(union xl_clock clock, __s64 boot_tai_ms)
{
    const __s64 jump_ms = boot_tai_ms - clock.boot_tai_ms;
    const __u64 size_ms = (jump_ms < 0 ? -jump_ms : jump_ms) + 1;
    const __s64 seconds = (__s64)(size_ms / 1000);

    /* The two clocks are not read at one instant. */
    if (size_ms <= 2)
        return clock;
    if (size_ms % 1000 <= 2 && seconds >= XL_LEAST_TAI_OFFSET_S &&
        seconds <= XL_MOST_TAI_OFFSET_S) {
        if (jump_ms > 0 && !clock.tai_offset_s)
            clock.tai_offset_s = seconds;
        else if (jump_ms < 0 && clock.tai_offset_s == seconds)
            clock.tai_offset_s = 0;
    }
    clock.boot_tai_ms = boot_tai_ms;
    return clock;
}
