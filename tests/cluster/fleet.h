/*
 * Three servers, each a namespace with a limiter and a daemon of its own, around a hub. The hub is
 * their gateway, runs Redis and the test, and owns every client's address.
 *
 *     hub  hN 10.0.N.1 ---- 10.0.N.2 eth0  server N
 */
#pragma once

#include "redis.h"

#define REDIS_ADDRESS HUB_ADDRESS
#define REDIS_URL     "redis://" REDIS_ADDRESS

enum server {
    A,
    B,
    C,
    SERVERS,
};

#define FLEET_SUITE(suite) TestSuite(suite, .init = fleet_open)

/* Makes the network and starts Redis. */
void fleet_open(void);

/* Gives the first `count` servers one policy and a daemon, and waits until they are connected. */
void fleet_start(int count, const char *policy);

/* Stops the daemons, which must end well. */
void fleet_stop(void);

void server_attach(enum server server, const char *policy);

/* Runs shell commands there, which must succeed. */
const char *on(enum server server, const char *commands);

/* Returns once it listens. Further options may follow the URL. */
void daemon_start(enum server server, const char *url);

/* The same for another build of the program. */
void daemon_start_as(const char *program, enum server server, const char *url);
void daemon_signal(enum server server, int signal);
struct outcome daemon_stop(enum server server, int signal);

/* Ends the daemon with a signal (0 if it has had one), unloads the limiter, and starts both anew.
 */
void server_reboot(enum server server, int signal, const char *policy);

/* What `status` says of Redis. */
const char *state_of(enum server server);

/* A sample in /metrics, by what follows "xdplimit_cluster_". */
long long metric(enum server server, const char *name);
void await_connected(enum server server, bool connected);

/* For the first `count` servers. */
void await_all_connected(int count);

/* Of requests under strict rules. A machine so loaded that Redis is late makes some. */
long long decided_alone(int count);

/* Drops all between a server and Redis, or ends that, and waits until the daemon knows. */
void partition(enum server server, bool cut);

/* Waits until each connected daemon has made `count` more rounds. */
void await_rounds(int count);

/* Waits for the rounds in which news must reach all: well under a second on an idle machine. */
void await_news(void);
