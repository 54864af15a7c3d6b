#include "host/network.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/if_arp.h>
#include <linux/if_packet.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "host/proc.h"
#include "util/memory.h"
#include "util/text.h"

#define OWN_NETNS "/proc/thread-self/ns/net"

enum {
    USUAL_FIRST_EPHEMERAL_PORT = 32768
};

/* Not if_nametoindex() and its kin, which report a lack of descriptors as ENOENT. */
static enum result ask_kernel(unsigned long question, struct ifreq *request)
{
    AUTO_CLOSE const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || (ioctl(fd, question, request) && errno != ENODEV))
        return FAIL("cannot ask about an interface: %m");
    return RESULT_OK;
}

enum result interface_index(const char *name, uint32_t *ifindex)
{
    struct ifreq request = {0};

    text_copy(request.ifr_name, sizeof(request.ifr_name), name);
    if (!strcmp(request.ifr_name, name))
        TRY(ask_kernel(SIOCGIFINDEX, &request));
    *ifindex = (uint32_t)request.ifr_ifindex;
    return RESULT_OK;
}

enum result interface_name(uint32_t ifindex, char name[IF_NAMESIZE])
{
    struct ifreq request = {.ifr_ifindex = (int)ifindex};

    TRY(ask_kernel(SIOCGIFNAME, &request));
    text_copy(name, IF_NAMESIZE, request.ifr_name);
    return RESULT_OK;
}

enum result interfaces_list(struct if_nameindex **interfaces)
{
    *interfaces = if_nameindex();
    return *interfaces ? RESULT_OK : FAIL("cannot list the interfaces: %m");
}

void interfaces_free(struct if_nameindex **interfaces)
{
    if (*interfaces)
        if_freenameindex(*interfaces);
}

static bool has_driver(const char *name, const char *driver)
{
    struct ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};
    struct ifreq request = {.ifr_data = (void *)&info};

    text_copy(request.ifr_name, sizeof(request.ifr_name), name);
    return ask_kernel(SIOCETHTOOL, &request) == RESULT_OK && !strcmp(info.driver, driver);
}

enum result device_find(const char *name, struct device *device)
{
    struct ifreq request = {0};

    /* The name may be an alternative one. */
    *device = (struct device){0};
    TRY(interface_index(name, &device->ifindex));
    TRY(interface_name(device->ifindex, device->name));
    if (!*device->name)
        return FAIL("there is no interface '%s'; list them with 'ip link'", name);
    text_copy(request.ifr_name, sizeof(request.ifr_name), device->name);
    TRY(ask_kernel(SIOCGIFHWADDR, &request));
    device->link_type = request.ifr_hwaddr.sa_family;
    memcpy(&device->station, request.ifr_hwaddr.sa_data, ETH_ALEN);
    switch (device->link_type) {
    case ARPHRD_ETHER:
    case ARPHRD_LOOPBACK:
        device->framing = XL_FRAMING_ETHERNET;
        device->is_veth = has_driver(device->name, "veth");
        device->lends_xdp =
            has_driver(device->name, "bonding") || has_driver(device->name, "hv_netvsc");
        return RESULT_OK;
    case ARPHRD_NONE:
    case ARPHRD_RAWIP:
    case ARPHRD_PPP:
    case ARPHRD_TUNNEL:
    case ARPHRD_SIT:
        device->framing = XL_FRAMING_NONE;
        return RESULT_OK;
    case ARPHRD_IPGRE:
    case ARPHRD_IP6GRE:
    case ARPHRD_TUNNEL6:
        device->framing = XL_FRAMING_TUNNEL;
        return RESULT_OK;
    default:
        return FAIL("%s carries neither Ethernet nor bare IP (link type %u); attach to the "
                    "interface beneath it",
                    name, request.ifr_hwaddr.sa_family);
    }
}

