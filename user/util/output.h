/* Holding back standard output and standard error, whose reader may keep a writer waiting. */
#pragma once

/* From now on, what is printed stays in memory. Calls may nest. */
void output_hold(void);

/* Prints what was held, in its order. */
void output_release(void);
