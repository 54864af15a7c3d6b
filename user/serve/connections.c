#include "serve/connections.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/listener.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/resource.h>

#include "util/memory.h"
#include "util/uptime.h"
#include "xdplimit/base.h"

#define CONTINUE "HTTP/1.1 100 Continue\r\n\r\n"

enum {
    MAX_CONNECTIONS = 32768,
    MAX_UNFINISHED = 256, /* a web server sends a request in one piece */
    SPARE_FILES =
        144, /* for each thread's copy of the limiter's maps, the state folder and Redis */
    LEAST_FILES = SPARE_FILES + 96,
    IDLE_MS = 75000, /* longer than the shipped proxy configurations keep theirs */
    UNFINISHED_MS = 10000,
    SWEEP_MS = 1000,
    ACCEPT_PAUSE_MS = 10,
    FIRST_REQUEST_MS = 1000, /* a connection that is silent for longer is a caller's spare */
};

enum phase {
    PHASE_IDLE,
    PHASE_UNFINISHED, /* part of a request has come, or part of a reply has gone */
    PHASE_SERVED,     /* the handler has its request */
    PHASES,
};

struct connection {
    TAILQ_ENTRY(connection) link;
    struct connections *all;
    int fd;
    struct event *readable;
    struct event *writable;
    struct reader *reader;   /* NULL while it would be empty */
    struct evbuffer *unsent; /* likewise */
    struct framing framing;  /* of the last request */
    struct credentials credentials;
    bool has_served;
    bool is_in_handler;
    enum phase phase;
    uint64_t since_ms;
};

