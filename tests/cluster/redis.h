/* The test's own Redis, which listens in the lab's first namespace and on a Unix socket. */
#pragma once

#include "cluster/names.h"
#include "cluster/query.h"
#include "e2e/harness.h"

#define REDIS_SOCKET "/run/redis.sock"

#define KEY_LOG     KEY_PREFIX NAME_LOG
#define KEY_BANS    KEY_PREFIX NAME_BANS
#define KEY_ENDLESS KEY_PREFIX NAME_ENDLESS

/* Waits for a condition. Only a failing test waits long. */
#define AWAIT(condition)                                                                           \
    for (int waited_ms = 0; !(condition); waited_ms += 20) {                                       \
        if (waited_ms > 3 * patience_ms())                                                         \
            cr_assert_fail("never came true: %s", #condition);                                     \
        usleep(20000);                                                                             \
    }

#define AUTO_REPLY CLEANUP(reply_free)

/* `environment` is "" or assignments for a shell. */
void redis_start(const char *environment);
void redis_kill(void);
void redis_signal(int signal);

/* These take hiredis's formats. An error from Redis fails the test. */
redisReply *redis_ask(const char *format, ...);
redisReply *redis_ask_query(const struct query *query);
long long redis_do(const char *format, ...); /* returns an integer reply */

void reply_free(redisReply **reply);

/* The names of the keys with no expiry, each followed by a space. */
const char *redis_lasting_keys(void);
