#include "xdplimit_client.h"

#include <linux/sockios.h>
#include <ngx_event_connect.h>

#include "xdplimit_backlog.h"

/* The length has a fixed width, so that the body can be written first. */
#define HEAD_START  "POST /check-batch HTTP/1.1\r\nHost: xdplimit\r\nContent-Length: "
#define HEAD_FORMAT HEAD_START "%05uz\r\n\r\n"
#define HEAD_SIZE   (sizeof(HEAD_START "00000\r\n\r\n") - 1)

#define STATUS_OK      "HTTP/1.1 200 "
#define STATUS_REFUSED "HTTP/1.1 403 "
#define CONTENT_LENGTH "\r\nContent-Length: "

#define UNCONFIRMED "serve did not confirm their settlements"

enum {
    CONNECTIONS = 4,             /* so that a batch that awaits Redis does not hold up the next */
    EXTRA_PASSES = 2,            /* of the event loop, in which a batch may grow */
    MAX_BATCH_LINES = 256,       /* as in serve */
    MAX_RESPONSE_SIZE = 1 << 22, /* only the pages in use take memory */
    REMINDER_MS = 60000,         /* between lines in the log about one outage */
    MAX_REASON_SIZE = 256,

    MAX_BATCH_SETTLEMENTS = MAX_BATCH_LINES / 2, /* so that a backlog leaves room for checks */
    RETRY_MS = 100,
    OVERDUE_MS = 60000, /* for which a batch with settlements may outlast its timeout */
};

/* What the log has last been told. */
enum condition {
    SERVE_ANSWERS,
    SERVE_FAILS,
    SERVE_REFUSES, /* to believe the user that this worker runs as */
};

struct connection {
    struct xdplimit_client *client;
    ngx_peer_connection_t peer; /* peer.connection is NULL while it is closed */
    bool busy;                  /* a batch awaits its response */
    bool reused;
    bool overdue;
    ngx_queue_t settlements; /* the first lines of that batch */
    ngx_queue_t checks;      /* its other lines, but for those cancelled since */
    ngx_buf_t *output;
    ngx_buf_t *input;
};

struct xdplimit_client {
    ngx_addr_t *server;
    struct xdplimit_timeouts timeouts;
    ngx_queue_t unsent;
    ngx_event_t flush;
    ngx_uint_t extra_passes; /* so far */
    enum condition condition;
    ngx_msec_t logged_ms;
    bool stalled; /* since a timeout, checks fail at once and empty batches probe serve */
    struct connection connections[CONNECTIONS];

    struct xdplimit_backlog backlog;
    ngx_event_t retry; /* none is sent while its timer runs, which also keeps the worker alive */
    ngx_msec_t exiting_ms; /* spent on retries since the worker was told to end */
};

ngx_str_t xdplimit_split(ngx_str_t *rest, u_char separator)
{
    const u_char *found = memchr(rest->data, separator, rest->len);
    const ngx_str_t first = {found ? (size_t)(found - rest->data) : rest->len, rest->data};
    const size_t taken = first.len + (found != NULL);

    rest->data += taken;
    rest->len -= taken;
    return first;
}

static struct xdplimit_check *first_check(ngx_queue_t *queue)
{
    if (ngx_queue_empty(queue))
        return NULL;
    return ngx_queue_data(ngx_queue_head(queue), struct xdplimit_check, link);
}

static void unlink_check(struct xdplimit_check *check)
{
    if (!check->link.next)
        return;
    ngx_queue_remove(&check->link);
    check->link.next = NULL;
}

/* Posted, because resuming a request may submit or cancel other checks. */
static void complete(struct xdplimit_check *check, ngx_str_t answer)
{
    unlink_check(check);
    check->answer.data = answer.len ? ngx_pstrdup(check->pool, &answer) : NULL;
    check->answer.len = check->answer.data ? answer.len : 0;
    ngx_post_event(&check->done, &ngx_posted_events);
}

static void fail_checks(ngx_queue_t *queue)
{
    for (struct xdplimit_check *check; (check = first_check(queue));)
        complete(check, (ngx_str_t)ngx_null_string);
}

