#include "host/own_addresses.h"

#include <ifaddrs.h>
#include <netinet/in.h>

#include "util/memory.h"
#include "util/text.h"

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
