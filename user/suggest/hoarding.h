/* Seeing and answering real sources that hold so many connections that a server has no more. */
#pragma once

#include "suggest/advice.h"

enum {
    LEAST_HOARD = 500 /* connections at one port, about what the smallest servers take */
};

/* Adds a statement for each port that is so attacked. The evidence must be live. */
enum result hoarding_answer(const struct limiter *limiter, const struct evidence *evidence,
                            struct advice *advice);
