#include "cluster/stream.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include "util/memory.h"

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
