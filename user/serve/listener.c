#include "serve/listener.h"

#include <errno.h>
#include <event2/util.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdint.h>
#include <string.h>
#include <systemd/sd-daemon.h>

#include "util/memory.h"

/* The shipped service names its socket unit in this. */
#define SOCKET_UNIT_VARIABLE "XDPLIMIT_SOCKET_UNIT"

static void free_addresses(struct addrinfo **addresses)
{
    if (*addresses)
        freeaddrinfo(*addresses);
}

static bool is_port(const char *text)
{
    return *text && !text[strspn(text, "0123456789")] && strtoul(text, NULL, 10) <= UINT16_MAX;
}

static enum result resolve(const char *address, struct addrinfo **found)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    const char *colon = strrchr(address, ':');
    const bool bracketed = colon && *address == '[' && colon[-1] == ']';
    const int length = colon ? (int)(colon - address) - 2 * bracketed : 0;
    AUTO_FREE char *host = format_text("%.*s", length, address + bracketed);

    if (!length || !is_port(colon + 1) || (!bracketed && strchr(host, ':')))
        return BAD_INPUT("--listen takes HOST:PORT, not '%.100s'; write one like " DEFAULT_LISTEN
                         " or [::1]:9464",
                         address);

    const int failure = getaddrinfo(host, colon + 1, &hints, found);

    if (failure)
        return BAD_INPUT("cannot find '%.100s': %s; give --listen an address of this host", host,
                         gai_strerror(failure));
    return RESULT_OK;
}

static bool turn_on(int fd, int level, int option)
{
    return setsockopt(fd, level, option, &(int){1}, sizeof(int)) == 0;
}

static enum result inherit(struct listeners *listeners)
{
    const int count = sd_listen_fds(true);
    const char *unit = getenv(SOCKET_UNIT_VARIABLE);

    /* On the default address it would look healthy, while web servers call another in vain. */
    if (count <= 0 && unit && *unit)
        return FAIL("%s has passed on no socket; run 'systemctl restart %s', and see its status",
                    unit, unit);
    for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + count; fd++) {
        APPEND(listeners->fds, listeners->count, fd);
        if (sd_is_socket_inet(fd, AF_UNSPEC, SOCK_STREAM, true, 0) <= 0 ||
            !turn_on(fd, IPPROTO_TCP, TCP_NODELAY) || evutil_make_socket_nonblocking(fd))
            return BAD_INPUT("systemd has passed on what is no listening TCP socket; give the "
                             "socket unit ListenStream=HOST:PORT, and no Accept=");
    }
    return RESULT_OK;
}

static enum result add(const char *address, struct listeners *listeners)
{
    CLEANUP(free_addresses) struct addrinfo *found = NULL;
    /* systemd's socket may hold the same port on one of the addresses that a wildcard covers. */
    const bool shares_port = listeners->count;

    TRY(resolve(address, &found));
    for (size_t i = 0; i < listeners->count; i++)
        if (sd_is_socket_sockaddr(listeners->fds[i], SOCK_STREAM, found->ai_addr, found->ai_addrlen,
                                  true) > 0)
            return RESULT_OK;

    const int fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    APPEND(listeners->fds, listeners->count, fd);
    if (fd >= 0 && turn_on(fd, SOL_SOCKET, SO_REUSEADDR) && turn_on(fd, IPPROTO_TCP, TCP_NODELAY) &&
        (!shares_port || turn_on(fd, SOL_SOCKET, SO_REUSEPORT)) &&
        bind(fd, found->ai_addr, found->ai_addrlen) == 0 && listen(fd, INT32_MAX) == 0)
        return RESULT_OK;
    return FAIL("cannot listen on %s: %m; %s", address,
                errno == EADDRINUSE ? "stop what is using it, or give another with --listen"
                                    : "give --listen an address of this host");
}

enum result listeners_open(const char *address, struct listeners *listeners)
{
    TRY(inherit(listeners));
    return address || !listeners->count ? add(address ?: DEFAULT_LISTEN, listeners) : RESULT_OK;
}

void listeners_close(struct listeners *listeners)
{
    for (size_t i = 0; i < listeners->count; i++)
        close_descriptor(&listeners->fds[i]);
    free(listeners->fds);
    *listeners = (struct listeners){0};
}

char *listener_name(int fd)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof(address);
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

    if (getsockname(fd, (struct sockaddr *)&address, &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV);
    return format_text(address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}
