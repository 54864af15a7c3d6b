#include "host/routes.h"

#include <endian.h>
#include <linux/rtnetlink.h>

enum {
    MOST_LAYERS = 4 /* as in a bridge on a VLAN on a bond */
};

static int read_route(const struct nlmsghdr *message, void *ifindex)
{
    const struct nlattr *device = netlink_attribute(message, sizeof(struct rtmsg), RTA_OIF);

    *(uint32_t *)ifindex = device ? mnl_attr_get_u32(device) : 0;
    return MNL_CB_OK;
}

uint32_t route_interface(struct mnl_socket *socket, struct prefix peer)
{
    const uint8_t bits = family_bits(peer.family);
    const struct {
        struct rtmsg route;
        struct nlattr destination;
        uint64_t address[2];
    } request = {
        {.rtm_family = peer.family == XL_IPV4 ? AF_INET : AF_INET6, .rtm_dst_len = bits},
        {sizeof(struct nlattr) + bits / 8, RTA_DST},
        {htobe64(peer.address.high), htobe64(peer.address.low)},
    };
    uint32_t ifindex = 0;

    netlink_get(socket, RTM_GETROUTE, &request, sizeof(request.route) + request.destination.nla_len,
                read_route, &ifindex);
    return ifindex;
}

/* The interfaces next to one in its stack, or 0. */
struct layers {
    uint32_t master;
    uint32_t parent;
};

static int read_layers(const struct nlmsghdr *message, void *layers)
{
    const size_t size = sizeof(struct ifinfomsg);
    const struct nlattr *master = netlink_attribute(message, size, IFLA_MASTER);
    const struct nlattr *parent = netlink_attribute(message, size, IFLA_LINK);
    const bool is_elsewhere = netlink_attribute(message, size, IFLA_LINK_NETNSID);

    *(struct layers *)layers = (struct layers){
        master ? mnl_attr_get_u32(master) : 0,
        parent && !is_elsewhere ? mnl_attr_get_u32(parent) : 0,
    };
    return MNL_CB_OK;
}

static struct layers layers_of(struct mnl_socket *socket, uint32_t ifindex)
{
    const struct ifinfomsg request = {.ifi_index = (int)ifindex};
    struct layers layers = {0};

    netlink_get(socket, RTM_GETLINK, &request, sizeof(request), read_layers, &layers);
    return layers;
}

/* Each knows its master above and its parent below, so the two are followed until they meet. */
bool interface_rests_on(struct mnl_socket *socket, uint32_t upper, uint32_t lower)
{
    for (unsigned down = 0; upper && down < MOST_LAYERS; down++) {
        uint32_t above = lower;

        for (unsigned up = 0; above && up < MOST_LAYERS; up++) {
            if (above == upper)
                return true;
            above = layers_of(socket, above).master;
        }
        upper = layers_of(socket, upper).parent;
    }
    return false;
}
