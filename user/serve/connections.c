#include "serve/connections.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/resource.h>

#include "serve/uptime.h"
#include "util/memory.h"
#include "xdplimit/base.h"

enum {
    MAX_CONNECTIONS = 32768,
    MAX_UNFINISHED = 256, /* a web server sends a request in one piece */
    MAX_HEADERS_SIZE = 16384,
    MAX_UNREAD_SIZE = 2 * MAX_HEADERS_SIZE,
    SPARE_FILES = 96, /* for two limiters' maps, the meter and Redis */
    IDLE_MS = 75000,  /* longer than nginx keeps its own */
    UNFINISHED_MS = 10000,
    SWEEP_MS = 1000,
    ACCEPT_PAUSE_MS = 10,
};

enum phase {
    PHASE_NEW, /* evhttp has yet to set it up */
    PHASE_IDLE,
    PHASE_UNFINISHED, /* part of a request has come, or part of a reply has gone */
    PHASE_SERVED,     /* the handler has its request */
    PHASE_DROPPED,
    PHASES,
};

struct connection {
    TAILQ_ENTRY(connection) link;
    struct connections *all;
    struct bufferevent *stream; /* NULL once closed */
    struct evhttp_request *request;
    enum phase phase;
    uint64_t since_ms;
};

struct connections {
    struct evhttp *http;
    struct evconnlistener *listener;
    struct event *adoption;
    struct event *sweep;
    request_handler handler;
    void *argument;
    size_t capacity;
    TAILQ_HEAD(, connection) lists[PHASES]; /* each with the oldest first */
    size_t counts[PHASES];
    struct connection **by_descriptor;
};

static void join(struct connection *connection, enum phase phase)
{
    connection->phase = phase;
    connection->since_ms = uptime_ms();
    TAILQ_INSERT_TAIL(&connection->all->lists[phase], connection, link);
    connection->all->counts[phase]++;
}

static void leave(struct connection *connection)
{
    TAILQ_REMOVE(&connection->all->lists[connection->phase], connection, link);
    connection->all->counts[connection->phase]--;
}

static void move(struct connection *connection, enum phase phase)
{
    leave(connection);
    join(connection, phase);
}

/* As if the client had hung up. Deferred, so it is safe in any callback. */
static void drop(struct connection *connection)
{
    move(connection, PHASE_DROPPED);
    bufferevent_trigger_event(connection->stream, BEV_EVENT_READING | BEV_EVENT_EOF,
                              BEV_TRIG_DEFER_CALLBACKS);
}

static void mark_unfinished(struct connection *connection)
{
    struct connections *all = connection->all;

    if (all->counts[PHASE_UNFINISHED] >= MAX_UNFINISHED)
        drop(TAILQ_FIRST(&all->lists[PHASE_UNFINISHED]));
    move(connection, PHASE_UNFINISHED);
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *argument)
{
    struct connection *connection = argument;

    if (!change->n_added)
        return;
    if (connection->phase == PHASE_IDLE)
        mark_unfinished(connection);
    /* evhttp puts no bound on the line that starts a chunk. */
    if (connection->phase == PHASE_UNFINISHED && evbuffer_get_length(input) >= MAX_UNREAD_SIZE &&
        evbuffer_search_eol(input, NULL, NULL, EVBUFFER_EOL_LF).pos < 0)
        drop(connection);
}

static void on_close(struct evhttp_connection *closed __attribute__((unused)), void *argument)
{
    struct connection *connection = argument;

    evbuffer_remove_cb(bufferevent_get_input(connection->stream), on_input, connection);
    connection->stream = NULL;
    if (connection->request)
        return;
    leave(connection);
    free(connection);
}

size_t connections_count(const struct connections *all)
{
    return all->counts[PHASE_IDLE] + all->counts[PHASE_UNFINISHED] + all->counts[PHASE_SERVED];
}

/* evhttp 2.1 tells of no new connection, but makes it the argument of its stream's callbacks. */
static void adopt(struct connection *connection)
{
    struct connections *all = connection->all;
    struct bufferevent *stream = connection->stream;
    const int fd = bufferevent_getfd(stream);
    void *owner = NULL;

    bufferevent_getcb(stream, NULL, NULL, NULL, &owner);
    leave(connection);
    if (owner) {
        evhttp_connection_set_closecb(owner, on_close, connection);
        evbuffer_add_cb(bufferevent_get_input(stream), on_input, connection);
        all->by_descriptor[fd] = connection;
        join(connection, PHASE_IDLE);
    } else {
        free(connection);
    }
    bufferevent_decref(stream);
    if (connections_count(all) > all->capacity)
        drop(TAILQ_FIRST(
            &all->lists[all->counts[PHASE_UNFINISHED] ? PHASE_UNFINISHED : PHASE_IDLE]));
}

static void adopt_new(evutil_socket_t fd __attribute__((unused)),
                      short what __attribute__((unused)), void *argument)
{
    struct connections *all = argument;

    for (struct connection *each = TAILQ_FIRST(&all->lists[PHASE_NEW]), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        adopt(each);
    }
}

/* The adoption runs in this turn of the loop, before anything is read. */
static struct bufferevent *make_stream(struct event_base *base, void *argument)
{
    struct connection *connection = allocate(1, sizeof(*connection));

