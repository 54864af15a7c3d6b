/*
 * Limiters whose programs are loaded once for the whole suite. Verifying a program takes far longer
 * than most tests do, and a program is bound to its maps. So the runner keeps one set of maps and
 * programs for each test that runs at a time, and each test gets those maps emptied.
 */
#pragma once

#include "kernel/load/limiter.h"

enum {
    STOCK_SOURCES = 16384
};

/* A private limiter that differs from a new one only in a seed that earlier tests have had. */
struct limiter *stock_take(void);

/* Closes any limiter. One from the stock goes to the next test. */
void stock_close(struct limiter **limiter);
