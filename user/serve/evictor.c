#include "serve/evictor.h"

#include "kernel/change/find.h"
#include "kernel/state/open.h"
#include "util/memory.h"
#include "util/uptime.h"

static enum result evict(const char *pin_dir)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};

    TRY(limiter_find(pin_dir, ACCESS_READ, &limiter));
    if (!limiter_is_loaded(limiter))
        return RESULT_OK;
    TRY(snapshot_take(limiter, SNAPSHOT_COMPILED, &snapshot));
    return open_close_banned(limiter, snapshot.compiled);
}

static void *run_round(void *pin_dir)
{
    if (evict(pin_dir) != RESULT_OK)
        warning("%s", error_message());
    return NULL;
}

/* A round reads all of the host's sockets, so a pause of twice its length follows. */
void evictor_look(struct evictor *evictor, const struct view *view)
{
    if (evictor->is_running && !pthread_tryjoin_np(evictor->thread, NULL)) {
        evictor->is_running = false;
        evictor->next_ms = uptime_ms() + 2 * (uptime_ms() - evictor->started_ms);
    }
    if (evictor->is_running || !view->limiter || uptime_ms() < evictor->next_ms ||
        evictor->serial == open_bans_serial(view->limiter))
        return;
    evictor->serial = open_bans_serial(view->limiter);
    evictor->started_ms = uptime_ms();
    evictor->is_running = !pthread_create(&evictor->thread, NULL, run_round, (void *)view->pin_dir);
}

void evictor_close(struct evictor *evictor)
{
    if (evictor->is_running)
        pthread_join(evictor->thread, NULL);
}