/* Posted events run at the end of the pass, when all of its requests have been read. */
static void schedule_flush(struct xdplimit_client *client)
{
    client->flush.log = ngx_cycle->log;
    ngx_post_event(&client->flush, &ngx_posted_events);
}

/* Whether the log should be told: of a change, and now and then of trouble that goes on. */
static bool note_condition(struct xdplimit_client *client, enum condition condition)
{
    if (condition == client->condition &&
        (condition == SERVE_ANSWERS || ngx_current_msec - client->logged_ms < REMINDER_MS))
        return false;
    client->condition = condition;
    client->logged_ms = ngx_current_msec;
    return true;
}

static void log_failure(struct xdplimit_client *client, ngx_err_t error, const char *cause)
{
    if (note_condition(client, SERVE_FAILS))
        ngx_log_error(NGX_LOG_ERR, ngx_cycle->log, error,
                      "xdplimit: requests are not checked, because serve at %V %s",
                      &client->server->name, cause);
}

/* Unlike an outage, this does not mend itself. */
static void log_refusal(struct xdplimit_client *client, ngx_str_t body)
{
    const ngx_str_t reason = xdplimit_split(&body, '\n');

    if (note_condition(client, SERVE_REFUSES))
        ngx_log_error(NGX_LOG_CRIT, ngx_cycle->log, 0,
                      "xdplimit: requests are not checked, because serve at %V refuses nginx: %*s",
                      &client->server->name, ngx_min(reason.len, (size_t)MAX_REASON_SIZE),
                      reason.data);
}

static void retry_later(struct xdplimit_client *client)
{
    client->retry.log = ngx_cycle->log;
    if (!ngx_queue_empty(&client->backlog.unsent) && !client->retry.timer_set)
        ngx_add_timer(&client->retry, RETRY_MS);
}

/* A worker that is to end waits as long as a request would for serve to start. */
static void retry(ngx_event_t *event)
{
    struct xdplimit_client *client = event->data;

    if (ngx_exiting && (client->exiting_ms += RETRY_MS) > client->timeouts.start)
        xdplimit_backlog_drop(&client->backlog, &client->backlog.unsent,
                              "this worker ends before serve is back");
    schedule_flush(client);
}

static void put_back(ngx_queue_t *sent, ngx_queue_t *unsent)
{
    while (!ngx_queue_empty(sent)) {
        ngx_queue_t *last = ngx_queue_last(sent);

        ngx_queue_remove(last);
        ngx_queue_insert_head(unsent, last);
    }
}

static void disconnect(struct connection *connection)
{
    if (connection->peer.connection)
        ngx_close_connection(connection->peer.connection);
    connection->peer.connection = NULL;
    connection->busy = connection->reused = connection->overdue = false;
}

static void give_up_checks(struct connection *connection, ngx_err_t error, const char *cause)
{
    struct xdplimit_client *client = connection->client;

    log_failure(client, error, cause);
    client->stalled = error == NGX_ETIMEDOUT;
    fail_checks(&connection->checks);
    if (client->stalled)
        fail_checks(&client->unsent);
    schedule_flush(client);
}

static void fail(struct connection *connection, ngx_err_t error, const char *cause)
{
    give_up_checks(connection, error, cause);
    xdplimit_backlog_drop(&connection->client->backlog, &connection->settlements, UNCONFIRMED);
    disconnect(connection);
}

/* Only the response can tell whether settlements were taken, so their connection stays open. */
static void on_timeout(struct connection *connection)
{
    ngx_event_t *timer = connection->peer.connection->read;

    if (connection->overdue || ngx_queue_empty(&connection->settlements)) {
        fail(connection, NGX_ETIMEDOUT, "does not answer");
        return;
    }
    give_up_checks(connection, NGX_ETIMEDOUT, "does not answer");
    connection->overdue = true;
    timer->timedout = 0;
    ngx_add_timer(timer, OVERDUE_MS);
}

/*
 * A socket that is closed with bytes unread sends a reset, and one that was closed before they came
 * never acknowledges them. After any other end, serve may have died between acting and answering.
 */
static bool was_never_read(const struct connection *connection, ngx_err_t error)
{
    int unacknowledged = 0;

    if (connection->input->last != connection->input->start)
        return false;
    return error || connection->output->pos != connection->output->last ||
           (ioctl(connection->peer.connection->fd, SIOCOUTQ, &unacknowledged) == 0 &&
            unacknowledged);
}

