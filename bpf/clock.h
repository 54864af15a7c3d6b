/* Time in milliseconds. */
#pragma once

#include "packet.h"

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
XL_INLINE __u64 read_utc(void)
{
    struct xl_control *control = element(&xdplimit_ctl, 0);

    if (!control)
        return 0;

    const union xl_clock before = {.word = READ_ONCE(control->clock.word)};
    const __u64 tai_ns = bpf_ktime_get_tai_ns();
    const union xl_clock clock =
        xl_clock_follow(before, (__s64)((tai_ns - bpf_ktime_get_boot_ns()) / XL_NS_PER_MS));

    if (clock.word != before.word)
        __sync_val_compare_and_swap(&control->clock.word, before.word, clock.word);
    return tai_ns / XL_NS_PER_MS - (__s64)clock.tai_offset_s * 1000;
}

/* Read once a tick. */
XL_INLINE __u64 clock_utc_inline(struct packet *packet)
{
    if (packet->utc_read_ms != packet->now_ms) {
        packet->utc_ms = setup.probed ? packet->now_ms : read_utc();
        packet->utc_read_ms = packet->now_ms;
    }
    return packet->utc_ms;
}

SUBPROGRAM __u64 clock_utc(struct packet *packet)
{
    return packet ? clock_utc_inline(packet) : 0;
}
