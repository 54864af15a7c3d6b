/* Kills a command part-way, from outside. A step is a system call whose effect can outlast the
 * process: killing it anywhere else leaves the same state as killing it at the next step. */
#pragma once

/* Runs a simple command, which must succeed, and returns how many steps it took. */
unsigned count_steps(const char *command);

/* Kills the command as it is about to take a step, counted from 0. */
void kill_at_step(const char *command, unsigned step);
