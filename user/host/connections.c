#include "host/connections.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/inet_diag.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_conntrack_tcp.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "host/netlink.h"
#include "host/network.h"
#include "host/proc.h"
#include "util/memory.h"
#include "util/uptime.h"

uint64_t connection_count(enum connection_table table)
{
    if (table == TABLE_OF_CONNTRACK)
        return proc_number("/proc/sys/net/netfilter/nf_conntrack_count", "");
    return proc_number("/proc/net/sockstat", "TCP: inuse") +
           proc_number("/proc/net/sockstat6", "TCP6: inuse");
}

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
    struct services *services = state;

    if (!is_loopback && local.port)
        (socket->idiag_state == BPF_TCP_LISTEN ? services->tcp : services->udp)[local.port] = true;
    return MNL_CB_OK;
}

void services_add_listening(struct services *services)
{
    dump_sockets(IPPROTO_TCP, LISTENING, visit_service, services);
    dump_sockets(IPPROTO_UDP, SERVING, visit_service, services);
}

/* Conntrack has what no socket here tells of: UDP, and what is forwarded or translated. */
struct tracked_listing {
    struct own_addresses own;
    connection_visitor visit;
    void *state;
};

static bool read_endpoint(const struct nlattr *tuple, bool is_source, struct endpoint *endpoint)
{
    const struct nlattr *ip = netlink_nested(tuple, CTA_TUPLE_IP);
    const struct nlattr *ipv4 = netlink_nested(ip, is_source ? CTA_IP_V4_SRC : CTA_IP_V4_DST);
    const struct nlattr *address =
        ipv4 ?: netlink_nested(ip, is_source ? CTA_IP_V6_SRC : CTA_IP_V6_DST);
    const struct nlattr *port = netlink_nested(netlink_nested(tuple, CTA_TUPLE_PROTO),
                                               is_source ? CTA_PROTO_SRC_PORT : CTA_PROTO_DST_PORT);

    if (!address || !port)
        return false;
    endpoint->address =
        prefix_from_bytes(ipv4 ? XL_IPV4 : XL_IPV6, mnl_attr_get_payload(address)).address;
    endpoint->port = ntohs(mnl_attr_get_u16(port));
    return true;
}

/* As the packets of one direction arrive. */
static bool read_tuple(const struct nlmsghdr *message, enum ctattr_type direction,
                       struct connection *connection)
{
    const struct nlattr *tuple = netlink_attribute(message, sizeof(struct nfgenmsg), direction);
    const struct nlattr *protocol =
        netlink_nested(netlink_nested(tuple, CTA_TUPLE_PROTO), CTA_PROTO_NUM);
    const struct nlattr *state = netlink_nested(
        netlink_nested(netlink_attribute(message, sizeof(struct nfgenmsg), CTA_PROTOINFO),
                       CTA_PROTOINFO_TCP),
        CTA_PROTOINFO_TCP_STATE);

    connection->is_closed = state && (mnl_attr_get_u8(state) < TCP_CONNTRACK_ESTABLISHED ||
                                      mnl_attr_get_u8(state) > TCP_CONNTRACK_CLOSE_WAIT);
    connection->family =
        netlink_nested(netlink_nested(tuple, CTA_TUPLE_IP), CTA_IP_V4_SRC) ? XL_IPV4 : XL_IPV6;
    connection->protocol = protocol ? mnl_attr_get_u8(protocol) : 0;
    return (connection->protocol == IPPROTO_TCP || connection->protocol == IPPROTO_UDP) &&
           read_endpoint(tuple, true, &connection->remote) &&
           read_endpoint(tuple, false, &connection->local);
}

static bool is_own(const struct tracked_listing *listing, struct endpoint endpoint)
{
    for (size_t i = 0; i < listing->own.count; i++)
        if (!address_compare(listing->own.items[i].address.address, endpoint.address))
            return true;
    return false;
}

