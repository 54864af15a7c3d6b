#include "cluster/connection.h"

#include <hiredis/adapters/libevent.h>
#include <netdb.h>
#include <signal.h>
#include <string.h>

#include "util/text.h"

enum {
    RETRY_TICKS = 3,
};

/* The resolver's thread uses all of this until it is done. */
struct lookup {
    struct gaicb request;
    struct addrinfo hints;
    char host[NI_MAXHOST];
};

static void enter(struct redis_connection *connection, enum connection_state state)
{
    connection->state = state;
    connection->ticks = 0;
}

static void go_down(struct redis_connection *connection, const char *fault)
{
    text_copy_printable(connection->fault, sizeof(connection->fault), fault);
    if (connection->context)
        connection->context->data = NULL;
    connection->context = NULL;
    enter(connection, CONNECTION_DOWN);
}

void connection_drop(struct redis_connection *connection, const char *fault)
{
    /* A reset, or the kernel would deliver what is queued whenever the network is back. */
    static const struct linger abort_on_close = {.l_onoff = 1};
    redisAsyncContext *context = connection->context;

    go_down(connection, fault);
    if (!context)
        return;
    setsockopt(context->c.fd, SOL_SOCKET, SO_LINGER, &abort_on_close, sizeof(abort_on_close));
    redisAsyncFree(context);
}

/* After a failure, hiredis frees the context itself. */
static void on_change(const redisAsyncContext *context, int status)
{
    if (context->data && status != REDIS_OK)
        go_down(context->data, context->c.errstr);
}

bool connection_accepts(struct redis_connection *connection, const redisReply *reply,
                        bool well_formed)
{
    if (!reply || !connection->context)
        return false;
    if (reply->type == REDIS_REPLY_ERROR) {
        /* A server that does not know a command quotes its arguments. */
        const char *password = connection->url.password;

        connection_drop(connection, password && strstr(reply->str, password)
                                        ? "Redis answers with an error"
                                        : reply->str);
    } else if (!well_formed) {
        connection_drop(connection, "the server does not answer as Redis does");
    }
    return connection->context;
}

static void on_login(redisAsyncContext *context, void *answer, void *argument)
{
    const redisReply *reply = answer;

    (void)context;
    if (reply && reply->type == REDIS_REPLY_ERROR)
        connection_drop(argument, "Redis refuses the user or the password in the URL");
}

static void on_select(redisAsyncContext *context, void *reply, void *connection)
{
    (void)context;
    connection_accepts(connection, reply, true);
}

static void on_script(redisAsyncContext *context, void *answer, void *argument)
{
    struct redis_connection *connection = argument;
    const redisReply *reply = answer;

    (void)context;
    if (!connection_accepts(connection, reply, reply && reply->type == REDIS_REPLY_STRING))
        return;
    text_copy(connection->digests[SCRIPTS - connection->greetings], SCRIPT_DIGEST_SIZE, reply->str);
    if (--connection->greetings)
        return;
    connection->serial++;
    enter(connection, CONNECTION_READY);
}

static void greet(struct redis_connection *connection, redisAsyncContext *context)
{
    const struct redis_url *url = &connection->url;

    connection->context = context;
    if (!context || context->err || redisLibeventAttach(context, connection->base) != REDIS_OK) {
        connection_drop(connection, context ? context->c.errstr : "out of memory");
        return;
    }
    context->data = connection;
    redisAsyncSetConnectCallback(context, on_change);
    redisAsyncSetDisconnectCallback(context, on_change);
    if (url->user)
        redisAsyncCommand(context, on_login, connection, "AUTH %s %s", url->user,
                          url->password ? url->password : "");
    else if (url->password)
        redisAsyncCommand(context, on_login, connection, "AUTH %s", url->password);
    if (url->database)
        redisAsyncCommand(context, on_select, connection, "SELECT %u", url->database);
    for (enum script script = 0; script < SCRIPTS; script++)
        redisAsyncCommand(context, on_script, connection, "SCRIPT LOAD %s", script_text(script));
    connection->greetings = SCRIPTS;
    enter(connection, CONNECTION_GREETING);
}

