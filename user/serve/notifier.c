#include "serve/notifier.h"

#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "report/flood.h"
#include "util/memory.h"
#include "util/uptime.h"

enum {
    TIME_LIMIT_MS = 10000,
    RUN_SPACING_MS = 1000,
    GROWTH_SPACING_MS = 5000,
    GROWTH_PERCENT = 150,
    /* By then a whole second of it has been measured. */
    START_DELAY_S = 2,
};

struct news {
    const char *event; /* NULL if there is none */
    struct flood flood;
    struct xl_told told;
};

static struct news news_of_next(const struct notifier *notifier, const struct floods *floods)
{
    for (uint64_t id = xl_max(floods->log.told.id + 1, floods_first_id(floods));
         id <= floods->log.count; id++) {
        const struct flood flood = flood_with_id(floods, id);
        const struct xl_flood *record = &flood.record;

        if (flood.is_over &&
            record->traffic.last_utc_ms + XL_FLOOD_PAUSE_S * 1000ULL < notifier->since_utc_ms)
            continue;
        if (floods->second + record->seconds <= record->last_second + START_DELAY_S)
            break;
        return (struct news){"started", flood, {.id = id, .peak_bytes = record->peak_bytes}};
    }
    return (struct news){0};
}

static struct news find_news(const struct notifier *notifier, const struct floods *floods)
{
    struct news news = {NULL, flood_with_id(floods, floods->log.told.id), floods->log.told};
    const uint64_t peak_bytes = news.flood.record.peak_bytes;

    if (!news.flood.id || news.told.has_ended)
        return news_of_next(notifier, floods);
    if (news.flood.is_over) {
        news.event = "ended";
        news.told.has_ended = true;
    } else if (flood_is_outgrown(&news.flood) && !news.told.is_outgrown) {
        news.event = "outgrown";
        news.told.is_outgrown = true;
    } else if (peak_bytes > news.told.peak_bytes * GROWTH_PERCENT / 100 &&
               uptime_ms() >= notifier->started_ms + GROWTH_SPACING_MS) {
        news.event = "grown";
    }
    news.told.peak_bytes = peak_bytes;
    return news;
}

/* A file, as a pipe could fill. */
static enum result write_input(const struct news *news, int input)
{
    json_auto_t *record = flood_json(&news->flood);

    json_object_set_new(record, "event", json_string(news->event));

    AUTO_FREE char *line = allocated(json_dumps(record, JSON_REAL_PRECISION(12)));

    if (input < 0 || dprintf(input, "%s\n", line) < 0 || lseek(input, 0, SEEK_SET))
        return FAIL("%m");
    return RESULT_OK;
}

/* In a process group of its own, so that the time limit holds for its children too. */
static enum result spawn(const char *program, const struct news *news, pid_t *child)
{
    AUTO_CLOSE int input = memfd_create("flood", MFD_CLOEXEC);
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t all;

    TRY(write_input(news, input));
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

    const int fault = posix_spawn(child, program, &files, &attributes,
                                  (char *const[]){(char *)program, NULL}, environ);

    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return fault ? FAIL("%s", strerror(fault)) : RESULT_OK;
}

/* A program that fails is not run again for the same news. */
static void tell(struct notifier *notifier, const struct view *view, const struct news *news)
{
    const char *program = view->snapshot.written->notify;

    notifier->started_ms = uptime_ms();
    notifier->telling = news->told;
    notifier->loaded_utc_ms = limiter_loaded_utc_ms(view->limiter);
    if (spawn(program, news, &notifier->child) == RESULT_OK)
        return;
    warning("notify: cannot run %s: %s", program, error_message());
    notifier->child = 0;
    notifier->runs++;
    notifier->failures++;
    floods_note_told(view->limiter, news->told);
}

static void await_child(struct notifier *notifier, const struct view *view)
{
    const bool is_late = uptime_ms() >= notifier->started_ms + TIME_LIMIT_MS;
    int status = 0;

    if (!waitpid(notifier->child, &status, WNOHANG)) {
        if (is_late)
            kill(-notifier->child, SIGKILL);
        return;
    }
    if (WIFSIGNALED(status) && is_late)
        warning("notify: the program was killed after %d s", TIME_LIMIT_MS / 1000);
    else if (WIFSIGNALED(status))
        warning("notify: the program ended by signal %d", WTERMSIG(status));
    else if (status)
        warning("notify: the program ended with status %d", WEXITSTATUS(status));
    notifier->child = 0;
    notifier->runs++;
    notifier->failures += status != 0;
    /* A limiter that was loaded meanwhile numbers its floods anew. */
    if (view->limiter && limiter_loaded_utc_ms(view->limiter) == notifier->loaded_utc_ms)
        floods_note_told(view->limiter, notifier->telling);
}

void notifier_look(struct notifier *notifier, const struct view *view)
{
    if (notifier->child)
        await_child(notifier, view);
    if (!view->limiter || !*view->snapshot.written->notify) {
        notifier->since_utc_ms = 0;
        return;
    }
    floods_note_watched(view->limiter);
    notifier->since_utc_ms = notifier->since_utc_ms ?: limiter_utc_ms(view->limiter);
    if (notifier->child || uptime_ms() < notifier->started_ms + RUN_SPACING_MS)
        return;

    AUTO_FREE struct floods *floods = floods_read(view->limiter);
    const struct news news = find_news(notifier, floods);

    if (news.event)
        tell(notifier, view, &news);
}

void notifier_close(const struct notifier *notifier)
{
    if (!notifier->child)
        return;
    kill(-notifier->child, SIGKILL);
    waitpid(notifier->child, NULL, 0);
}
