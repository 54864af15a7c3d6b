#include "usage/writer.h"

#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "util/memory.h"

/*
 * What a crash loses is the pause, and the time that storing takes. The pause grows with the work,
 * so that millions of rows take only a few percent of a CPU.
 */
enum {
    SHORTEST_PAUSE_MS = 3000,
    LONGEST_PAUSE_MS = 7000,
    PAUSE_FOR_ONE_OF_WORK = 50,
};

struct writer {
    pthread_t thread;
    sem_t stop;
    void (*store)(void *argument);
    void *argument;
};

static uint64_t read_ms(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void *keep_storing(void *argument)
{
    struct writer *writer = argument;
    uint64_t due_ms = read_ms(CLOCK_MONOTONIC) + SHORTEST_PAUSE_MS;

    for (bool is_last = false; !is_last;) {
        const struct timespec due = {(time_t)(due_ms / 1000), (long)(due_ms % 1000 * 1000000)};

        is_last = sem_clockwait(&writer->stop, CLOCK_MONOTONIC, &due) == 0;

        const uint64_t start_ms = read_ms(CLOCK_MONOTONIC),
                       worked_ms = read_ms(CLOCK_THREAD_CPUTIME_ID);

        writer->store(writer->argument);
        due_ms = start_ms +
                 MIN(MAX((read_ms(CLOCK_THREAD_CPUTIME_ID) - worked_ms) * PAUSE_FOR_ONE_OF_WORK,
                         SHORTEST_PAUSE_MS),
                     LONGEST_PAUSE_MS);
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
