/*
 * How a command learns Redis's count of a strict budget: it leaves a question in the limiter, and
 * `serve` answers it. So it needs neither the URL nor the daemon's network namespace, and
 * only those who may open the limiter can ask.
 */
#pragma once

#include "kernel/state/ledger.h"

/*
 * Replaces the figures of a budget, which holds this server's own, with those of all servers.
 * False, within a second, if no `serve` can ask Redis.
 */
bool inquiry_ask(const struct limiter *limiter, const struct xl_rule *rule, struct subject subject,
                 struct budget *budget);

struct inquiry {
    uint64_t ticket;
    struct subject subject;
    uint32_t ledger_id;
    bool is_known;
    uint64_t remaining;
    uint64_t wait_ms;
    uint64_t whole_in_ms;
};

/* The daemon's side. */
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
