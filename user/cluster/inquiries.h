/* The daemon's side of inquiry.h. */
#pragma once

#include "cluster/exchange.h"
#include "cluster/inquiry.h"

struct inquiries {
    struct exchange *exchange;
    struct event *timer;
    struct inquiry taken;
    bool is_waiting;
    unsigned quick_polls; /* left: a command with one question often has more */
};

void inquiries_open(struct inquiries *inquiries, struct exchange *exchange);

/* After the exchange. */
void inquiries_close(struct inquiries *inquiries);

/* Call it every TICK_MS. */
void inquiries_tick(struct inquiries *inquiries);
