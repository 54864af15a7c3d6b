/* The clocks that the BPF programs read, as user space sees them. */
#pragma once

#include <stdint.h>

#include "xdplimit/clock.h"

uint32_t clock_tick_ns(void);

/* The jiffies counter in milliseconds, rounded down to 10 ms. */
uint64_t clock_jiffies_ms(void);

/* The same to the tick, and never behind that. It costs at most one system call a tick. */
uint64_t clock_ticks_ms(void);

uint64_t clock_utc_ms(void);

/* How TAI stands to UTC and to the boot clock now. */
union xl_clock clock_reference(void);