static int visit_entry(const struct nlmsghdr *message, void *state)
{
    const struct tracked_listing *listing = state;
    const struct nlattr *attribute =
        netlink_attribute(message, sizeof(struct nfgenmsg), CTA_STATUS);
    const uint32_t status = attribute ? ntohl(mnl_attr_get_u32(attribute)) : 0;
    struct connection original = {.opener = OPENED_BY_PEER}, reply = {.opener = OPENED_HERE};

    if (!(status & IPS_SEEN_REPLY) || !read_tuple(message, CTA_TUPLE_ORIG, &original) ||
        !read_tuple(message, CTA_TUPLE_REPLY, &reply))
        return MNL_CB_OK;

    const bool from_here = is_own(listing, original.remote),
               to_here = is_own(listing, reply.remote);

    /* Conntrack guesses the direction of a connection older than itself; a socket knows. */
    if (original.protocol == IPPROTO_TCP && !(status & IPS_NAT_MASK) && (from_here || to_here))
        return MNL_CB_OK;
    if (!from_here)
        listing->visit(&original, listing->state);
    if (!to_here)
        listing->visit(&reply, listing->state);
    return MNL_CB_OK;
}

void tracked_connections_visit(connection_visitor visit, void *state)
{
    /* Asking over netlink would load the module. */
    if (!connection_count(TABLE_OF_CONNTRACK))
        return;

    const struct nfgenmsg any_family = {.version = NFNETLINK_V0};
    struct tracked_listing listing = {own_addresses_find(), visit, state};

    (void)netlink_dump((struct netlink_query){NETLINK_NETFILTER,
                                              NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_GET,
                                              &any_family, sizeof(any_family)},
                       visit_entry, &listing);
    own_addresses_free(&listing.own);
}

enum {
    BUFFER_BYTES = 8 << 20,
    PAUSE_MS = 10,
};

union header {
    struct iphdr ipv4;
    struct ip6_hdr ipv6;
    uint8_t bytes[MAX_IPOPTLEN + sizeof(struct iphdr) + sizeof(struct udphdr)];
};

static bool start_listening(int fd)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_PKTTYPE),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_OUTGOING, 0, 7),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_PROTOCOL),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETH_P_IP, 0, 2),
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offsetof(struct iphdr, protocol)),
        BPF_STMT(BPF_JMP | BPF_JA, 2),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETH_P_IPV6, 0, 2),
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offsetof(struct ip6_hdr, ip6_nxt)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_TCP, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, 0),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
    };
    const struct sock_fprog filter = {ARRAY_SIZE(code), code};
    const struct sockaddr_ll everywhere = {.sll_family = AF_PACKET,
                                           .sll_protocol = htons(ETH_P_ALL)};
    const int room = BUFFER_BYTES;

    return fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room)) &&
           !setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) &&
           !bind(fd, (const struct sockaddr *)&everywhere, sizeof(everywhere));
}

static struct connection flow_of(const union header *header)
{
    const bool is_ipv4 = header->ipv4.version == IPVERSION;
    const struct prefix to = is_ipv4 ? prefix_from_bytes(XL_IPV4, &header->ipv4.daddr)
                                     : prefix_from_bytes(XL_IPV6, &header->ipv6.ip6_dst);
    const struct prefix from = is_ipv4 ? prefix_from_bytes(XL_IPV4, &header->ipv4.saddr)
                                       : prefix_from_bytes(XL_IPV6, &header->ipv6.ip6_src);
    const uint8_t protocol = is_ipv4 ? header->ipv4.protocol : header->ipv6.ip6_nxt;
    struct udphdr udp = {0};

    if (protocol == IPPROTO_UDP)
        memcpy(&udp, header->bytes + (is_ipv4 ? header->ipv4.ihl * 4UL : sizeof(header->ipv6)),
               sizeof(udp));
    return (struct connection){.remote = {.address = to.address, .port = ntohs(udp.dest)},
                               .local = {.address = from.address, .port = ntohs(udp.source)},
                               .protocol = protocol};
}

void outgoing_listen(uint64_t span_ms, outgoing_visitor visit, void *state)
{
    AUTO_CLOSE const int fd = socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (!start_listening(fd)) {
        warning("cannot see what this host sends, so a busy tunnel may pass for a flood: %m");
        return;
    }
    for (const uint64_t end_ms = uptime_ms() + span_ms; uptime_ms() < end_ms;) {
        union header header = {.bytes = {0}};
        const ssize_t size = recv(fd, &header, sizeof(header), MSG_TRUNC);

        if (size < 0) {
            poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PAUSE_MS);
            continue;
        }

        const struct connection flow = flow_of(&header);

        visit(&flow, (size_t)size, state);
    }
}
