#include "serve/listener.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdint.h>
#include <string.h>

#include "util/memory.h"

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

enum result listener_open(const char *address, int *fd)
{
    CLEANUP(free_addresses) struct addrinfo *found = NULL;
    const int on = 1;

    TRY(resolve(address, &found));
    *fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (*fd >= 0 && setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
        setsockopt(*fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0 &&
        bind(*fd, found->ai_addr, found->ai_addrlen) == 0 && listen(*fd, INT32_MAX) == 0)
        return RESULT_OK;
    error_set("cannot listen on %s: %m; %s", address,
              errno == EADDRINUSE ? "stop what is using it, or give another with --listen"
                                  : "give --listen an address of this host");
    close_descriptor(fd);
    *fd = -1;
    return RESULT_FAILED;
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
