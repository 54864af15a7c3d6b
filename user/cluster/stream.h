/* Redis's protocol over one socket, with or without TLS. hiredis 0.14 has no TLS of its own. */
#pragma once

#include <event2/bufferevent.h>
#include <hiredis/hiredis.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include "util/error.h"

/* TLS to Redis. Both the certificate's chain and its name are always checked. */

/* The server must have a certificate for one of these, each a host name or an address. */
struct tls_names {
    const char *configured; /* in the URL */
    const char *node;       /* the same, or what Redis Cluster calls one of its nodes */
};

/* Trusts the authorities in `ca_file` alone, or the system's if that is NULL. */
enum result tls_open(const char *ca_file, SSL_CTX **context);

/* Any of these may close the stream. After `on_end` one must. */
struct stream_owner {
    void (*on_open)(void *argument);
    void (*on_reply)(void *argument, const redisReply *reply);
    void (*on_end)(void *argument, const char *fault);
    void *argument;
};

/* To begin, set the first three fields, and zero the rest. */
struct stream {
    struct event_base *base;
    struct stream_owner owner;
    SSL_CTX *tls; /* or NULL */
    struct tls_names names;

    struct event *connecting;
    struct bufferevent *buffer;
    redisReader *reader;
};

/* False, with errno set, if it fails at once. Close it even then. */
bool stream_connect(struct stream *stream, const struct sockaddr *address, socklen_t size);

/* Only once it is open. */
void stream_write(struct stream *stream, const char *bytes, size_t size);

void stream_close(struct stream *stream);
