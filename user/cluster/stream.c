#include "cluster/stream.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <sys/stat.h>

#include "util/memory.h"

static bool is_address(const char *host)
{
    ASN1_OCTET_STRING *address = a2i_IPADDRESS(host);
    const bool parses = address;

    ASN1_OCTET_STRING_free(address);
    return parses;
}

static bool is_for(X509 *certificate, const char *host)
{
    if (is_address(host))
        return X509_check_ip_asc(certificate, host, 0) == 1;
    return X509_check_host(certificate, host, 0, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS, NULL) == 1;
}

/* OpenSSL's own check of names cannot take "this name or that address". */
static int check_name(int is_trusted, X509_STORE_CTX *chain)
{
    const SSL *session = X509_STORE_CTX_get_ex_data(chain, SSL_get_ex_data_X509_STORE_CTX_idx());
    const struct tls_names *names = SSL_get_app_data(session);
    X509 *certificate = X509_STORE_CTX_get0_cert(chain);

    if (!is_trusted || is_for(certificate, names->configured) || is_for(certificate, names->node))
        return is_trusted;
    X509_STORE_CTX_set_error(chain, X509_V_ERR_HOSTNAME_MISMATCH);
    return false;
}

static enum result trust_file(SSL_CTX *context, const char *path)
{
    struct stat status;

    if (stat(path, &status) || access(path, R_OK))
        return BAD_INPUT("cannot read '%s', given as --redis-ca: %m", path);
    if (!S_ISREG(status.st_mode) || !SSL_CTX_load_verify_file(context, path))
        return BAD_INPUT("'%s', given as --redis-ca, is not a file of certificates in PEM format",
                         path);
    /* So the file may hold an intermediate authority without its root. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    return RESULT_OK;
}

enum result tls_open(const char *ca_file, SSL_CTX **context)
{
    *context = SSL_CTX_new(TLS_client_method());
    if (!*context || !SSL_CTX_set_min_proto_version(*context, TLS1_2_VERSION) ||
        (!ca_file && !SSL_CTX_set_default_verify_paths(*context)))
        return FAIL("cannot set up TLS: %s", ERR_reason_error_string(ERR_get_error()) ?: "");
    SSL_CTX_set_verify(*context, SSL_VERIFY_PEER, check_name);
    return ca_file ? trust_file(*context, ca_file) : RESULT_OK;
}

/* `names` must outlast the handshake. */
static SSL *tls_begin(SSL_CTX *context, const struct tls_names *names)
{
    const char *host = is_address(names->node) ? names->configured : names->node;
    SSL *session = SSL_new(context);

    if (session)
        SSL_set_app_data(session, names);
    if (session && !is_address(host))
        SSL_set_tlsext_host_name(session, host);
    ERR_clear_error();
    return session;
}

/* Why a session failed, given OpenSSL's error; NULL if not for TLS. The caller frees it. */
static char *tls_fault(const SSL *session, unsigned long error)
{
    const long verdict = SSL_get_verify_result(session);
    const char *reason = ERR_reason_error_string(error);

    if (verdict == X509_V_ERR_HOSTNAME_MISMATCH)
        return format_text("Redis's certificate is for another name than the URL's");
    if (verdict != X509_V_OK)
        return format_text("Redis's certificate: %s", X509_verify_cert_error_string(verdict));
    return reason && ERR_GET_REASON(error) != SSL_R_UNEXPECTED_EOF_WHILE_READING
               ? format_text("TLS: %s", reason)
               : NULL;
}

enum {
    MOST_WRITTEN = 1 << 20, /* in one call */
};

static void end(const struct stream *stream, const char *fault)
{
    stream->owner.on_end(stream->owner.argument, fault);
}

static void on_input(struct bufferevent *buffer, void *argument)
{
    struct stream *stream = argument;
    struct evbuffer *input = bufferevent_get_input(buffer);
    const size_t size = evbuffer_get_length(input);

    redisReaderFeed(stream->reader, (const char *)evbuffer_pullup(input, -1), size);
    evbuffer_drain(input, size);
    while (stream->buffer == buffer) {
        void *reply = NULL;

        if (redisReaderGetReply(stream->reader, &reply) != REDIS_OK)
            end(stream, "the server does not answer as Redis does");
        if (!reply)
            return;
        stream->owner.on_reply(stream->owner.argument, reply);
        freeReplyObject(reply);
    }
}

static void on_event(struct bufferevent *buffer, short what, void *argument)
{
    const struct stream *stream = argument;
    const int error = errno;

    if (what & BEV_EVENT_CONNECTED) {
        stream->owner.on_open(stream->owner.argument);
        return;
    }

    AUTO_FREE char *fault = stream->tls ? tls_fault(bufferevent_openssl_get_ssl(buffer),
                                                    bufferevent_get_openssl_error(buffer))
                                        : NULL;

    if (fault)
        end(stream, fault);
    else if (what & BEV_EVENT_ERROR && error && error != EAGAIN)
        end(stream, strerror(error));
    else
        end(stream, "Redis closed the connection");
}

static struct bufferevent *buffer_new(const struct stream *stream, int fd)
{
    if (!stream->tls)
        return bufferevent_socket_new(stream->base, fd, BEV_OPT_CLOSE_ON_FREE);

    SSL *session = tls_begin(stream->tls, &stream->names);

    return session
               ? bufferevent_openssl_socket_new(stream->base, fd, session,
                                                BUFFEREVENT_SSL_CONNECTING, BEV_OPT_CLOSE_ON_FREE)
               : NULL;
}

/* A bufferevent could connect by itself, but under TLS it would not say why that failed. */
static void on_connected(evutil_socket_t fd, short what, void *argument)
{
    struct stream *stream = argument;
    int error = 0;

    (void)what;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
    if (!error) {
        stream->reader = redisReaderCreate();
        stream->buffer = stream->reader ? buffer_new(stream, fd) : NULL;
    }
    if (!stream->buffer) {
        end(stream, strerror(error ?: ENOMEM));
        return;
    }
    event_free(stream->connecting);
    stream->connecting = NULL;
    bufferevent_set_max_single_write(stream->buffer, MOST_WRITTEN);
    bufferevent_setcb(stream->buffer, on_input, NULL, on_event, stream);
    bufferevent_enable(stream->buffer, EV_READ | EV_WRITE);
    if (!stream->tls)
        stream->owner.on_open(stream->owner.argument);
}

bool stream_connect(struct stream *stream, const struct sockaddr *address, socklen_t size)
{
    /* Closing resets it, or the kernel would deliver what is queued whenever the network is back.
     */
    static const struct linger abort_on_close = {.l_onoff = 1};
    const int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return false;
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &abort_on_close, sizeof(abort_on_close));
    if (address->sa_family != AF_UNIX)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    stream->connecting = event_new(stream->base, fd, EV_WRITE, on_connected, stream);
    return (!connect(fd, address, size) || errno == EINPROGRESS) &&
           !event_add(stream->connecting, NULL);
}

void stream_write(struct stream *stream, const char *bytes, size_t size)
{
    bufferevent_write(stream->buffer, bytes, size);
}

void stream_close(struct stream *stream)
{
    if (stream->connecting) {
        const int fd = event_get_fd(stream->connecting);

        event_free(stream->connecting);
        close(fd);
    }
    if (stream->buffer) {
        bufferevent_disable(stream->buffer, EV_READ | EV_WRITE);
        bufferevent_free(stream->buffer);
    }
    if (stream->reader)
        redisReaderFree(stream->reader);
    stream->connecting = NULL;
    stream->buffer = NULL;
    stream->reader = NULL;
}