/* A /31 and a /32 have none (RFC 3021). */
static struct xl_address broadcast_of(const struct ifaddrs *ipv4)
{
    const struct sockaddr_in *address = (const void *)ipv4->ifa_addr;
    const struct sockaddr_in *netmask = (const void *)ipv4->ifa_netmask;
    const uint32_t hosts = netmask ? ~ntohl(netmask->sin_addr.s_addr) : 0;

    return (struct xl_address){
        hosts > 1 ? (uint64_t)(ntohl(address->sin_addr.s_addr) | hosts) << 32 : 0, 0};
}

struct own_addresses own_addresses_find(void)
{
    struct own_addresses found = {0};
    struct ifaddrs *all = NULL;

    if (getifaddrs(&all))
        return found;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        const struct sockaddr_in *ipv4 = (const void *)each->ifa_addr;
        const struct sockaddr_in6 *ipv6 = (const void *)each->ifa_addr;
        struct own_address own = {0};

        if (ipv4 && ipv4->sin_family == AF_INET)
            own.address = prefix_from_bytes(XL_IPV4, &ipv4->sin_addr);
        else if (ipv6 && ipv6->sin6_family == AF_INET6)
            own.address = prefix_from_bytes(XL_IPV6, &ipv6->sin6_addr);
        else
            continue;
        if (own.address.family == XL_IPV4)
            own.broadcast = broadcast_of(each);
        text_copy(own.interface, sizeof(own.interface), each->ifa_name);
        APPEND(found.items, found.count, own);
    }
    freeifaddrs(all);
    return found;
}

void own_addresses_free(struct own_addresses *addresses)
{
    free(addresses->items);
    *addresses = (struct own_addresses){0};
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

uint16_t first_ephemeral_port(void)
{
    const uint64_t first = proc_number("/proc/sys/net/ipv4/ip_local_port_range", "");

    return first > 0 && first < USUAL_FIRST_EPHEMERAL_PORT ? first : USUAL_FIRST_EPHEMERAL_PORT;
}

static uint64_t inode_of(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status.st_ino : 0;
}

uint64_t netns_current(void)
{
    return inode_of(OWN_NETNS);
}

/* A namespace that is gone, or closed to this process, is left out. */
static enum result visit_path(const char *path, netns_visitor visit, void *state)
{
    AUTO_CLOSE const int home = open(OWN_NETNS, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE const int there = home < 0 ? -1 : open(path, O_RDONLY | O_CLOEXEC);

    if (there < 0 || setns(there, CLONE_NEWNET))
        return is_shortage(errno) ? FAIL("cannot enter the namespace %s: %m", path) : RESULT_OK;

    const enum result result = visit(state);

    return setns(home, CLONE_NEWNET) ? FAIL("cannot leave the namespace %s: %m", path) : result;
}

static int stops_search(const char *path __attribute__((unused)), int error)
{
    return is_shortage(error);
}

enum result netns_visit(uint64_t inode, netns_visitor visit, void *state)
{
    static const char *const patterns[] = {"/run/netns/*", "/proc/[0-9]*/ns/net"};
    const uint64_t own = netns_current();

    if (inode == own)
        return visit(state);
    if (inode == EVERY_NETNS)
        TRY(visit(state));

    CLEANUP(globfree) glob_t paths = {0};
    AUTO_FREE uint64_t *seen = NULL;
    size_t seen_count = 0;

    for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
        const int status =
            glob(patterns[i], GLOB_NOSORT | (i ? GLOB_APPEND : 0), stops_search, &paths);

        if (status && status != GLOB_NOMATCH)
            return FAIL("cannot list the network namespaces: %m");
    }
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        const uint64_t found = inode_of(paths.gl_pathv[i]);
        bool wanted = found && found != own && (inode == EVERY_NETNS || found == inode);

        for (size_t j = 0; wanted && j < seen_count; j++)
            wanted = seen[j] != found;
        if (!wanted)
            continue;
        APPEND(seen, seen_count, found);
        TRY(visit_path(paths.gl_pathv[i], visit, state));
    }
    return RESULT_OK;
}