static void end_lookup(struct redis_connection *connection)
{
    if (connection->lookup->request.ar_result)
        freeaddrinfo(connection->lookup->request.ar_result);
    free(connection->lookup);
    connection->lookup = NULL;
}

static void start_lookup(struct redis_connection *connection)
{
    struct lookup *lookup = connection->lookup = allocate(1, sizeof(*lookup));
    struct gaicb *requests[] = {&lookup->request};

    text_copy(lookup->host, sizeof(lookup->host), connection->url.host);
    lookup->hints.ai_socktype = SOCK_STREAM;
    lookup->request = (struct gaicb){.ar_name = lookup->host, .ar_request = &lookup->hints};
    enter(connection, CONNECTION_RESOLVING);
    if (getaddrinfo_a(GAI_NOWAIT, requests, 1, NULL)) {
        end_lookup(connection);
        go_down(connection, "cannot start to resolve the host's name");
    }
}

/* glibc sets a lookup's result before it lets go of the lookup; only gai_cancel() tells that. */
static bool is_resolver_done(struct lookup *lookup)
{
    return gai_cancel(&lookup->request) != EAI_NOTCANCELED;
}

/* Each attempt takes the next of the host's addresses. */
static void finish_lookup(struct redis_connection *connection)
{
    int error = gai_error(&connection->lookup->request);
    char address[NI_MAXHOST];

    if (error == EAI_INPROGRESS || !is_resolver_done(connection->lookup)) {
        if (connection->ticks == PATIENCE_TICKS)
            text_copy(connection->fault, sizeof(connection->fault), "the name server is silent");
        return;
    }
    if (!error) {
        const struct addrinfo *first = connection->lookup->request.ar_result, *chosen = first;
        size_t count = 1;

        for (const struct addrinfo *other = first->ai_next; other; other = other->ai_next)
            count++;
        for (size_t skip = connection->attempts++ % count; skip && chosen->ai_next; skip--)
            chosen = chosen->ai_next;
        error = getnameinfo(chosen->ai_addr, chosen->ai_addrlen, address, sizeof(address), NULL, 0,
                            NI_NUMERICHOST);
    }
    end_lookup(connection);
    if (error)
        go_down(connection, gai_strerror(error));
    else
        greet(connection, redisAsyncConnect(address, connection->url.port));
}

static void dial(struct redis_connection *connection)
{
    if (connection->url.host)
        start_lookup(connection);
    else
        greet(connection, redisAsyncConnectUnix(connection->url.path));
}

void connection_tick(struct redis_connection *connection)
{
    connection->ticks++;
    if (connection->state == CONNECTION_DOWN && connection->ticks >= RETRY_TICKS)
        dial(connection);
    else if (connection->state == CONNECTION_RESOLVING)
        finish_lookup(connection);
    else if (connection->state == CONNECTION_GREETING && connection->ticks > PATIENCE_TICKS)
        connection_drop(connection, "Redis does not answer");
}

enum result connection_open(struct redis_connection *connection, struct event_base *base,
                            const char *url)
{
    *connection = (struct redis_connection){.base = base, .fault = "not connected yet"};
    TRY(redis_url_parse(url, &connection->url));
    /* hiredis sends with write(). */
    signal(SIGPIPE, SIG_IGN);
    dial(connection);
    return RESULT_OK;
}

void connection_close(struct redis_connection *connection)
{
    connection_drop(connection, "closed");
    /* A lookup that cannot be stopped keeps its memory until the program ends. */
    if (connection->lookup && is_resolver_done(connection->lookup))
        end_lookup(connection);
    redis_url_free(&connection->url);
}

struct query connection_script(const struct redis_connection *connection, enum script script,
                               size_t keys)
{
    struct query query = {0};

    query_add(&query, "EVALSHA");
    query_add(&query, connection->digests[script]);
    query_add_number(&query, keys);
    return query;
}

bool connection_send(struct redis_connection *connection, const struct query *query,
                     redisCallbackFn *callback, void *argument)
{
    return connection->state == CONNECTION_READY &&
           redisAsyncCommandArgv(connection->context, callback, argument, (int)query->count,
                                 (const char **)query->words, query->sizes) == REDIS_OK;
}
