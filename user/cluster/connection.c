#include "cluster/connection.h"

#include <errno.h>
#include <netdb.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/un.h>

#include "cluster/names.h"
#include "util/memory.h"
#include "util/text.h"
#include "util/uptime.h"

#define EMBED(name, path)                                                                          \
    extern const char(name)[];                                                                     \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection")

EMBED(round_lua, "user/cluster/round.lua");
EMBED(strict_lua, "user/cluster/strict.lua");

const char *script_text(enum script script)
{
    return script == SCRIPT_ROUND ? round_lua : strict_lua;
}

/* Resolving a host's name without waiting. */

struct lookup;

/* The resolver's thread uses all of this until it is done. */
struct lookup {
    struct gaicb request;
    struct addrinfo hints;
    char host[NI_MAXHOST];
    char port[sizeof("65535")];
};

/* NULL if it cannot be started. */
static struct lookup *lookup_start(const char *host, uint16_t port)
{
    struct lookup *lookup = allocate(1, sizeof(*lookup));
    struct gaicb *requests[] = {&lookup->request};

    text_copy(lookup->host, sizeof(lookup->host), host);
    snprintf(lookup->port, sizeof(lookup->port), "%u", port);
    lookup->hints = (struct addrinfo){.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    lookup->request = (struct gaicb){
        .ar_name = lookup->host, .ar_service = lookup->port, .ar_request = &lookup->hints};
    if (!getaddrinfo_a(GAI_NOWAIT, requests, 1, NULL))
        return lookup;
    free(lookup);
    return NULL;
}

/* glibc sets a lookup's result before it lets go of the lookup; only gai_cancel() tells that. */
static bool is_let_go(struct lookup *lookup)
{
    return gai_cancel(&lookup->request) != EAI_NOTCANCELED;
}

static bool lookup_is_done(struct lookup *lookup)
{
    return gai_error(&lookup->request) != EAI_INPROGRESS && is_let_go(lookup);
}

/* Of one that is done: its addresses in `turn`, or NULL and the fault. */
static const struct addrinfo *lookup_address(struct lookup *lookup, uint64_t turn,
                                             const char **fault)
{
    const int error = gai_error(&lookup->request);
    const struct addrinfo *chosen = lookup->request.ar_result;
    size_t count = 1;

    if (error) {
        *fault = gai_strerror(error);
        return NULL;
    }
    for (const struct addrinfo *other = chosen->ai_next; other; other = other->ai_next)
        count++;
    for (size_t skip = turn % count; skip && chosen->ai_next; skip--)
        chosen = chosen->ai_next;
    return chosen;
}

/* One that cannot be stopped keeps its memory until the program ends. */
static void lookup_free(struct lookup **lookup)
{
    if (!*lookup || !is_let_go(*lookup))
        return;
    if ((*lookup)->request.ar_result)
        freeaddrinfo((*lookup)->request.ar_result);
    free(*lookup);
    *lookup = NULL;
}

enum {
    RETRY_TICKS = 3,
    LOOKUP_POLL_MS = 2,
    MOST_REDIRECTIONS = 3,
};

struct command {
    STAILQ_ENTRY(command) next;
    reply_callback callback;
    void *argument;
    char *bytes;
    size_t size;
    bool is_repeated;
};

static void dial(struct redis_connection *connection);

static void enter(struct redis_connection *connection, enum connection_state state)
{
    connection->state = state;
    connection->ticks = 0;
}

static void put(struct redis_connection *connection, struct command *command)
{
    STAILQ_INSERT_TAIL(&connection->unanswered, command, next);
    stream_write(&connection->stream, command->bytes, command->size);
}

static bool send_query(struct redis_connection *connection, const struct query *query,
                       reply_callback callback, void *argument)
{
    char *bytes = NULL;
    const int size = redisFormatCommandArgv(&bytes, (int)query->count, (const char **)query->words,
                                            query->sizes);

    if (size < 0)
        return false;

    struct command *command = allocate(1, sizeof(*command));

    *command = (struct command){
        .callback = callback, .argument = argument, .bytes = bytes, .size = (size_t)size};
    put(connection, command);
    return true;
}

/* `words` ends with NULL. */
static void send_words(struct redis_connection *connection, reply_callback callback,
                       const char *const words[])
{
    AUTO_QUERY struct query query = {0};

    for (; *words; words++)
        query_add(&query, *words);
    send_query(connection, &query, callback, connection);
}

static struct command *take_oldest(struct redis_connection *connection)
{
    struct command *command = STAILQ_FIRST(&connection->unanswered);

