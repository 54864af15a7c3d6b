/* This host's own sockets: their connections, and the ports that they serve. */
#include <arpa/inet.h>
#include <errno.h>
#include <linux/bpf.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <string.h>
#include <sys/param.h>

#include "host/connections.h"
#include "host/netlink.h"
#include "host/network.h"
#include "host/services.h"
#include "util/memory.h"

/* By the kernel's numbers for TCP states. A UDP socket is "closed" unless it is connected. */
enum socket_states {
    LISTENING = 1 << BPF_TCP_LISTEN,
    SERVING = LISTENING | 1 << BPF_TCP_CLOSE,
    SENDING = 1 << BPF_TCP_ESTABLISHED | 1 << BPF_TCP_CLOSE_WAIT,
    CONNECTED = SENDING | 1 << BPF_TCP_SYN_SENT | 1 << BPF_TCP_FIN_WAIT1 | 1 << BPF_TCP_FIN_WAIT2,
};

enum {
    HANDSHAKE_BYTES_RECEIVED = 4096, /* of TLS, at most */
    HANDSHAKE_BYTES_SENT = 8192,
};

struct listing {
    uint8_t protocol;
    uint16_t first_ephemeral_port;
    bool is_served[UINT16_MAX + 1]; /* by port */
    connection_visitor visit;
    void *state;
};

static struct endpoint endpoint_of(uint8_t family, const __be32 words[4], __be16 port)
{
    const bool is_mapped = family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(words);

    return (struct endpoint){prefix_from_bytes(family == AF_INET || is_mapped ? XL_IPV4 : XL_IPV6,
                                               words + 3L * is_mapped)
                                 .address,
                             ntohs(port)};
}

/* Zeroed if there is none. */
static struct tcp_info tcp_info_of(const struct nlmsghdr *message)
{
    const struct nlattr *attribute =
        netlink_attribute(message, sizeof(struct inet_diag_msg), INET_DIAG_INFO);
    struct tcp_info info = {0};

    if (attribute)
        memcpy(&info, mnl_attr_get_payload(attribute),
               MIN(mnl_attr_get_payload_len(attribute), sizeof(info)));
    return info;
}

/*
 * The sequence numbers that a socket has used beyond its data. Linux counts the SYN of the side
 * that connects as acknowledged, and not the SYN-ACK of the side that accepts.
 */
static uint64_t numbers_beyond_data(const struct nlmsghdr *message)
{
    const struct inet_diag_msg *socket = mnl_nlmsg_get_payload(message);
    const struct tcp_info info = tcp_info_of(message);

    if (!info.tcpi_state)
        return UINT64_MAX;

    const bool sent_fin = !(SENDING >> socket->idiag_state & 1) && !info.tcpi_notsent_bytes;

    return info.tcpi_bytes_acked + (socket->idiag_wqueue - info.tcpi_notsent_bytes) -
           (info.tcpi_bytes_sent - info.tcpi_bytes_retrans) - sent_fin;
}

static enum opener opener_of(const struct listing *listing, const struct nlmsghdr *message)
{
    const struct inet_diag_msg *socket = mnl_nlmsg_get_payload(message);
    const uint16_t port = ntohs(socket->id.idiag_sport);

    if (socket->idiag_state == BPF_TCP_SYN_SENT)
        return OPENED_HERE;
    if (listing->is_served[port])
        return OPENED_BY_PEER;

    /* Any other number comes of reading a socket while it sends. */
    const uint64_t syns =
        listing->protocol == IPPROTO_TCP ? numbers_beyond_data(message) : UINT64_MAX;

    if (syns <= 1)
        return syns ? OPENED_HERE : OPENED_BY_PEER;
    return port >= listing->first_ephemeral_port ? LIKELY_OPENED_HERE : OPENED_BY_PEER;
}

static int visit_server(const struct nlmsghdr *message, void *state)
{
    const struct inet_diag_msg *socket = mnl_nlmsg_get_payload(message);
    struct listing *listing = state;

    listing->is_served[ntohs(socket->id.idiag_sport)] = true;
    return MNL_CB_OK;
}

static enum connection_use use_of(const struct tcp_info *info)
{
    if (info->tcpi_bytes_received > HANDSHAKE_BYTES_RECEIVED ||
        info->tcpi_bytes_sent > HANDSHAKE_BYTES_SENT)
        return IS_USED;
    return !info->tcpi_bytes_sent || !info->tcpi_bytes_received ||
                   info->tcpi_last_data_recv < info->tcpi_last_data_sent
               ? IS_UNUSED
               : IS_USED;
}

