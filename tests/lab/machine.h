/* What differs between a real machine and tools/vm-test's emulated ones. */
#pragma once

#include <stdbool.h>

bool is_emulated(void);

/* A count or a duration for this machine: emulation is tens of times slower. */
unsigned scaled(unsigned real, unsigned emulated);

/* How long to wait for what must happen. Only a failing test waits it out. */
int patience_ms(void);

/* Keeps the calling thread on the Nth CPU that the process may use. False if there are fewer. */
bool pin_to_cpu(unsigned nth);
