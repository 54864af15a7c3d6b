/* For commands that end in good order when they are interrupted. */
#pragma once

#include <stdbool.h>

/* Has the signal do no more than make is_interrupted() true. `flags` are those of sigaction(). */
void interrupt_catch(int number, int flags);

bool is_interrupted(void);
