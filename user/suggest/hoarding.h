/* Seeing and answering real sources that hold so many connections that a server has no more. */
#pragma once

#include "host/connections.h"
#include "suggest/advice.h"

/* Adds a statement for each port that is so attacked. The evidence must be live. */
enum result hoarding_answer(const struct limiter *limiter, const struct evidence *evidence,
                            struct advice *advice);
