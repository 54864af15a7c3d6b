#include "host/routes.h"

#include <endian.h>
#include <linux/rtnetlink.h>
#include <string.h>

#include "host/proc.h"
#include "util/memory.h"
#include "util/text.h"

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

void uplinks_add(struct uplinks *uplinks, const char *name)
{
    for (size_t i = 0; i < uplinks->count; i++)
        if (!strcmp(uplinks->names[i], name))
            return;
    if (uplinks->count < ARRAY_SIZE(uplinks->names))
        text_copy(uplinks->names[uplinks->count++], IF_NAMESIZE, name);
}

static void add_index(struct uplinks *uplinks, uint32_t ifindex)
{
    char name[IF_NAMESIZE];

    if (if_indextoname(ifindex, name))
        uplinks_add(uplinks, name);
}

static int visit_route(const struct nlmsghdr *message, void *uplinks)
{
    const struct rtmsg *route = mnl_nlmsg_get_payload(message);
    const struct nlattr *device = netlink_attribute(message, sizeof(*route), RTA_OIF);
    const struct nlattr *paths = netlink_attribute(message, sizeof(*route), RTA_MULTIPATH);
    const struct rtnexthop *path = paths ? mnl_attr_get_payload(paths) : NULL;

    if (route->rtm_dst_len || route->rtm_type != RTN_UNICAST || route->rtm_table != RT_TABLE_MAIN)
        return MNL_CB_OK;
    if (device)
        add_index(uplinks, mnl_attr_get_u32(device));
    for (int left = paths ? mnl_attr_get_payload_len(paths) : 0;
         left >= (int)sizeof(*path) && RTNH_OK(path, left);
         left -= RTNH_ALIGN(path->rtnh_len), path = RTNH_NEXT(path))
        add_index(uplinks, path->rtnh_ifindex);
    return MNL_CB_OK;
}

struct uplinks uplinks_find(void)
{
    const struct rtmsg any_family = {0};
    struct uplinks uplinks = {0};

    (void)netlink_dump(
        (struct netlink_query){NETLINK_ROUTE, RTM_GETROUTE, &any_family, sizeof(any_family)},
        visit_route, &uplinks);
    return uplinks;
}

bool host_forwards(void)
{
    return proc_number("/proc/sys/net/ipv4/ip_forward", "") ||
           proc_number("/proc/sys/net/ipv6/conf/all/forwarding", "");
}