static int visit_connected(const struct nlmsghdr *message, void *state)
{
    const struct inet_diag_msg *socket = mnl_nlmsg_get_payload(message);
    const struct listing *listing = state;
    const struct tcp_info info = tcp_info_of(message);
    const struct connection connection = {
        endpoint_of(socket->idiag_family, socket->id.idiag_dst, socket->id.idiag_dport),
        endpoint_of(socket->idiag_family, socket->id.idiag_src, socket->id.idiag_sport),
        listing->protocol,
        opener_of(listing, message),
        .least_age_ms = MAX(info.tcpi_last_data_sent, info.tcpi_last_data_recv),
        .use = use_of(&info),
        .family = socket->idiag_family == AF_INET || IN6_IS_ADDR_V4MAPPED(socket->id.idiag_dst)
                      ? XL_IPV4
                      : XL_IPV6,
    };

    if (address_compare(connection.remote.address, connection.local.address))
        listing->visit(&connection, listing->state);
    return MNL_CB_OK;
}

static void dump_sockets(uint8_t protocol, enum socket_states states, mnl_cb_t visit, void *state)
{
    static const uint8_t families[] = {AF_INET, AF_INET6};

    for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
        const struct inet_diag_req_v2 request = {
            .sdiag_family = families[i],
            .sdiag_protocol = protocol,
            .idiag_ext = 1 << (INET_DIAG_INFO - 1),
            .idiag_states = states,
        };

        (void)netlink_dump((struct netlink_query){NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, &request,
                                                  sizeof(request)},
                           visit, state);
    }
}

void socket_connections_visit(connection_visitor visit, void *state)
{
    static const uint8_t protocols[] = {IPPROTO_TCP, IPPROTO_UDP};
    AUTO_FREE struct listing *listing = allocate(1, sizeof(*listing));

    for (size_t i = 0; i < ARRAY_SIZE(protocols); i++) {
        *listing = (struct listing){protocols[i], first_ephemeral_port(), {0}, visit, state};
        dump_sockets(protocols[i], SERVING, visit_server, listing);
        dump_sockets(protocols[i], CONNECTED, visit_connected, listing);
    }
}

static void write_address(__be32 words[4], struct xl_address address)
{
    const uint64_t halves[2] = {htobe64(address.high), htobe64(address.low)};

    memcpy(words, halves, sizeof(halves));
}

static int read_cookie(const struct nlmsghdr *message, void *state)
{
    const struct inet_diag_msg *socket = mnl_nlmsg_get_payload(message);
    struct inet_diag_req_v2 *request = state;

    memcpy(request->id.idiag_cookie, socket->id.idiag_cookie, sizeof(socket->id.idiag_cookie));
    request->idiag_states = CONNECTED & 1U << socket->idiag_state;
    return MNL_CB_OK;
}

/* Linux finds a socket of either family by the addresses of its packets. */
int socket_destroy(const struct connection *connection)
{
    CLEANUP(netlink_close) struct mnl_socket *socket = NULL;
    struct inet_diag_req_v2 request = {
        .sdiag_family = connection->family == XL_IPV4 ? AF_INET : AF_INET6,
        .sdiag_protocol = IPPROTO_TCP,
        .id = {htons(connection->local.port), htons(connection->remote.port),
               .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };

    write_address(request.id.idiag_src, connection->local.address);
    write_address(request.id.idiag_dst, connection->remote.address);
    if (netlink_open(NETLINK_SOCK_DIAG, &socket) != RESULT_OK)
        return errno;

    /* Without its cookie, the request would fall on the listener once the connection has gone. */
    const int fault =
        netlink_get(socket, SOCK_DIAG_BY_FAMILY, &request, sizeof(request), read_cookie, &request);

    if (fault || !request.idiag_states)
        return fault;
    errno = netlink_get(socket, SOCK_DESTROY, &request, sizeof(request), NULL, NULL);
    /* Success has no answer. */
    return errno == EAGAIN || errno == ESTALE ? 0 : errno;
}

static int visit_service(const struct nlmsghdr *message, void *state)
{
    const struct inet_diag_msg *socket = mnl_nlmsg_get_payload(message);
    const struct endpoint local =
        endpoint_of(socket->idiag_family, socket->id.idiag_src, socket->id.idiag_sport);
    const bool is_loopback = (local.address.high >> 56 == IN_LOOPBACKNET && !local.address.low) ||
                             (!local.address.high && local.address.low == 1);
    const struct service service = {socket->idiag_state == BPF_TCP_LISTEN ? IPPROTO_TCP
                                                                          : IPPROTO_UDP,
                                    {local.port, local.port}};
    struct services *services = state;

    if (!is_loopback && local.port)
        APPEND(services->items, services->count, service);
    return MNL_CB_OK;
}

struct services services_listening(void)
{
    struct services services = {0};

    dump_sockets(IPPROTO_TCP, LISTENING, visit_service, &services);
    dump_sockets(IPPROTO_UDP, SERVING, visit_service, &services);
    return services;
}
