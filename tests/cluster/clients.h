/* Clients of the fleet. What gets through is counted behind the limiter. */
#pragma once

#include "fleet.h"

#define PAYLOAD_SIZE 72 /* makes an IPv4 packet of 100 bytes */

/* How many of `count` datagrams arrive at a server's socket. */
unsigned arrivals(enum server server, const char *from, uint16_t port, unsigned count);

/* Likewise for one datagram from each of `count` addresses from 100.64.0.0 on. */
unsigned arrivals_from_many(enum server server, uint16_t port, unsigned count);

/* Whether a datagram to a port that no rule names is dropped. */
bool is_shut_out(enum server server, const char *from);

bool is_listening(enum server server);

/* Sends a request to a server's daemon. Each of `headers` ends with CRLF. */
int http_begin(enum server server, const char *path, const char *headers);

void settle_at(enum server server, const char *headers, int correction);

/* The whole response, which lasts until the test ends. */
const char *http_finish(int fd);

/* For /check, and the `rest` of a path. `key` may be NULL. */
int check_at(enum server server, const char *rest, const char *client, const char *key);
int check_begin(enum server server, const char *client, const char *key);
bool check_is_served(int fd);

/* How many of `count` requests, one after the other, are served. */
unsigned served(enum server server, const char *client, const char *key, unsigned count);
unsigned served_at(enum server server, const char *rest, const char *client, const char *key,
                   unsigned count);

/* The number in a header, which the response must have. */
long long header_of(const char *response, const char *name);

/* What Redis says is left of a client's tightest budget on a route. It charges nothing. */
long long left_at(enum server server, const char *route, const char *client, const char *key);
