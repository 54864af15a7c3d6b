/* A thread that stores something every few seconds, so that no request waits for the disk. */
#pragma once

#include <pthread.h>

#include "util/error.h"

/* Any thread beside the event loop. It takes no signals, which are for the loop. */
enum result thread_start(void *(*run)(void *argument), void *argument, pthread_t *thread);

struct writer;

enum result writer_start(void (*store)(void *argument), void *argument, struct writer **writer);

/* Stores once more, and waits for that. Takes NULL. */
void writer_stop(struct writer *writer);
