#include "lab/sockets.h"

#include <arpa/inet.h>
#include <errno.h>
#include <net/if.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "lab/fail.h"
#include "lab/machine.h"
#include "util/memory.h"

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static const char zeros[1 << 16];

bool is_ipv6(const char *address)
{
    return strchr(address, ':') != NULL;
}

/* As the host that the thread has entered sees it. */
static union address resolve(struct endpoint endpoint)
{
    union address address = {.v6 = {.sin6_port = htons(endpoint.port)}};

    if (!is_ipv6(endpoint.address)) {
        address.any.sa_family = AF_INET;
        MUST(inet_pton(AF_INET, endpoint.address, &address.v4.sin_addr) == 1);
        return address;
    }
    address.any.sa_family = AF_INET6;
    MUST(inet_pton(AF_INET6, endpoint.address, &address.v6.sin6_addr) == 1);
    if (IN6_IS_ADDR_LINKLOCAL(&address.v6.sin6_addr))
        address.v6.sin6_scope_id = MAX(if_nametoindex("wan"), if_nametoindex("wire"));
    return address;
}

static void set_option(int fd, int level, int name, int value)
{
    MUST(setsockopt(fd, level, name, &value, sizeof(value)) == 0);
}

static int open_socket(int type, struct endpoint local, const struct endpoint *remote)
{
    lab_enter(local.host);

    union address address = resolve(local);
    const int fd = socket(address.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    MUST(fd >= 0);
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1);
    set_option(fd, SOL_IP, IP_FREEBIND, 1);
    if (type == SOCK_DGRAM)
        set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20);
    if (local.device)
        MUST(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, local.device, strlen(local.device)) == 0);
    MUST(bind(fd, &address.any, sizeof(address)) == 0);
    if (remote) {
        address = resolve(*remote);
        MUST(connect(fd, &address.any, sizeof(address)) == 0 || errno == EINPROGRESS);
    }
    lab_enter(HOST_SERVER);
    return fd;
}

static bool await(int fd, short event)
{
    struct pollfd watched = {.fd = fd, .events = event};

    return poll(&watched, 1, patience_ms()) == 1 && watched.revents == event;
}

int udp_open(struct endpoint local)
{
    return open_socket(SOCK_DGRAM, local, NULL);
}

int udp_connect(struct endpoint local, struct endpoint remote)
{
    return open_socket(SOCK_DGRAM, local, &remote);
}

void udp_send(int fd, size_t size)
{
    if (send(fd, zeros, size, 0) != (ssize_t)size)
        lab_fail("sending a datagram: %m");
}

unsigned udp_drain(int fd)
{
    unsigned count = 0;

    while (recv(fd, NULL, 0, 0) >= 0)
        count++;
    return count;
}

bool udp_query(struct endpoint client, struct endpoint server, bool connected, size_t size)
{
    AUTO_CLOSE const int answering = udp_open(server);
    AUTO_CLOSE const int asking = connected ? udp_connect(client, server) : udp_open(client);
    union address address = resolve(server);
    socklen_t length = sizeof(address);

    MUST(sendto(asking, zeros, 32, 0, &address.any, length) > 0);
    REQUIRE(await(answering, POLLIN), "the query was lost");
    MUST(recvfrom(answering, NULL, 0, 0, &address.any, &length) == 0);
    MUST(sendto(answering, zeros, size, 0, &address.any, length) > 0);
    lab_settle(LINK_FIRST);
    lab_settle(LINK_FIRST);
    return recv(asking, NULL, 0, MSG_TRUNC) == (ssize_t)size;
}

int tcp_listen(struct endpoint local)
{
    const int fd = open_socket(SOCK_STREAM, local, NULL);

    MUST(listen(fd, SOMAXCONN) == 0);
    return fd;
}

int tcp_dial(struct endpoint local, struct endpoint remote)
{
    return open_socket(SOCK_STREAM, local, &remote);
}

struct connection tcp_join(int listener, struct endpoint client, struct endpoint server)
{
    const int dialled = tcp_dial(client, server);

    REQUIRE(await(dialled, POLLOUT) && await(listener, POLLIN), "no connection from %s to %s",
            client.address, server.address);
    return (struct connection){
        .client = dialled,
        .server = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC),
        .listener = listener,
    };
}

struct connection tcp_connect(struct endpoint client, struct endpoint server)
{
    return tcp_join(tcp_listen(server), client, server);
}

void tcp_close(struct connection connection)
{
    close(connection.client);
    close(connection.server);
    close(connection.listener);
}

size_t tcp_transfer(int from, int to, size_t size, int patience)
{
    size_t sent = 0, received = 0;

    while (received < size) {
        struct pollfd ends[] = {
            {.fd = sent < size ? from : -1, .events = POLLOUT},
            {.fd = to, .events = POLLIN},
        };
        char buffer[sizeof(zeros)];

        if (poll(ends, ARRAY_SIZE(ends), patience) <= 0)
            break;
        if (ends[0].revents) {
            const ssize_t moved = send(from, zeros, MIN(size - sent, sizeof(zeros)), MSG_NOSIGNAL);

            MUST(moved > 0);
            sent += (size_t)moved;
        }
        if (ends[1].revents) {
            const ssize_t moved = recv(to, buffer, MIN(size - received, sizeof(buffer)), 0);

            MUST(moved > 0);
            received += (size_t)moved;
        }
    }
    return received;
}