    if (command)
        STAILQ_REMOVE_HEAD(&connection->unanswered, next);
    return command;
}

static void conclude(struct command *command, const redisReply *reply)
{
    if (command->callback)
        command->callback(reply, command->argument);
    redisFreeCommand(command->bytes);
    free(command);
}

void connection_drop(struct redis_connection *connection, const char *fault)
{
    text_copy_printable(connection->fault, sizeof(connection->fault), fault);
    enter(connection, CONNECTION_DOWN);
    connection->is_proven = false;
    stream_close(&connection->stream);
    for (struct command *command; (command = take_oldest(connection));)
        conclude(command, NULL);
}

static bool is_error(const redisReply *reply, const char *code)
{
    return reply && reply->type == REDIS_REPLY_ERROR && !strncmp(reply->str, code, strlen(code));
}

static void end_with_error(struct redis_connection *connection, const char *error)
{
    const char *password = connection->url.password;
    struct node node;

    if (!node_from_redirection(error, &connection->node, &node)) {
        /* The script's digest and line tell an operator nothing. */
        const char *place = strstr(error, " script: ") ?: strchr(error, '\0');
        AUTO_FREE char *cause = format_text("%.*s", (int)(place - error), error);

        /* A server that does not know a command quotes its arguments. */
        connection_drop(connection, password && strstr(error, password)
                                        ? "Redis answers with an error"
                                        : cause);
        return;
    }
    connection_drop(connection, "Redis Cluster sends us to another node");
    connection->node = node;
    if (connection->redirections++ < MOST_REDIRECTIONS)
        dial(connection);
}

bool connection_accepts(struct redis_connection *connection, const redisReply *reply,
                        bool well_formed)
{
    if (!reply || !connection->stream.buffer)
        return false;
    if (reply->type == REDIS_REPLY_ERROR)
        end_with_error(connection, reply->str);
    else if (!well_formed)
        connection_drop(connection, "the server does not answer as Redis does");
    return connection->stream.buffer;
}

static void on_script(const redisReply *reply, void *argument)
{
    struct redis_connection *connection = argument;

    if (connection_accepts(connection, reply, reply && reply->type == REDIS_REPLY_STRING))
        text_copy(connection->digests[SCRIPTS - connection->scripts_due--], SCRIPT_DIGEST_SIZE,
                  reply->str);
}

static void load_scripts(struct redis_connection *connection)
{
    connection->scripts_due = SCRIPTS;
    for (enum script script = 0; script < SCRIPTS; script++)
        send_words(connection, on_script,
                   (const char *[]){"SCRIPT", "LOAD", script_text(script), NULL});
}

static void on_reply(void *argument, const redisReply *reply)
{
    struct redis_connection *connection = argument;
    struct command *command = take_oldest(connection);

    if (!command) {
        /* As a Redis with too many clients says, unasked. */
        connection_accepts(connection, reply, false);
    } else if (is_error(reply, "NOSCRIPT") && !command->is_repeated) {
        if (!connection->scripts_due)
            load_scripts(connection);
        command->is_repeated = true;
        put(connection, command);
    } else {
        conclude(command, reply);
    }
}

static void on_login(const redisReply *reply, void *connection)
{
    if (is_error(reply, ""))
        connection_drop(connection, "Redis refuses the user or the password in the URL");
}

static void on_select(const redisReply *reply, void *connection)
{
    connection_accepts(connection, reply, true);
}

/* A proxy in front of shards, or a user without the right, gets an error and needs no nodes. */
static void on_slots(const redisReply *reply, void *argument)
{
    struct redis_connection *connection = argument;

    nodes_learn(&connection->nodes, reply, &connection->node);
}

static void on_probe(const redisReply *reply, void *argument);

/* Tries whether a script may use our keys here. Not every service that shards says that it does. */
static void probe(struct redis_connection *connection)
{
    AUTO_QUERY struct query query = {0};

    query_add(&query, "EVAL");
    query_add(&query, "return 1");
    query_add_number(&query, 2);
    connection_add_key(connection, &query, NAME_LOG);
    connection_add_key(connection, &query, NAME_BANS);
    send_query(connection, &query, on_probe, connection);
}

static void on_probe(const redisReply *reply, void *argument)
{
    struct redis_connection *connection = argument;

    if (!connection->is_sharded && is_error(reply, "") && strstr(reply->str, "CROSSSLOT")) {
        connection->is_sharded = true;
        send_words(connection, on_slots, (const char *[]){"CLUSTER", "SLOTS", NULL});
        probe(connection);
    } else if (connection_accepts(connection, reply, true)) {
        connection->redirections = 0;
        enter(connection, CONNECTION_READY);
        connection->on_ready(connection->argument);
    }
}

static void greet(void *argument)
{
    struct redis_connection *connection = argument;
    const struct redis_url *url = &connection->url;
    AUTO_FREE char *database = format_text("%u", url->database);

    if (url->user)
        send_words(connection, on_login,
                   (const char *[]){"AUTH", url->user, url->password ?: "", NULL});
    else if (url->password)
        send_words(connection, on_login, (const char *[]){"AUTH", url->password, NULL});
    if (url->database)
        send_words(connection, on_select, (const char *[]){"SELECT", database, NULL});
    load_scripts(connection);
    connection->is_sharded = false;
    probe(connection);
}

static void on_end(void *connection, const char *fault)
{
    connection_drop(connection, fault);
}

static void connect_to(struct redis_connection *connection, const void *address, socklen_t size)
{
    enter(connection, CONNECTION_GREETING);
    if (!stream_connect(&connection->stream, address, size))
        connection_drop(connection, strerror(errno));
}

static void poll_lookup(evutil_socket_t fd, short events, void *argument)
{
    struct redis_connection *connection = argument;
    const struct timeval pause = timeval_of_ms(connection->ticks ? TICK_MS : LOOKUP_POLL_MS);
    const char *fault = "";

    (void)fd;
    (void)events;
    if (!lookup_is_done(connection->lookup)) {
        if (connection->ticks >= PATIENCE_TICKS)
            text_copy(connection->fault, sizeof(connection->fault), "the name server is silent");
        evtimer_add(connection->lookup_poll, &pause);
        return;
    }

    const struct addrinfo *address = lookup_address(
        connection->lookup, (connection->attempts - 1) / (connection->nodes.count + 1), &fault);

    if (address)
        connect_to(connection, address->ai_addr, address->ai_addrlen);
    else
        connection_drop(connection, fault);
    lookup_free(&connection->lookup);
}

static void dial(struct redis_connection *connection)
{
    struct sockaddr_un local = {.sun_family = AF_UNIX};

    if (!*connection->node.host) {
        text_copy(local.sun_path, sizeof(local.sun_path), connection->url.path);
        connect_to(connection, &local, sizeof(local));
    } else if ((connection->lookup = lookup_start(connection->node.host, connection->node.port))) {
        enter(connection, CONNECTION_RESOLVING);
        event_active(connection->lookup_poll, EV_TIMEOUT, 0);
    } else {
        connection_drop(connection, "cannot start to resolve the host's name");
    }
}

/* Attempts take turns at the URL's host and the nodes that it has named, and at their addresses. */
static void attempt(struct redis_connection *connection)
{
    const size_t turn = connection->attempts++ % (connection->nodes.count + 1);

    connection->redirections = 0;
    connection->node.port = connection->url.port;
    text_copy(connection->node.host, NODE_HOST_SIZE, connection->url.host ?: "");
    if (turn)
        connection->node = connection->nodes.items[turn - 1];
    dial(connection);
}

void connection_retry(struct redis_connection *connection)
{
    if (connection->state == CONNECTION_DOWN)
        attempt(connection);
}

void connection_tick(struct redis_connection *connection)
{
    connection->ticks++;
    if (connection->state == CONNECTION_DOWN && connection->ticks >= RETRY_TICKS)
        attempt(connection);
    else if (connection->state == CONNECTION_GREETING && connection->ticks > PATIENCE_TICKS)
        connection_drop(connection, connection->stream.tls && connection->stream.buffer
                                        ? "Redis does not answer over TLS"
                                        : "Redis does not answer");
}

enum result connection_open(struct redis_connection *connection, struct event_base *base,
                            const char *url, const char *ca_file)
{
    *connection = (struct redis_connection){
        .base = base,
        .lookup_poll = evtimer_new(base, poll_lookup, connection),
        .stream = {base, .owner = {greet, on_reply, on_end, connection}},
        .fault = "not connected yet",
    };
    STAILQ_INIT(&connection->unanswered);
    TRY(redis_url_parse(url, &connection->url));
    if (ca_file && !connection->url.has_tls)
        return BAD_INPUT("--redis-ca is for TLS, which the Redis URL does not ask for; begin the "
                         "URL with rediss://");
    if (connection->url.has_tls)
        TRY(tls_open(ca_file, &connection->stream.tls));
    connection->stream.names = (struct tls_names){connection->url.host, connection->node.host};
    /* libevent and OpenSSL send with write(). */
    signal(SIGPIPE, SIG_IGN);
    attempt(connection);
    return RESULT_OK;
}

void connection_close(struct redis_connection *connection)
{
    connection_drop(connection, "closed");
    event_free(connection->lookup_poll);
    lookup_free(&connection->lookup);
    SSL_CTX_free(connection->stream.tls);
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

void connection_add_key(const struct redis_connection *connection, struct query *query,
                        const char *name)
{
    query_add_joined(query, connection->is_sharded ? SHARDED_KEY_PREFIX : KEY_PREFIX, name);
}

bool connection_send(struct redis_connection *connection, const struct query *query,
                     reply_callback callback, void *argument)
{
    return connection->state == CONNECTION_READY &&
           send_query(connection, query, callback, argument);
}
