/* TLS to Redis. Both the certificate's chain and its name are always checked. */
#pragma once

#include <openssl/ssl.h>

#include "util/error.h"

/* The server must have a certificate for one of these, each a host name or an address. */
struct tls_names {
    const char *configured; /* in the URL */
    const char *node;       /* the same, or what Redis Cluster calls one of its nodes */
};

/* Trusts the authorities in `ca_file` alone, or the system's if that is NULL. */
enum result tls_open(const char *ca_file, SSL_CTX **context);

/* `names` must outlast the handshake. */
SSL *tls_begin(SSL_CTX *context, const struct tls_names *names);

/* Why a session failed, given OpenSSL's error; NULL if not for TLS. The caller frees it. */
char *tls_fault(const SSL *session, unsigned long error);
