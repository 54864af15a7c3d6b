/* `top` on a terminal: a sample a second, drawn with curses, and the keys. */
#pragma once

#include "report/groups.h"

/* Runs until the user quits. Leaves `shown` false if the terminal cannot show a screen. */
enum result top_live(struct limiter **limiter, struct groups *groups, struct grouping grouping,
                     bool *shown);
