#include "usage/writer.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <time.h>

#include "util/memory.h"

/* What a crash loses is this, and the time that storing takes. */
enum {
    STORE_EVERY_SECONDS = 3
};

struct writer {
    pthread_t thread;
    sem_t stop;
    void (*store)(void *argument);
    void *argument;
};

static void *keep_storing(void *argument)
{
    struct writer *writer = argument;
    struct timespec due;

    clock_gettime(CLOCK_MONOTONIC, &due);
    for (bool is_last = false; !is_last;) {
        due.tv_sec += STORE_EVERY_SECONDS;
        is_last = sem_clockwait(&writer->stop, CLOCK_MONOTONIC, &due) == 0;
        clock_gettime(CLOCK_MONOTONIC, &due);
        writer->store(writer->argument);
    }
    return NULL;
}

enum result writer_start(void (*store)(void *argument), void *argument, struct writer **writer)
{
    struct writer *started = allocate(1, sizeof(*started));
    sigset_t all, before;

    *started = (struct writer){.store = store, .argument = argument};
    sem_init(&started->stop, false, 0);

    /* Signals are for the event loop. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    const int error = pthread_create(&started->thread, NULL, keep_storing, started);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        free(started);
        return FAIL("cannot start a thread to write the state folder: %s", strerror(error));
    }
    *writer = started;
    return RESULT_OK;
}

void writer_stop(struct writer *writer)
{
    if (!writer)
        return;
    sem_post(&writer->stop);
    pthread_join(writer->thread, NULL);
    free(writer);
}
