#include "redis.h"

#include <signal.h>

static struct process server;
static redisContext *client;

static bool connects(void)
{
    redisFree(client);
    client = redisConnectUnix(REDIS_SOCKET);
    return client && !client->err;
}

void redis_start(const char *environment)
{
    server = process_start(text("%s exec %s --unixsocket " REDIS_SOCKET
                                " --protected-mode no --save '' --dir /run",
                                environment, getenv("REDIS") ?: "redis-server"),
                           false);
    AWAIT(connects());
}

void redis_signal(int signal)
{
    MUST(kill(server.pid, signal) == 0);
}

void redis_kill(void)
{
    redis_signal(SIGKILL);
    process_finish(server);
}

/* Asserts only on failure: Criterion's reports are slow. */
static redisReply *checked(redisReply *reply)
{
    if (!reply || reply->type == REDIS_REPLY_ERROR)
        cr_assert_fail("Redis: %s", reply ? reply->str : client->errstr);
    return reply;
}

redisReply *redis_ask(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    redisReply *reply = redisvCommand(client, format, arguments);
    va_end(arguments);
    return checked(reply);
}

redisReply *redis_ask_query(const struct query *query)
{
    return checked(
        redisCommandArgv(client, (int)query->count, (const char **)query->words, query->sizes));
}

long long redis_do(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_REPLY redisReply *reply = checked(redisvCommand(client, format, arguments));
    va_end(arguments);
    return reply->integer;
}

void reply_free(redisReply **reply)
{
    freeReplyObject(*reply);
}

const char *redis_lasting_keys(void)
{
    AUTO_REPLY redisReply *keys = redis_ask("KEYS *");
    const char *lasting = "";

    cr_assert(keys->elements > 0, "Redis is empty");
    for (size_t i = 0; i < keys->elements; i++)
        if (redis_do("PTTL %s", keys->element[i]->str) == -1)
            lasting = text("%s%s ", lasting, keys->element[i]->str);
    return lasting;
}
