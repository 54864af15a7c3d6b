/*
 * How a command learns Redis's count of a strict budget: it leaves a question in the limiter, and
 * `serve` answers it. So it needs neither the URL nor the daemon's network namespace.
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

/* For `serve`. It fills in the rest of what it has taken. */
bool inquiry_take(const struct limiter *limiter, struct inquiry *inquiry);
void inquiry_answer(const struct limiter *limiter, const struct inquiry *inquiry);
