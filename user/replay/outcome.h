/* The report of a finished replay, on standard output, with at most `rows` sources. */
#pragma once

#include "replay/replay.h"

void outcome_print(const struct replay *replay, size_t rows);
void outcome_print_json(const struct replay *replay, size_t rows);

/* On standard error: what makes the figures differ from those of a live limiter. */
void outcome_warn(const struct replay *replay);