struct connections {
    struct event_base *base;
    struct evconnlistener **listeners;
    size_t listener_count;
    struct event *accept_again;
    struct event *sweep;
    request_handler handler;
    void *argument;
    size_t capacity;
    bool is_draining;
    TAILQ_HEAD(, connection) lists[PHASES]; /* each with the oldest first */
    size_t counts[PHASES];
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

static void drop(struct connection *connection)
{
    leave(connection);
    event_free(connection->readable);
    event_free(connection->writable);
    close(connection->fd);
    if (connection->unsent)
        evbuffer_free(connection->unsent);
    free(connection->reader);
    free(connection);
}

static void move(struct connection *connection, enum phase phase)
{
    struct connections *all = connection->all;

    if (phase == connection->phase)
        return;
    if (phase == PHASE_UNFINISHED && all->counts[phase] >= MAX_UNFINISHED)
        drop(TAILQ_FIRST(&all->lists[phase]));
    leave(connection);
    join(connection, phase);
}

/* What the socket does not take waits for room, or to meet the error again. */
static void send_bytes(struct connection *connection, const char *bytes, size_t size, bool has_more)
{
    const ssize_t result =
        connection->unsent ? 0 : send(connection->fd, bytes, size, has_more ? MSG_MORE : 0);
    const size_t sent = result < 0 ? 0 : result;

    if (sent == size)
        return;
    connection->unsent = connection->unsent ?: evbuffer_new();
    evbuffer_add(connection->unsent, bytes + sent, size - sent);
    event_add(connection->writable, NULL);
}

static void release_reader(struct connection *connection)
{
    if (connection->reader && reader_is_empty(connection->reader)) {
        free(connection->reader);
        connection->reader = NULL;
    }
}

/* After a reply has been given, and again once all of it has gone. */
static void carry_on(struct connection *connection)
{
    release_reader(connection);
    if (!connection->unsent && !connection->framing.keeps_alive) {
        drop(connection);
        return;
    }
    move(connection, connection->unsent || connection->reader ? PHASE_UNFINISHED : PHASE_IDLE);
    if (connection->unsent)
        return;
    event_add(connection->readable, NULL);
    /* In the loop's next turn, so that a long pipeline keeps nobody else waiting. */
    if (connection->reader)
        event_add(connection->writable, NULL);
}

void connection_reply(struct connection *connection, struct response *response, const char *type,
                      const char *body)
{
    connection->framing.keeps_alive &= !connection->all->is_draining;
    response_finish(response, connection->framing, type, body);
    send_bytes(connection, response->head, response->end - response->head, response->body_size);
    if (response->body_size)
        send_bytes(connection, response->body, response->body_size, false);
    if (connection->is_in_handler)
        connection->is_in_handler = false;
    else
        carry_on(connection);
}

void connection_reply_text(struct connection *connection, const char *status, const char *type,
                           const char *body)
{
    struct response response;

    response_start(&response, status);
    connection_reply(connection, &response, type, body);
}

struct credentials connection_credentials(struct connection *connection,
                                          const struct callers *callers)
{
    if (connection->credentials.standing == CALLER_UNJUDGED)
        connection->credentials = callers_judge(callers, connection->fd);
    return connection->credentials;
}

static void handle(struct connection *connection, struct http_request *request)
{
    move(connection, PHASE_SERVED);
    connection->framing = request->framing;
    connection->has_served = connection->is_in_handler = true;
    connection->all->handler(connection, request, connection->all->argument);
    if (!connection->is_in_handler) {
        carry_on(connection);
        return;
    }
    /* Thousands of requests may wait. */
    connection->is_in_handler = false;
    release_reader(connection);
}

static void refuse(struct connection *connection, const char *status, const char *why)
{
    connection->framing = (struct framing){0};
    connection_reply_text(connection, status, PLAIN_TEXT, why);
}

/* False if the reader needs more. Otherwise the connection may be gone. */
static bool take_request(struct connection *connection)
{
    struct http_request *request = NULL;

    switch (reader_next(connection->reader, &request)) {
    case READ_REQUEST:
        handle(connection, request);
        return true;
    case READ_MALFORMED:
        refuse(connection, "400 Bad Request", "send HTTP/1.1, with up to 16 KiB of headers\n");
        return true;
    case READ_TOO_LARGE:
        refuse(connection, "413 Content Too Large", "send a body of 16 KiB at most\n");
        return true;
    case READ_AWAITS_CONTINUE:
        send(connection->fd, CONTINUE, strlen(CONTINUE), 0);
        break;
    case READ_UNFINISHED:
        break;
    }
    return false;
}

static void on_readable(evutil_socket_t fd, short what __attribute__((unused)), void *argument)
{
    struct connection *connection = argument;

    /* Few callers send while they wait, so only these cost a system call to stop reading. */
    if (connection->phase == PHASE_SERVED || connection->unsent) {
        event_del(connection->readable);
        return;
    }
    if (connection->reader && take_request(connection))
        return;
    connection->reader = connection->reader ?: reader_new();

    const ssize_t size = reader_receive(connection->reader, fd);

    if (!size || (size < 0 && errno != EAGAIN))
        drop(connection);
    else if (!take_request(connection) && size > 0)
        move(connection, PHASE_UNFINISHED);
}

static void on_writable(evutil_socket_t fd, short what __attribute__((unused)), void *argument)
{
    struct connection *connection = argument;

    if (!connection->unsent) {
        if (connection->phase == PHASE_UNFINISHED)
            take_request(connection);
    } else if (evbuffer_write(connection->unsent, fd) < 0 && errno != EAGAIN) {
        drop(connection);
    } else if (evbuffer_get_length(connection->unsent)) {
        event_add(connection->writable, NULL);
    } else {
        evbuffer_free(connection->unsent);
        connection->unsent = NULL;
        carry_on(connection);
    }
}

size_t connections_count(const struct connections *all)
{
    return all->counts[PHASE_IDLE] + all->counts[PHASE_UNFINISHED] + all->counts[PHASE_SERVED];
}

size_t connections_max_waiting(const struct connections *all)
{
    return all->capacity / 4 * 3;
}

static void on_accepted(struct evconnlistener *listener __attribute__((unused)), evutil_socket_t fd,
                        struct sockaddr *peer __attribute__((unused)),
                        int peer_size __attribute__((unused)), void *argument)
{
    struct connections *all = argument;
    struct connection *connection = allocate(1, sizeof(*connection));

    *connection = (struct connection){
        .all = all,
        .fd = fd,
        .readable = event_new(all->base, fd, EV_READ | EV_PERSIST, on_readable, connection),
        .writable = event_new(all->base, fd, EV_WRITE, on_writable, connection),
    };
    event_add(connection->readable, NULL);
    join(connection, PHASE_IDLE);
    if (connections_count(all) > all->capacity)
        drop(TAILQ_FIRST(
            &all->lists[all->counts[PHASE_UNFINISHED] ? PHASE_UNFINISHED : PHASE_IDLE]));
}

/* Out of descriptors, the listener stays readable. Callers wait in its backlog meanwhile. */
static void pause_accepting(struct evconnlistener *listener, void *argument)
{
    const struct connections *all = argument;
    const struct timeval pause = timeval_of_ms(ACCEPT_PAUSE_MS);

    evconnlistener_disable(listener);
    evtimer_add(all->accept_again, &pause);
}

static void accept_again(evutil_socket_t fd __attribute__((unused)),
                         short what __attribute__((unused)), void *argument)
{
    const struct connections *all = argument;

    for (size_t i = 0; i < all->listener_count; i++)
        evconnlistener_enable(all->listeners[i]);
}

static void stop_accepting(struct connections *all)
{
    while (all->listener_count)
        evconnlistener_free(all->listeners[--all->listener_count]);
}

static void drop_older(struct connections *all, enum phase phase, uint64_t age_ms)
{
    for (struct connection *each = TAILQ_FIRST(&all->lists[phase]), *next;
         each && each->since_ms + age_ms <= uptime_ms(); each = next) {
        next = TAILQ_NEXT(each, link);
        drop(each);
    }
}

static void sweep(evutil_socket_t fd __attribute__((unused)), short what __attribute__((unused)),
                  void *argument)
{
    drop_older(argument, PHASE_IDLE, IDLE_MS);
    drop_older(argument, PHASE_UNFINISHED, UNFINISHED_MS);
}

/* Every new descriptor is below the limit, even if the limit had to come down. */
static enum result set_file_limit(size_t *files)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit))
        return FAIL("cannot read the limit on open files: %m");
    *files = limit.rlim_cur = xl_min(limit.rlim_max, MAX_CONNECTIONS + SPARE_FILES);
    if (*files < LEAST_FILES || setrlimit(RLIMIT_NOFILE, &limit))
        return FAIL("%zu open files are too few; allow %d or more, with 'ulimit -n' or LimitNOFILE",
                    *files, LEAST_FILES);
    return RESULT_OK;
}

