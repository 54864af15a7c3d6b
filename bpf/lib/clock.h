/* Time in milliseconds. */
#pragma once

#include "lib/packet.h"

/* Moves in kernel ticks, and costs one load. User space reads the same clock with times(2). */
XL_INLINE __u64 clock_now(void)
{
    if (setup.probed)
        return control.probe.now_ms;
    if (setup.tick_ms)
        return bpf_jiffies64() * setup.tick_ms;
    return bpf_jiffies64() * setup.geometry.tick_ns / XL_NS_PER_MS;
}

/* TAI follows every change to the system's time, with no process running. */
XL_INLINE __u64 read_utc(void)
{
    const union xl_clock before = {.word = READ_ONCE(control.clock.word)};
    const __u64 tai_ns = bpf_ktime_get_tai_ns();
    const union xl_clock clock =
        xl_clock_follow(before, (__s64)((tai_ns - bpf_ktime_get_boot_ns()) / XL_NS_PER_MS));

    if (clock.word != before.word)
        __sync_val_compare_and_swap(&control.clock.word, before.word, clock.word);
    return tai_ns / XL_NS_PER_MS - (__s64)clock.tai_offset_s * 1000;
}

/* Reads it once a tick. */
XL_INLINE __u64 clock_utc(struct packet *packet)
{
    if (packet->cpu.utc_read_ms != packet->now_ms) {
        packet->cpu.utc_ms = setup.probed ? packet->now_ms : read_utc();
        packet->cpu.utc_read_ms = packet->now_ms;
    }
    return packet->cpu.utc_ms;
}

XL_INLINE __u32 flow_time(const struct packet *packet)
{
    return packet->now_ms >> XL_FLOW_TIME_SHIFT;
}

/* The latest end of anything is raised this much too far, so that CPUs seldom write it. */
#define END_MARGIN_MS 1000
#define EXTEND_TRIES  4

/* A short term must not overwrite a long one's end. Too late an end only costs lookups. */
XL_INLINE void extend(__u64 *latest_ms, __u64 end_ms)
{
    XL_LOOP
    for (__u32 tried = 0; tried < EXTEND_TRIES; tried++) {
        const __u64 was_ms = READ_ONCE(*latest_ms);
        const __u64 next_ms = xl_max(end_ms, end_ms + END_MARGIN_MS);

        if (was_ms >= end_ms || __sync_val_compare_and_swap(latest_ms, was_ms, next_ms) == was_ms)
            return;
    }
    WRITE_ONCE(*latest_ms, XL_FOREVER);
}
