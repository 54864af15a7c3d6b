/* Time in milliseconds. */
#pragma once

#include "maps.h"

/* Moves in kernel ticks, and costs one load. User space reads the same clock with times(2). */
XL_INLINE __u64 clock_now(const struct xl_control *control)
{
    if (setup.probed)
        return control->probe.now_ms;
    if (setup.tick_ms)
        return bpf_jiffies64() * setup.tick_ms;
    return bpf_jiffies64() * setup.geometry.tick_ns / XL_NS_PER_MS;
}

/* TAI follows every change to the system's time, with no process running. */
XL_INLINE __u64 clock_utc(__u64 now_ms)
{
    if (setup.probed)
        return now_ms;

    const struct xl_control *control = element(&xdplimit_ctl, 0);

    return control ? bpf_ktime_get_tai_ns() / XL_NS_PER_MS - control->tai_offset_ms : 0;
}
