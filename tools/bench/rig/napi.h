/*
 * The kernel threads that do all of the server's receiving, one a lane. Their run time is the
 * receive-side CPU time. Each shares a CPU with its lane's sender, and the two take turns.
 * What the server sends back is taken by threads of the peer, whose time does not count.
 */
#pragma once

#include <pthread.h>

#include "rig/relay.h"

/* Call it after attaching, which can replace the threads. Sends a few frames that are not IP. */
void napi_find(void);

/* Likewise for the peer's threads, after relay_take_answers(). napi_drain() needs both. */
void napi_find_peers(void);

pid_t napi_pid(unsigned lane);

/* Runs `work` on a new thread on the lane's CPU. */
pthread_t napi_start_sender(unsigned lane, void *(*work)(void *), void *argument);

/* Hands the CPU over until the lane's threads have emptied their rings. */
void napi_drain(unsigned lane);

/* Of all lanes, in nanoseconds. */
uint64_t napi_run_time(void);
