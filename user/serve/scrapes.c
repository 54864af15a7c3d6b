#include "serve/scrapes.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "kernel/change/find.h"
#include "policy/grammar/print.h"
#include "serve/metrics.h"
#include "usage/writer.h"
#include "util/memory.h"

#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

enum {
    LET_GO_MS = 100,   /* how soon the memory of an unloaded limiter is freed */
    WAITING_SHARE = 8, /* scrapes get one in this many of the places for requests that wait */
};

struct scrapers {
    struct connection **items;
    size_t count;
};

struct scrapes {
    struct daemon *daemon;
    struct scrapers current; /* that the reading under way is for */
    struct scrapers next;
    struct event *on_ready;

    /* Shared with the thread. */
    pthread_t thread;
    bool has_thread;
    const char *pin_dir;
    int wanted; /* an eventfd, as is the next */
    int ready;
    char *_Atomic reading;
    atomic_bool is_closing;
};

static char *describe(const struct limiter *limiter)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&text, &size);

    metrics_print_limiter(limiter, out);
    fclose(out);
    return text;
}

/* The limiter stays open between readings: mapping its tables holds up the whole process. */
static void *keep_reading(void *argument)
{
    struct scrapes *scrapes = argument;
    CLEANUP(limiter_close) struct limiter *limiter = NULL;

    while (!scrapes->is_closing) {
        poll(&(struct pollfd){scrapes->wanted, POLLIN, 0}, 1, limiter ? LET_GO_MS : -1);

        const bool is_wanted = eventfd_read(scrapes->wanted, &(eventfd_t){0}) == 0;

        if (limiter && !limiter_is_current(limiter))
            limiter_close(&limiter);
        if (!is_wanted || scrapes->is_closing)
            continue;
        if ((limiter ? limiter_find_request_maps(limiter)
                     : limiter_open(scrapes->pin_dir, ACCESS_READ, &limiter)) != RESULT_OK)
            limiter_close(&limiter);
        scrapes->reading = describe(limiter);
        eventfd_write(scrapes->ready, 1);
    }
    return NULL;
}

static void reply_to_all(struct scrapers *scrapers, const char *status, const char *type,
                         const char *body)
{
    for (size_t i = 0; i < scrapers->count; i++)
        connection_reply_text(scrapers->items[i], status, type, body);
    free(scrapers->items);
    *scrapers = (struct scrapers){0};
}

static void send_page(struct scrapes *scrapes, const char *reading)
{
    AUTO_FREE char *page = NULL;
    size_t size = 0;
    FILE *out = memory_stream(&page, &size);

    fputs(reading, out);
    metrics_print_daemon(scrapes->daemon, out);
    fclose(out);
    reply_to_all(&scrapes->current, "200 OK", METRICS_TYPE, page);
}

static void begin_reading(struct scrapes *scrapes)
{
    if (scrapes->current.count || !scrapes->next.count)
        return;
    scrapes->current = scrapes->next;
    scrapes->next = (struct scrapers){0};
    if (view_refresh(&scrapes->daemon->view)) {
        eventfd_write(scrapes->wanted, 1);
        return;
    }

    /* A limiter that cannot judge requests does not count as loaded. */
    AUTO_FREE char *reading = describe(NULL);

    send_page(scrapes, reading);
}

static void on_ready(evutil_socket_t fd, short what __attribute__((unused)), void *argument)
{
    struct scrapes *scrapes = argument;

    if (eventfd_read(fd, &(eventfd_t){0}))
        return;

    AUTO_FREE char *reading = atomic_exchange(&scrapes->reading, NULL);

    send_page(scrapes, reading);
    begin_reading(scrapes);
}

void scrapes_submit(struct scrapes *scrapes, struct connection *connection)
{
    if (scrapes->current.count + scrapes->next.count >=
        connections_max_waiting(scrapes->daemon->connections) / WAITING_SHARE) {
        connection_reply_text(connection, "503 Service Unavailable", PLAIN_TEXT,
                              "too many scrapes are waiting\n");
        return;
    }
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): an array of pointers. */
    APPEND(scrapes->next.items, scrapes->next.count, connection);
    begin_reading(scrapes);
}

enum result scrapes_open(struct daemon *daemon, struct scrapes **scrapes)
{
    struct scrapes *opened = *scrapes = allocate(1, sizeof(*opened));

    opened->daemon = daemon;
    opened->pin_dir = daemon->view.pin_dir;
    opened->wanted = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    opened->ready = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (opened->wanted < 0 || opened->ready < 0)
        return FAIL("cannot prepare to serve /metrics: %m");
    opened->on_ready =
        event_new(daemon->base, opened->ready, EV_READ | EV_PERSIST, on_ready, opened);
    event_add(opened->on_ready, NULL);
    TRY(thread_start(keep_reading, opened, &opened->thread));
    opened->has_thread = true;
    return RESULT_OK;
}

void scrapes_close(struct scrapes **scrapes)
{
    static const char stopping[] = "the daemon is stopping\n";
    struct scrapes *closed = *scrapes;

    if (!closed)
        return;
    if (closed->has_thread) {
        closed->is_closing = true;
        eventfd_write(closed->wanted, 1);
        pthread_join(closed->thread, NULL);
    }
    if (closed->reading)
        send_page(closed, closed->reading);
    reply_to_all(&closed->current, "503 Service Unavailable", PLAIN_TEXT, stopping);
    reply_to_all(&closed->next, "503 Service Unavailable", PLAIN_TEXT, stopping);
    if (closed->on_ready)
        event_free(closed->on_ready);
    close_descriptor(&closed->wanted);
    close_descriptor(&closed->ready);
    free(closed->reading);
    free(closed);
    *scrapes = NULL;
}
