/*
 * The kernel threads that do all of the server's receiving, one a lane. Their run time is the
 * receive-side CPU time. Each shares a CPU with its lane's sender, and the two take turns.
 */
#pragma once

#include <sys/types.h>

#include "lab/lab.h"

struct napi_thread {
    pid_t pid;
    unsigned cpu;
    int stat_fd;
};

struct napi {
    unsigned count;
    struct napi_thread threads[LANES];
};

#define AUTO_NAPI CLEANUP(napi_close)

/* Call it after attaching, which can replace the threads. Sends a few frames that are not IP. */
enum result napi_open(struct napi *napi, const struct lab *lab);
void napi_close(struct napi *napi);

/* Runs `work` on a new thread on the lane's CPU. */
enum result napi_start_sender(const struct napi_thread *thread, void *(*work)(void *),
                              void *argument, pthread_t *sender);

/* Hands the CPU over until the thread has emptied its ring. */
void napi_drain(const struct napi_thread *thread);

enum result napi_run_time(const struct napi *napi, uint64_t *ns);
