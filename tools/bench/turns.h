/*
 * Processes that take turns. Each contender has a process and a lab of its own, so a change of
 * contender loads nothing, and none sees another's packets.
 */
#pragma once

#include <jansson.h>
#include <stddef.h>
#include <sys/types.h>

struct player {
    pid_t pid;
    int channel;
    const char *name;
};

/* Like fork(), it returns twice: the pid is 0 in the new process. */
struct player turns_fork(const char *name);

/* In a player: ends its preparation or its turn, and waits for its next turn. */
void turns_yield(void);

/* In a player: waits until all are done, so that what it frees next disturbs no round. */
void turns_finish(void);
_Noreturn void turns_leave(const json_t *result);

/* The players prepare all at once, and then run one at a time. Returns an array of their results.
 */
json_t *turns_run(const struct player *players, size_t count);
