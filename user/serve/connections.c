#include "serve/connections.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include "util/memory.h"
#include "util/uptime.h"
#include "xdplimit/base.h"

enum {
    MAX_CONNECTIONS = 32768,
    MAX_UNFINISHED = 256, /* a web server sends a request in one piece */
    MAX_HEADERS_SIZE = 16384,
    MAX_BODY_SIZE = 16384, /* evhttp leaves a body unread until all of it has come */
    MAX_UNREAD_SIZE = 2 * MAX_HEADERS_SIZE,
    SPARE_FILES = 96, /* for two limiters' maps, the meter and Redis */
    IDLE_MS = 75000,  /* longer than the shipped proxy configurations keep theirs */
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
    struct event *registration;
    struct event *sweep;
    request_handler handler;
    void *argument;
    size_t capacity;
    TAILQ_HEAD(, connection) lists[PHASES]; /* each with the oldest first */
    size_t counts[PHASES];
    struct connection **by_descriptor;
    struct connection *in_handler; /* until it has had its reply */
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
static void register_connection(struct connection *connection)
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

static void register_new(evutil_socket_t fd __attribute__((unused)),
                         short what __attribute__((unused)), void *argument)
{
    struct connections *all = argument;

    for (struct connection *each = TAILQ_FIRST(&all->lists[PHASE_NEW]), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        register_connection(each);
    }
}

/* The registration runs in this turn of the loop, before anything is read. */
static struct bufferevent *make_stream(struct event_base *base, void *argument)
{
    struct connection *connection = allocate(1, sizeof(*connection));

    connection->all = argument;
    connection->stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setwatermark(connection->stream, EV_READ, 0, MAX_UNREAD_SIZE);
    bufferevent_incref(connection->stream);
    join(connection, PHASE_NEW);
    event_active(connection->all->registration, 0, 0);
    return connection->stream;
}

/* Thousands of requests may wait, and each can have thousands of headers. */
static void trim_headers(struct evhttp_request *request)
{
    struct evkeyvalq *headers = evhttp_request_get_input_headers(request);
    const char *found = evhttp_find_header(headers, "Connection");
    AUTO_FREE char *persistence = found ? format_text("%s", found) : NULL;

    evhttp_clear_headers(headers);
    if (persistence)
        evhttp_add_header(headers, "Connection", persistence);
}

static void on_request(struct evhttp_request *request, void *argument)
{
    struct connections *all = argument;
    struct bufferevent *stream =
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
    struct connection *connection = all->by_descriptor[bufferevent_getfd(stream)];

    connection->request = request;
    move(connection, PHASE_SERVED);
    all->in_handler = connection;
    all->handler(connection, request, all->argument);
    if (all->in_handler)
        trim_headers(request);
    all->in_handler = NULL;
}

struct evhttp_request *connection_request(const struct connection *connection)
{
    return connection->request;
}

/* Returns whether all of it has gone. The stream sends the rest, or meets the error. */
static bool send_response(struct bufferevent *stream, const struct response *response)
{
    struct iovec parts[] = {{(char *)response->head, response->head_size},
                            {(char *)response->body, response->body_size}};
    const bool may_send = !evbuffer_get_length(bufferevent_get_output(stream));
    const int fd = bufferevent_getfd(stream);
    ssize_t result = 0;

    if (may_send)
        result = response->body_size ? writev(fd, parts, ARRAY_SIZE(parts))
                                     : send(fd, response->head, response->head_size, 0);

    size_t sent = result < 0 ? 0 : result;

    if (sent == response->head_size + response->body_size)
        return true;
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        if (sent < parts[i].iov_len)
            bufferevent_write(stream, (char *)parts[i].iov_base + sent, parts[i].iov_len - sent);
        sent = xl_excess(sent, parts[i].iov_len);
    }
    bufferevent_enable(stream, EV_WRITE);
    return false;
}

void connection_reply(struct connection *connection, const struct response *response)
{
    struct bufferevent *stream = connection->stream;
    struct evhttp_request *request = connection->request;

    connection->request = NULL;
    if (connection->all->in_handler == connection)
        connection->all->in_handler = NULL;
    if (!stream) {
        leave(connection);
        free(connection);
    } else if (send_response(stream, response) &&
               !evbuffer_get_length(bufferevent_get_input(stream))) {
        move(connection, PHASE_IDLE);
    } else {
        mark_unfinished(connection);
    }
    /* Once the output has gone, evhttp frees the request, and reads the next or closes. */
    evhttp_send_reply_end(request);
}

void connection_reply_text(struct connection *connection, const char *status, const char *type,
                           const char *body)
{
    struct response response;

    response_start(&response, status);
    response_finish(&response, connection->request, type, body);
    connection_reply(connection, &response);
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
        .registration = event_new(base, -1, 0, register_new, all),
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
    evhttp_set_max_body_size(all->http, MAX_BODY_SIZE);
    evhttp_bind_listener(all->http, all->listener);
    evconnlistener_set_error_cb(all->listener, pause_accepting);
    return RESULT_OK;
}

size_t connections_max_waiting(const struct connections *all)
{
    return all->capacity / 4 * 3;
}

void connections_close(struct connections **connections)
{
    struct connections *all = *connections;

    if (!all)
        return;
    register_new(-1, 0, all);
    evhttp_free(all->http);
    event_free(all->registration);
    event_free(all->sweep);
    free(all->by_descriptor);
    free(all);
    *connections = NULL;
}
