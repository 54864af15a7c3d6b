/* The maps that hold the entries for requests. They are made, and mapped, as they are needed. */
#pragma once

#include "kernel/load/limiter.h"

/* `ledger` is the map of chunks. Needs no lock: it is no error if another process was first. */
enum result chunk_add(int ledger, uint32_t chunk);

/* NULL if its chunk cannot be mapped. Any thread may call it. */
struct xl_entry *chunks_entry(const struct limiter *limiter, uint32_t number);

uint64_t chunks_memory(const struct limiter *limiter);

/* These two make and free limiter->chunks, for which the map of chunks must be open. */
void chunks_open(struct limiter *limiter);
void chunks_close(struct limiter *limiter);