/* serve closes idle connections, and restarts. A batch that crossed with that was never read. */
static void on_closed(struct connection *connection, ngx_err_t error)
{
    struct xdplimit_client *client = connection->client;

    if (connection->busy && was_never_read(connection, error))
        put_back(&connection->settlements, &client->backlog.unsent);
    if (connection->busy &&
        (!connection->reused || connection->input->last != connection->input->start)) {
        retry_later(client);
        fail(connection, error, error ? "cannot be reached" : "closed the connection");
        return;
    }
    xdplimit_backlog_drop(&client->backlog, &connection->settlements, UNCONFIRMED);
    put_back(&connection->checks, &client->unsent);
    disconnect(connection);
    schedule_flush(client);
}

static bool has_status(const ngx_buf_t *input, const char *start)
{
    return ngx_strncmp(input->start, start, strlen(start)) == 0;
}

/* NGX_OK with the body, NGX_AGAIN while more is to come, or NGX_ERROR. */
static ngx_int_t parse_response(const ngx_buf_t *input, ngx_str_t *body)
{
    const size_t size = input->last - input->start;
    u_char *blank = memmem(input->start, size, "\r\n\r\n", 4);

    if (!blank)
        return NGX_AGAIN;

    u_char *field =
        memmem(input->start, blank - input->start, CONTENT_LENGTH, strlen(CONTENT_LENGTH));

    if (!field || !(has_status(input, STATUS_OK) || has_status(input, STATUS_REFUSED)))
        return NGX_ERROR;
    field += strlen(CONTENT_LENGTH);

    const ssize_t length = ngx_atosz(field, ngx_strlchr(field, input->last, '\r') - field);

    *body = (ngx_str_t){input->last - (blank + 4), blank + 4};
    if (length == NGX_ERROR || body->len > (size_t)length)
        return NGX_ERROR;
    return body->len == (size_t)length ? NGX_OK : NGX_AGAIN;
}

static void finish_settlements(struct connection *connection, ngx_str_t *body)
{
    struct xdplimit_client *client = connection->client;

    while (!ngx_queue_empty(&connection->settlements)) {
        ngx_str_t answer = xdplimit_split(body, '\n');
        const ngx_str_t status = xdplimit_split(&answer, '\t');

        if (xdplimit_backlog_confirm(&client->backlog, &connection->settlements,
                                     ngx_atoi(status.data, status.len)))
            retry_later(client);
    }
}

static void finish_batch(struct connection *connection, ngx_str_t body)
{
    struct xdplimit_client *client = connection->client;
    ngx_event_t *timer = connection->peer.connection->read;
    struct xdplimit_check *check;

    if (has_status(connection->input, STATUS_REFUSED)) {
        log_refusal(client, body);
        fail_checks(&connection->checks);
    } else if (note_condition(client, SERVE_ANSWERS)) {
        ngx_log_error(NGX_LOG_NOTICE, ngx_cycle->log, 0, "xdplimit: serve at %V answers again",
                      &client->server->name);
    }
    finish_settlements(connection, &body);
    for (ngx_uint_t position = 0; (check = first_check(&connection->checks)); position++) {
        const ngx_str_t answer = xdplimit_split(&body, '\n');

        if (check->position == position)
            complete(check, answer);
    }
    if (timer->timer_set)
        ngx_del_timer(timer);
    timer->timedout = 0;
    connection->input->last = connection->input->start;
    connection->busy = connection->overdue = false;
    connection->reused = true;
    client->stalled = false;
    schedule_flush(client);
}

/* False once the connection is closed. */
static bool receive(struct connection *connection)
{
    ngx_connection_t *c = connection->peer.connection;
    ngx_buf_t *input = connection->input;
    const ssize_t size = c->recv(c, input->last, input->end - input->last);
    ngx_str_t body;

    if (size == NGX_AGAIN)
        return true;
    if (size <= 0 || !connection->busy) {
        on_closed(connection, size == NGX_ERROR ? ngx_socket_errno : 0);
        return false;
    }
    input->last += size;

    const ngx_int_t parsed = parse_response(input, &body);

    if (parsed == NGX_OK) {
        finish_batch(connection, body);
    } else if (parsed == NGX_ERROR || input->last == input->end) {
        fail(connection, 0, "is another program, or older than this module");
        return false;
    }
    return true;
}

