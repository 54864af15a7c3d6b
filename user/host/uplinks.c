#include "host/uplinks.h"

#include <ifaddrs.h>
#include <linux/if_packet.h>
#include <linux/rtnetlink.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <string.h>

#include "host/netlink.h"
#include "util/memory.h"
#include "util/text.h"

#define ARPHRD_IP6GRE 823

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

static bool is_switched_on(const char *path)
{
    AUTO_FCLOSE FILE *in = fopen(path, "re");

    return in && fgetc(in) == '1';
}

bool host_forwards(void)
{
    return is_switched_on("/proc/sys/net/ipv4/ip_forward") ||
           is_switched_on("/proc/sys/net/ipv6/conf/all/forwarding");
}

void tunnel_protocols_find(bool protocols[PROTOCOL_COUNT])
{
    struct ifaddrs *all = NULL;

    if (getifaddrs(&all))
        return;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        const struct sockaddr_ll *link = (const struct sockaddr_ll *)each->ifa_addr;

        if (!link || link->sll_family != AF_PACKET || !(each->ifa_flags & IFF_UP))
            continue;
        protocols[IPPROTO_GRE] |=
            link->sll_hatype == ARPHRD_IPGRE || link->sll_hatype == ARPHRD_IP6GRE;
        protocols[IPPROTO_IPIP] |=
            link->sll_hatype == ARPHRD_TUNNEL || link->sll_hatype == ARPHRD_TUNNEL6;
        protocols[IPPROTO_IPV6] |=
            link->sll_hatype == ARPHRD_SIT || link->sll_hatype == ARPHRD_TUNNEL6;
    }
    freeifaddrs(all);
}