    connection->all = argument;
    connection->stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setwatermark(connection->stream, EV_READ, 0, MAX_UNREAD_SIZE);
    bufferevent_incref(connection->stream);
    join(connection, PHASE_NEW);
    event_active(connection->all->adoption, 0, 0);
    return connection->stream;
}

static void on_request(struct evhttp_request *request, void *argument)
{
    struct connections *all = argument;
    struct bufferevent *stream =
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
    struct connection *connection = all->by_descriptor[bufferevent_getfd(stream)];

    connection->request = request;
    move(connection, PHASE_SERVED);
    all->handler(connection, request, all->argument);
}

struct evhttp_request *connection_request(const struct connection *connection)
{
    return connection->request;
}

/* Left to itself, libevent first asks epoll whether it may write: two more system calls. */
static bool write_now(struct bufferevent *stream)
{
    struct evbuffer *output = bufferevent_get_output(stream);

    evbuffer_unfreeze(output, true);
    evbuffer_write(output, bufferevent_getfd(stream));
    evbuffer_freeze(output, true);
    if (evbuffer_get_length(output))
        return false;
    bufferevent_disable(stream, EV_WRITE);
    bufferevent_trigger(stream, EV_WRITE, BEV_TRIG_DEFER_CALLBACKS);
    return true;
}

void connection_reply(struct connection *connection, int status, const char *reason)
{
    struct bufferevent *stream = connection->stream;

    evhttp_send_reply(connection->request, status, reason, NULL);
    connection->request = NULL;
    if (!stream) {
        leave(connection);
        free(connection);
    } else if (write_now(stream) && !evbuffer_get_length(bufferevent_get_input(stream))) {
        move(connection, PHASE_IDLE);
    } else {
        mark_unfinished(connection);
    }
}

static void drop_older(struct connections *all, enum phase phase, uint64_t age_ms)
{
    while (all->counts[phase] && TAILQ_FIRST(&all->lists[phase])->since_ms + age_ms <= uptime_ms())
        drop(TAILQ_FIRST(&all->lists[phase]));
}

static void sweep(evutil_socket_t fd __attribute__((unused)), short what __attribute__((unused)),
                  void *argument)
{
    drop_older(argument, PHASE_IDLE, IDLE_MS);
    drop_older(argument, PHASE_UNFINISHED, UNFINISHED_MS);
}

static void resume(evutil_socket_t fd __attribute__((unused)), short what __attribute__((unused)),
                   void *listener)
{
    evconnlistener_enable(listener);
}

/* Out of descriptors, the listener stays readable. Callers wait in its backlog meanwhile. */
static void pause_accepting(struct evconnlistener *listener, void *http __attribute__((unused)))
{
    const struct timeval pause = timeval_of_ms(ACCEPT_PAUSE_MS);

    evconnlistener_disable(listener);
    event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume, listener, &pause);
}

/* Every new descriptor is below the limit, even if the limit had to come down. */
static enum result set_file_limit(size_t *files)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit))
        return FAIL("cannot read the limit on open files: %m");
    *files = limit.rlim_cur = xl_min(limit.rlim_max, MAX_CONNECTIONS + SPARE_FILES);
    if (*files < (size_t)SPARE_FILES * 2 || setrlimit(RLIMIT_NOFILE, &limit))
        return FAIL("%zu open files are too few; allow %d or more, with 'ulimit -n' or LimitNOFILE",
                    *files, SPARE_FILES * 2);
    return RESULT_OK;
}

enum result connections_open(struct event_base *base, int listener, request_handler handler,
                             void *argument, struct connections **connections)
{
    const struct timeval period = timeval_of_ms(SWEEP_MS);
    size_t files = 0;

    TRY(set_file_limit(&files));

    struct connections *all = *connections = allocate(1, sizeof(*all));

    *all = (struct connections){
        .http = evhttp_new(base),
        .listener = evconnlistener_new(base, NULL, NULL,
                                       LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, listener),
        .adoption = event_new(base, -1, 0, adopt_new, all),
        .sweep = event_new(base, -1, EV_PERSIST, sweep, all),
        .handler = handler,
        .argument = argument,
        .capacity = files - SPARE_FILES,
        .by_descriptor = allocate(MAX_CONNECTIONS + SPARE_FILES, sizeof(void *)),
    };
    for (enum phase phase = 0; phase < PHASES; phase++)
        TAILQ_INIT(&all->lists[phase]);
    event_add(all->sweep, &period);
    evhttp_set_bevcb(all->http, make_stream, all);
    evhttp_set_gencb(all->http, on_request, all);
    evhttp_set_max_headers_size(all->http, MAX_HEADERS_SIZE);
    evhttp_set_max_body_size(all->http, 0);
    evhttp_set_default_content_type(all->http, NULL);
    evhttp_bind_listener(all->http, all->listener);
    evconnlistener_set_error_cb(all->listener, pause_accepting);
    return RESULT_OK;
}

size_t connections_waiting_room(const struct connections *all)
{
    return all->capacity / 4 * 3;
}

void connections_close(struct connections **connections)
{
    struct connections *all = *connections;

    if (!all)
        return;
    adopt_new(-1, 0, all);
    evhttp_free(all->http);
    event_free(all->adoption);
    event_free(all->sweep);
    free(all->by_descriptor);
    free(all);
    *connections = NULL;
}
