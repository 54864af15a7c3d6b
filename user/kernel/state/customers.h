/*
 * Packets show no key. So a request rule's ban leaves them alone at an address that a listed key
 * has come from of late, and refuses only the requests that have none.
 */
#pragma once

#include "kernel/load/limiter.h"
#include "policy/text/address.h"

/* Tells the packet programs that a listed key has come from this address. */
void customer_note(const struct limiter *limiter, struct prefix source, uint64_t now_ms);
