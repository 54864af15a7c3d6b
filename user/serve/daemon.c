#include "serve/daemon.h"

#include <signal.h>

#include "serve/http.h"
#include "serve/scrapes.h"
#include "usage/database.h"
#include "util/memory.h"
#include "util/uptime.h"

enum {
    /* So that a request seldom pays for a change, and an unloaded limiter's memory is let go. */
    REFRESH_MS = 100,
    DRAIN_MS = 1000,
    DRAIN_STEP_MS = 2,
};

static void free_event(struct event **event)
{
    if (*event)
        event_free(*event);
}

/* Waiting requests get their replies, and are metered, before either of those closes. */
static enum result daemon_close(struct daemon *daemon)
{
    scrapes_close(&daemon->scrapes);
    cluster_close(&daemon->cluster);
    dispatcher_close(&daemon->dispatcher);
    connections_close(&daemon->connections);
    listeners_close(&daemon->listeners);
    callers_close(&daemon->callers);
    quota_store_close(&daemon->quotas);
    defender_close(&daemon->defender);
    evictor_close(&daemon->evictor);
    notifier_close(&daemon->notifier);
    view_close(&daemon->view);
    /* Redis's streams that await a deferred callback are freed only after it. */
    event_base_loop(daemon->base, EVLOOP_NONBLOCK);
    event_base_free(daemon->base);
    return meter_close(&daemon->meter);
}

static void on_tick(evutil_socket_t fd __attribute__((unused)), short what __attribute__((unused)),
                    void *argument)
{
    struct daemon *daemon = argument;

    if (view_refresh(&daemon->view))
        quota_store_follow(daemon->quotas);
    defender_look(&daemon->defender, &daemon->view);
    evictor_look(&daemon->evictor, &daemon->view);
    notifier_look(&daemon->notifier, &daemon->view);
}

static void on_view_change(void *quotas)
{
    quota_store_follow(quotas);
}

static void on_signal(evutil_socket_t number __attribute__((unused)),
                      short what __attribute__((unused)), void *base)
{
    event_base_loopexit(base, NULL);
}

static enum result open_base(struct event_base **base)
{
    struct event_config *config = event_config_new();

    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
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

/* The cluster keeps this server's name there. Requests are answered even with no disk. */
static void make_state_dir(const char *state_dir)
{
    AUTO_FREE char *inside = format_text("%s/", state_dir);

    if (create_folders_of(inside) != RESULT_OK)
        warning("%s", error_message());
}

static enum result open_parts(struct daemon *daemon, const struct daemon_options *options)
{
    TRY(callers_open(options->callers, options->caller_count, &daemon->callers));
    if (options->redis_url)
        TRY(cluster_open(
            daemon->base, &daemon->view,
            &(struct cluster_options){options->redis_url, options->redis_ca, options->state_dir},
            &daemon->cluster));
    TRY(check_pin_dir(options->pin_dir));
    TRY(meter_open(options->state_dir, &daemon->meter));
    TRY(quota_store_open(options->state_dir, &daemon->view, &daemon->quotas));
    daemon->view.on_change = on_view_change;
    daemon->view.argument = daemon->quotas;
    if (daemon->cluster)
        make_state_dir(options->state_dir);
    daemon->dispatcher =
        dispatcher_new(daemon->base, &daemon->view, daemon->meter, daemon->cluster);
    TRY(scrapes_open(daemon, &daemon->scrapes));
    TRY(listeners_open(options->listen, &daemon->listeners));
    /* Meanwhile callers wait in the backlog. A web server that was refused would let all pass. */
    view_refresh(&daemon->view);
    if (daemon->cluster)
        cluster_join(daemon->cluster);
    TRY(connections_open(daemon->base, &daemon->listeners, http_handle, daemon,
                         &daemon->connections));
    for (size_t i = 0; i < daemon->listeners.count; i++) {
        AUTO_FREE char *name = listener_name(daemon->listeners.fds[i]);

        printf("listening on %s\n", name);
    }
    fflush(stdout);
    return RESULT_OK;
}

/* So that no request is lost between this daemon and the next, or decided without Redis. */
static void drain(const struct daemon *daemon)
{
    const struct timeval step = timeval_of_ms(DRAIN_STEP_MS);
    const uint64_t end_ms = uptime_ms() + DRAIN_MS;

    connections_drain(daemon->connections);
    do {
        event_base_loopexit(daemon->base, &step);
        event_base_dispatch(daemon->base);
    } while (uptime_ms() < end_ms && (connections_expect_request(daemon->connections) ||
                                      dispatcher_awaits_redis(daemon->dispatcher)));
}

static enum result serve(struct daemon *daemon, const struct daemon_options *options)
{
    const struct timeval period = timeval_of_ms(REFRESH_MS);
    struct event_base *base = daemon->base;
    CLEANUP(free_event) struct event *terminate = evsignal_new(base, SIGTERM, on_signal, base);
    CLEANUP(free_event) struct event *interrupt = evsignal_new(base, SIGINT, on_signal, base);
    CLEANUP(free_event) struct event *tick = event_new(base, -1, EV_PERSIST, on_tick, daemon);

    signal(SIGPIPE, SIG_IGN);
    event_add(terminate, NULL);
    event_add(interrupt, NULL);
    event_add(tick, &period);
    TRY(open_parts(daemon, options));
    if (event_base_got_exit(base))
        return RESULT_OK;
    if (event_base_dispatch(base) < 0)
        return FAIL("the event loop failed: %m");
    drain(daemon);
    return RESULT_OK;
}

enum result daemon_run(const struct daemon_options *options)
{
    struct daemon daemon = {
        .view = {.pin_dir = options->pin_dir},
        .trusts_request_id = options->trusts_request_id,
    };

    TRY(open_base(&daemon.base));

    const enum result served = serve(&daemon, options);

    TRY(daemon_close(&daemon));
    return served;
}
