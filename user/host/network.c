#include "host/network.h"

#include <fcntl.h>
#include <glob.h>
#include <net/if_arp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "util/memory.h"
#include "util/text.h"

#define OWN_NETNS "/proc/thread-self/ns/net"

enum {
    USUAL_FIRST_EPHEMERAL_PORT = 32768
};

enum result device_find(const char *name, struct device *device)
{
    AUTO_CLOSE const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {0};

    /* The name may be an alternative one. */
    *device = (struct device){.ifindex = if_nametoindex(name)};
    if (!device->ifindex || !if_indextoname(device->ifindex, device->name))
        return FAIL("there is no interface '%s'; list them with 'ip link'", name);
    text_copy(request.ifr_name, sizeof(request.ifr_name), device->name);
    if (ioctl(fd, SIOCGIFHWADDR, &request))
        return FAIL("cannot tell what kind of interface %s is: %m", name);
    switch (request.ifr_hwaddr.sa_family) {
    case ARPHRD_ETHER:
    case ARPHRD_LOOPBACK:
        device->ethernet = true;
        return RESULT_OK;
    case ARPHRD_NONE:
    case ARPHRD_RAWIP:
    case ARPHRD_PPP:
    case ARPHRD_TUNNEL:
    case ARPHRD_SIT:
        return RESULT_OK;
    default:
        return FAIL("%s carries neither Ethernet nor bare IP (link type %u); attach to the "
                    "interface beneath it",
                    name, request.ifr_hwaddr.sa_family);
    }
}

uint16_t first_ephemeral_port(void)
{
    AUTO_FCLOSE FILE *range = fopen("/proc/sys/net/ipv4/ip_local_port_range", "re");
    char line[32];
    const long first = range && fgets(line, sizeof(line), range) ? strtol(line, NULL, 10) : 0;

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

static void add_netns(struct netns_list *list, const char *path)
{
    const uint64_t inode = inode_of(path);

    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].inode == inode)
            return;
    if (inode)
        APPEND(list->items, list->count, ((struct netns){inode, format_text("%s", path)}));
}

struct netns_list netns_list(void)
{
    struct netns_list list = {0};
    glob_t found;

    add_netns(&list, OWN_NETNS);
    if (glob("{/run/netns/*,/proc/[0-9]*/ns/net}", GLOB_BRACE | GLOB_NOSORT, NULL, &found) == 0) {
        for (size_t i = 0; i < found.gl_pathc; i++)
            add_netns(&list, found.gl_pathv[i]);
        globfree(&found);
    }
    return list;
}

void netns_list_free(struct netns_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].path);
    free(list->items);
    *list = (struct netns_list){0};
}

struct netns_stay netns_enter_path(const struct netns *netns)
{
    if (netns->inode == netns_current())
        return (struct netns_stay){-1, true};

    AUTO_CLOSE const int there = open(netns->path, O_RDONLY | O_CLOEXEC);
    struct netns_stay stay = {.home = open(OWN_NETNS, O_RDONLY | O_CLOEXEC)};

    stay.arrived = stay.home >= 0 && setns(there, CLONE_NEWNET) == 0;
    return stay;
}

struct netns_stay netns_enter(uint64_t inode)
{
    if (inode == netns_current())
        return (struct netns_stay){-1, true};

    CLEANUP(netns_list_free) struct netns_list list = netns_list();

    for (size_t i = 0; i < list.count; i++)
        if (list.items[i].inode == inode)
            return netns_enter_path(&list.items[i]);
    return (struct netns_stay){-1, false};
}

void netns_leave(struct netns_stay *stay)
{
    if (stay->arrived && stay->home >= 0)
        setns(stay->home, CLONE_NEWNET);
    close_descriptor(&stay->home);
}
