/* The clocks that the BPF programs read, as user space sees them. */
#pragma once

#include <stdint.h>

uint32_t clock_tick_ns(void);

/* The jiffies counter in milliseconds, rounded down to 10 ms. */
uint64_t clock_jiffies_ms(void);

uint64_t clock_utc_ms(void);

/* TAI minus UTC, as the kernel has been told it: whole seconds. */
int64_t clock_tai_offset_ms(void);
