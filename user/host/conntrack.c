/* The connections that no socket here tells of: those forwarded or translated, and UDP. */
#include <arpa/inet.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_conntrack_tcp.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>
#include <string.h>

#include "host/connections.h"
#include "host/netlink.h"
#include "host/own_addresses.h"
#include "util/memory.h"

struct listing {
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

static bool is_own(const struct listing *listing, struct endpoint endpoint)
{
    for (size_t i = 0; i < listing->own.count; i++)
        if (!address_compare(listing->own.items[i].address.address, endpoint.address))
            return true;
    return false;
}

static int visit_entry(const struct nlmsghdr *message, void *state)
{
    const struct listing *listing = state;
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

/* Asking over netlink would load the module. */
static bool tracks_any(void)
{
    AUTO_FCLOSE FILE *count = fopen("/proc/sys/net/netfilter/nf_conntrack_count", "re");

    return count && fgetc(count) > '0';
}

void tracked_connections_visit(connection_visitor visit, void *state)
{
    if (!tracks_any())
        return;

    const struct nfgenmsg any_family = {.version = NFNETLINK_V0};
    struct listing listing = {own_addresses_find(), visit, state};

    (void)netlink_dump((struct netlink_query){NETLINK_NETFILTER,
                                              NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_GET,
                                              &any_family, sizeof(any_family)},
                       visit_entry, &listing);
    own_addresses_free(&listing.own);
}
