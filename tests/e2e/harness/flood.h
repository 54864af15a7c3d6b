/* One source flooding from two CPUs at once, each over its own link, beside a bystander who sends
 * to the same port. Call lab_add_second_link() first, and send nothing else meanwhile. */
#pragma once

#include <stdint.h>

#define FLOODER   CLIENT4
#define BYSTANDER OTHER4

/* The bystander sends fewer packets than this in all, and 1 for every 32 of the flooder's. */
#define BYSTANDER_MOST 1000000

struct flood_totals {
    uint64_t flooder_sent;
    uint64_t flooder_delivered;
    uint64_t bystander_sent;
    uint64_t bystander_delivered;
};

void flood_start(void);

/* Returns when each CPU has sent `packets` more. */
void flood_await(unsigned packets);

struct flood_totals flood_stop(void);
