#include "host/own_addresses.h"

#include <ifaddrs.h>
#include <netinet/in.h>

#include "util/memory.h"
#include "util/text.h"

struct own_addresses own_addresses_find(void)
{
    struct own_addresses found = {0};
    struct ifaddrs *all = NULL;

    if (getifaddrs(&all))
        return found;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        const struct sockaddr_in *ipv4 = (const void *)each->ifa_addr;
        const struct sockaddr_in6 *ipv6 = (const void *)each->ifa_addr;
        struct own_address own;

        if (ipv4 && ipv4->sin_family == AF_INET)
            own.address = prefix_from_bytes(XL_IPV4, &ipv4->sin_addr);
        else if (ipv6 && ipv6->sin6_family == AF_INET6)
            own.address = prefix_from_bytes(XL_IPV6, &ipv6->sin6_addr);
        else
            continue;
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
