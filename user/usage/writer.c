#include "usage/writer.h"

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

enum result thread_start(void *(*run)(void *argument), void *argument, pthread_t *thread)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    const int error = pthread_create(thread, NULL, run, argument);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error ? FAIL("cannot start a thread: %s", strerror(error)) : RESULT_OK;
}

enum result writer_start(void (*store)(void *argument), void *argument, struct writer **writer)
{
    struct writer *started = allocate(1, sizeof(*started));

    *started = (struct writer){.store = store, .argument = argument};
    sem_init(&started->stop, false, 0);
    if (thread_start(keep_storing, started, &started->thread) != RESULT_OK) {
        free(started);
        return RESULT_FAILED;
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
