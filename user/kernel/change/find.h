/* Opening the pinned limiter. Whoever does so finishes a replacement that was killed. */
#pragma once

#include "kernel/load/limiter.h"

/* Fails if no limiter is loaded. */
enum result limiter_open(const char *pin_dir, enum access access, struct limiter **limiter);

/* See limiter_is_loaded(). */
enum result limiter_find(const char *pin_dir, enum access access, struct limiter **limiter);

/* For the one who may replace it: one of an earlier format does not count as loaded. */
enum result limiter_find_any(const char *pin_dir, struct limiter **limiter, uint32_t *format);

/* For a reader that goes on: follows a replacement. If it was unloaded, fails and keeps it. */
enum result limiter_follow(struct limiter **limiter);
