/* A thread that stores something every few seconds, so that no request waits for the disk. */
#pragma once

#include "util/error.h"

struct writer;

enum result writer_start(void (*store)(void *argument), void *argument, struct writer **writer);

/* Stores once more, and waits for that. Takes NULL. */
void writer_stop(struct writer *writer);