enum result connections_open(struct event_base *base, const struct listeners *listeners,
                             request_handler handler, void *argument,
                             struct connections **connections)
{
    const struct timeval period = timeval_of_ms(SWEEP_MS);
    size_t files = 0;

    TRY(set_file_limit(&files));

    struct connections *all = *connections = allocate(1, sizeof(*all));

    *all = (struct connections){
        .base = base,
        .listeners = allocate(listeners->count, sizeof(void *)),
        .listener_count = listeners->count,
        .accept_again = evtimer_new(base, accept_again, all),
        .sweep = event_new(base, -1, EV_PERSIST, sweep, all),
        .handler = handler,
        .argument = argument,
        .capacity = files - SPARE_FILES,
    };
    for (enum phase phase = 0; phase < PHASES; phase++)
        TAILQ_INIT(&all->lists[phase]);
    event_add(all->sweep, &period);
    for (size_t i = 0; i < listeners->count; i++) {
        all->listeners[i] =
            evconnlistener_new(base, on_accepted, all, LEV_OPT_CLOSE_ON_EXEC, 0, listeners->fds[i]);
        evconnlistener_set_error_cb(all->listeners[i], pause_accepting);
    }
    return RESULT_OK;
}

/* Callers repeat a request only on a connection that has served one before. */
bool connections_expect_request(const struct connections *all)
{
    for (const struct connection *each = TAILQ_FIRST(&all->lists[PHASE_IDLE]); each;
         each = TAILQ_NEXT(each, link))
        if (!each->has_served && each->since_ms + FIRST_REQUEST_MS > uptime_ms())
            return true;
    return all->counts[PHASE_UNFINISHED];
}

void connections_drain(struct connections *all)
{
    all->is_draining = true;
    stop_accepting(all);
}

void connections_close(struct connections **connections)
{
    struct connections *all = *connections;

    if (!all)
        return;
    stop_accepting(all);
    for (enum phase phase = 0; phase < PHASES; phase++)
        drop_older(all, phase, 0);
    event_free(all->accept_again);
    event_free(all->sweep);
    free(all->listeners);
    free(all);
    *connections = NULL;
}
