#include "serve/daemon.h"

#include <signal.h>

#include "serve/http.h"
#include "serve/listener.h"
#include "util/memory.h"
#include "util/uptime.h"

/* So that a request seldom pays for a change, and an unloaded limiter's memory is let go. */
enum {
    REFRESH_MS = 100
};

static void free_event(struct event **event)
{
    if (*event)
        event_free(*event);
}

/* Waiting requests get their replies, and are metered, before either of those closes. */
static void daemon_close(struct daemon *daemon)
{
    cluster_close(&daemon->cluster);
    dispatcher_close(&daemon->dispatcher);
    connections_close(&daemon->connections);
    meter_close(&daemon->meter);
    defender_close(&daemon->defender);
    view_close(&daemon->view);
    if (!daemon->base)
        return;
    /* Streams that await a deferred callback are freed only after it. */
    event_base_loop(daemon->base, EVLOOP_NONBLOCK);
    event_base_free(daemon->base);
}

static void on_tick(evutil_socket_t fd __attribute__((unused)), short what __attribute__((unused)),
                    void *state)
{
    struct daemon *daemon = state;

    view_refresh(&daemon->view);
    defender_look(&daemon->defender, &daemon->view);
}

static void on_signal(evutil_socket_t number __attribute__((unused)),
                      short what __attribute__((unused)), void *base)
{
    event_base_loopexit(base, NULL);
}

static enum result open_base(struct event_base **base)
{
    /* libevent then zeroes memory itself: glibc's calloc passes its own fastest cache by. */
    event_set_mem_functions(malloc, realloc, free);

    struct event_config *config = event_config_new();

    /* evhttp turns reading and writing on and off for each request; this merges the changes. */
    event_config_set_flag(config, EVENT_BASE_FLAG_EPOLL_USE_CHANGELIST | EVENT_BASE_FLAG_NOLOCK |
                                      EVENT_BASE_FLAG_IGNORE_ENV);
    *base = event_base_new_with_config(config);
    event_config_free(config);
    return *base ? RESULT_OK : FAIL("cannot start the event loop: %m");
}

/* Waiting cures neither a lack of privilege nor a pin folder that cannot be one. */
static enum result check_pin_dir(const char *pin_dir)
{
    CLEANUP(pins_close) struct pins pins = {.folder = -1};

    return pins_open(pin_dir, ACCESS_READ, &pins);
}

static enum result open_parts(struct daemon *daemon, const struct daemon_options *options)
{
    int listener = -1;

    if (options->redis_url)
        TRY(cluster_open(daemon->base, &daemon->view, options->redis_url, &daemon->cluster));
    TRY(check_pin_dir(options->pin_dir));
    TRY(meter_open(options->state_dir, &daemon->meter));
    daemon->dispatcher =
        dispatcher_new(daemon->base, &daemon->view, daemon->meter, daemon->cluster);
    TRY(listener_open(options->listen, &listener));
    /* Meanwhile callers wait in the backlog. A web server that was refused would let all pass. */
    view_refresh(&daemon->view);
    if (daemon->cluster)
        cluster_join(daemon->cluster);
    TRY(connections_open(daemon->base, listener, http_handle, daemon, &daemon->connections));

    AUTO_FREE char *name = listener_name(listener);

    printf("listening on %s\n", name);
    fflush(stdout);
    return RESULT_OK;
}

enum result daemon_run(const struct daemon_options *options)
{
    CLEANUP(daemon_close)
    struct daemon daemon = {
        .view = {.pin_dir = options->pin_dir},
        .trusts_request_id = options->trusts_request_id,
    };
    const struct timeval period = timeval_of_ms(REFRESH_MS);

    TRY(open_base(&daemon.base));

    struct event_base *base = daemon.base;
    CLEANUP(free_event) struct event *terminate = evsignal_new(base, SIGTERM, on_signal, base);
    CLEANUP(free_event) struct event *interrupt = evsignal_new(base, SIGINT, on_signal, base);
    CLEANUP(free_event) struct event *tick = event_new(base, -1, EV_PERSIST, on_tick, &daemon);

    signal(SIGPIPE, SIG_IGN);
    event_add(terminate, NULL);
    event_add(interrupt, NULL);
    event_add(tick, &period);
    TRY(open_parts(&daemon, options));
    if (event_base_got_exit(base))
        return RESULT_OK;
    return event_base_dispatch(base) < 0 ? FAIL("the event loop failed: %m") : RESULT_OK;
}