static void on_readable(ngx_event_t *event)
{
    ngx_connection_t *c = event->data;
    struct connection *connection = c->data;

    /* If it is this worker that fell behind, the response is there to be read. */
    if (event->timedout) {
        event->ready = 1;
        event->available = -1;
    }
    while (event->ready)
        if (!receive(connection))
            return;
    if (event->timedout)
        on_timeout(connection);
    else if (ngx_handle_read_event(event, 0) != NGX_OK)
        fail(connection, 0, "cannot be polled");
}

static void on_writable(ngx_event_t *event)
{
    ngx_connection_t *c = event->data;
    struct connection *connection = c->data;
    ngx_buf_t *output = connection->output;

    while (output->pos < output->last) {
        const ssize_t size = c->send(c, output->pos, output->last - output->pos);

        if (size == NGX_AGAIN)
            break;
        if (size == NGX_ERROR) {
            on_closed(connection, ngx_socket_errno);
            return;
        }
        output->pos += size;
    }
    if (ngx_handle_write_event(event, 0) != NGX_OK)
        fail(connection, 0, "cannot be polled");
}

static bool connect_to_serve(struct connection *connection)
{
    ngx_addr_t *server = connection->client->server;

    connection->peer = (ngx_peer_connection_t){
        .sockaddr = server->sockaddr,
        .socklen = server->socklen,
        .name = &server->name,
        .get = ngx_event_get_peer,
        .log = ngx_cycle->log,
        .log_error = NGX_ERROR_INFO, /* log_failure() tells of an outage */
    };

    const ngx_int_t result = ngx_event_connect_peer(&connection->peer);
    ngx_connection_t *c = connection->peer.connection;

    if (result != NGX_OK && result != NGX_AGAIN)
        return false;
    c->data = connection;
    c->read->handler = on_readable;
    c->write->handler = on_writable;
    ngx_tcp_nodelay(c);
    return true;
}

static bool has_settlements_to_send(struct xdplimit_client *client)
{
    return !ngx_queue_empty(&client->backlog.unsent) && !client->retry.timer_set &&
           !client->stalled;
}

static void send_batch(struct connection *connection)
{
    struct xdplimit_client *client = connection->client;
    ngx_connection_t *c = connection->peer.connection;
    ngx_buf_t *output = connection->output;

    output->pos = output->start;
    output->last = output->start + HEAD_SIZE;

    size_t room = MAX_BATCH_LINES;

    /* They go first, so that a client's next request meets what its last one cost. */
    if (has_settlements_to_send(client))
        room -= xdplimit_backlog_write(&client->backlog, &connection->settlements, output,
                                       MAX_BATCH_SETTLEMENTS);
    for (ngx_uint_t position = 0; position < room; position++) {
        struct xdplimit_check *check = first_check(&client->unsent);

        if (!check || check->line.len > (size_t)(output->end - output->last))
            break;
        output->last = ngx_cpymem(output->last, check->line.data, check->line.len);
        check->position = position;
        ngx_queue_remove(&check->link);
        ngx_queue_insert_tail(&connection->checks, &check->link);
    }
    ngx_sprintf(output->start, HEAD_FORMAT, (size_t)(output->last - output->start) - HEAD_SIZE);
    connection->input->last = connection->input->start;
    connection->busy = true;

    /* nginx's clock stands still during a pass, and a long one must not count against serve. */
    ngx_time_update();
    /* A worker that is shutting down need not wait for a probe. */
    c->read->cancelable = output->last == output->start + HEAD_SIZE;
    ngx_add_timer(c->read, connection->reused
                               ? client->timeouts.answer
                               : ngx_max(client->timeouts.answer, client->timeouts.start));
    on_writable(c->write);
}

static bool is_any_busy(const struct xdplimit_client *client)
{
    for (size_t i = 0; i < CONNECTIONS; i++)
        if (client->connections[i].busy)
            return true;
    return false;
}

