/* What commands tell the programs, beside what those learn from packets. */
#pragma once

#include "kernel/load/limiter.h"
#include "policy/text/address.h"

/* Adds the flows that are open in the current network namespace, whose start no program saw. */
void flows_add_existing(const struct limiter *limiter);

/* Adds the addresses that it has now, so that they are known before they have sent anything. */
void own_addresses_mark(const struct limiter *limiter);

/* Makes a regular of a source that was sending before any rule took note. */
void regular_add(const struct limiter *limiter, struct prefix source);

/*
 * Tells the packet programs that a listed key has come from this address. Packets show no key. So a
 * request rule's ban leaves them alone at an address that a listed key has come from of late, and
 * refuses only the requests that have none.
 */
void customer_note(const struct limiter *limiter, struct prefix source, uint64_t now_ms);
