/* Putting questions to the program that judges requests. */
#pragma once

#include "kernel/load/limiter.h"
#include "kernel/state/subject.h"
#include "xdplimit/ask.h"

/*
 * Loads the program; the caller closes `fd`. If the limiter had no maps for requests then, load it
 * again once it has.
 */
enum result asker_load(const struct limiter *limiter, int *fd);

enum result asker_ask(int fd, const struct xl_ask *ask, struct xl_answer *answer);
enum result asker_exchange(int fd, struct xl_exchange *exchange);

struct xl_ask ask_about(enum xl_question question, struct subject subject, uint64_t amount);

/* For a request, up to XL_MAX_COST. With 0, it is judged as one of cost 1, but only looks. */
void ask_set_cost(struct xl_ask *ask, uint64_t cost);

static inline uint64_t ask_cost(const struct xl_ask *ask)
{
    return ask->amount ?: 1;
}

/* What `rule` counts a request under. */
struct subject ask_subject(const struct xl_ask *ask, const struct xl_rule *rule);