static bool has_batch_to_send(struct xdplimit_client *client)
{
    if (client->stalled)
        return !is_any_busy(client);
    return !ngx_queue_empty(&client->unsent) || has_settlements_to_send(client);
}

/* An open one if it can: nginx may have none to spare. NULL if all are busy, or none opens. */
static struct connection *find_idle(struct xdplimit_client *client)
{
    struct connection *closed = NULL;

    for (size_t i = 0; i < CONNECTIONS; i++) {
        struct connection *connection = &client->connections[i];

        if (!connection->peer.connection)
            closed = connection;
        else if (!connection->busy)
            return connection;
    }
    return closed && connect_to_serve(closed) ? closed : NULL;
}

/* A batch costs far more than a check, so first read what else is ready. These passes never sleep.
 */
static bool postpone_flush(struct xdplimit_client *client)
{
    ngx_event_t *event = &client->flush;

    if (ngx_queue_empty(&client->unsent) || client->extra_passes++ == EXTRA_PASSES) {
        client->extra_passes = 0;
        if (event->timer_set)
            ngx_del_timer(event);
        return false;
    }
    ngx_post_event(event, &ngx_posted_next_events);
    /* A worker that is shutting down stays only for timers. */
    ngx_add_timer(event, client->timeouts.answer);
    return true;
}

/* What is left unsent goes when a busy connection has its response, or fails. */
static void flush(ngx_event_t *event)
{
    struct xdplimit_client *client = event->data;

    if (postpone_flush(client))
        return;
    while (has_batch_to_send(client)) {
        struct connection *connection = find_idle(client);

        if (connection) {
            send_batch(connection);
            continue;
        }
        if (!is_any_busy(client)) {
            log_failure(client, 0, "cannot be reached");
            client->stalled = false;
            fail_checks(&client->unsent);
            retry_later(client);
        }
        return;
    }
    if (client->stalled)
        retry_later(client);
}

void xdplimit_check_submit(struct xdplimit_client *client, struct xdplimit_check *check)
{
    if (client->stalled) {
        complete(check, (ngx_str_t)ngx_null_string);
        return;
    }
    ngx_queue_insert_tail(&client->unsent, &check->link);
    schedule_flush(client);
}

void xdplimit_settlement_submit(struct xdplimit_client *client, ngx_str_t fields, ngx_int_t delta,
                                ngx_msec_t charged_ms)
{
    xdplimit_backlog_add(&client->backlog, fields, delta, charged_ms);
    schedule_flush(client);
    /* A worker that is shutting down stays only for timers. */
    if (ngx_exiting)
        ngx_add_timer(&client->flush, RETRY_MS);
}

void xdplimit_check_cancel(struct xdplimit_check *check)
{
    unlink_check(check);
    if (check->done.posted) {
        ngx_delete_posted_event(&check->done);
    }
    if (check->done.timer_set)
        ngx_del_timer(&check->done);
}

struct xdplimit_client *xdplimit_client_new(ngx_pool_t *pool, ngx_addr_t *server,
                                            struct xdplimit_timeouts timeouts)
{
    struct xdplimit_client *client = ngx_pcalloc(pool, sizeof(*client));

    if (!client)
        return NULL;
    client->server = server;
    client->timeouts = timeouts;
    client->flush.handler = flush;
    client->flush.data = client;
    client->retry.handler = retry;
    client->retry.data = client;
    ngx_queue_init(&client->unsent);
    ngx_queue_init(&client->backlog.unsent);
    for (size_t i = 0; i < CONNECTIONS; i++) {
        struct connection *connection = &client->connections[i];

        connection->client = client;
        connection->output = ngx_create_temp_buf(pool, HEAD_SIZE + XDPLIMIT_MAX_BATCH_SIZE);
        connection->input = ngx_create_temp_buf(pool, MAX_RESPONSE_SIZE);
        ngx_queue_init(&connection->settlements);
        ngx_queue_init(&connection->checks);
        if (!connection->output || !connection->input)
            return NULL;
    }
    return client;
}

void xdplimit_client_close(struct xdplimit_client *client)
{
    xdplimit_backlog_drop(&client->backlog, &client->backlog.unsent, "nginx was stopped at once");
    for (size_t i = 0; i < CONNECTIONS; i++)
        disconnect(&client->connections[i]);
}
