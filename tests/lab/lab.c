#include "lab/lab.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "lab/command.h"
#include "lab/fail.h"
#include "lab/machine.h"
#include "util/memory.h"

static int namespaces[HOST_COUNT];

/* Packet sockets at both ends of each link, for frames that no policy touches as they are not IP.
 */
static struct {
    int server;
    int peer;
} markers[LINK_COUNT];

static void isolate_files(const char *program)
{
    MUST(umount2("/sys", MNT_DETACH) == 0);
    MUST(mount("sysfs", "/sys", "sysfs", 0, NULL) == 0);
    MUST(mount("bpf", "/sys/fs/bpf", "bpf", 0, "mode=700") == 0);
    /* Shared with commands alone, so that what they mount lasts, except for their /proc. */
    MUST(mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL) == 0);
    MUST(mount(NULL, "/proc", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    /* Where xdplimit is installed, a ban would go into the machine's own store. */
    MUST(mount("state", "/var/lib/xdplimit", "tmpfs", 0, "mode=750") == 0 || errno == ENOENT);
    MUST(mkdir("/run/bin", 0755) == 0);
    /* A mount, so that other users can run it even if the checkout is closed to them. */
    write_file("/run/bin/xdplimit", "");
    MUST(mount(program, "/run/bin/xdplimit", NULL, MS_BIND, NULL) == 0);
}

static const char *path_of(enum host host)
{
    static const char *const names[HOST_FLEET] = {"server", "peer", "inner"};

    return host < HOST_FLEET ? text("/run/netns/%s", names[host])
                             : text("/run/netns/s%d", host - HOST_FLEET);
}

/* By path the first time, so that programs started in the lab can do this too. */
void lab_enter(enum host host)
{
    if (!namespaces[host])
        REQUIRE((namespaces[host] = open(path_of(host), O_RDONLY | O_CLOEXEC)) > 0,
                "the lab has no %s: %m", path_of(host));
    MUST(setns(namespaces[host], CLONE_NEWNET) == 0);
}

static void create_host(enum host host)
{
    MUST(unshare(CLONE_NEWNET) == 0);
    write_file(path_of(host), "");
    MUST(mount("/proc/thread-self/ns/net", path_of(host), NULL, MS_BIND, NULL) == 0);
    write_file("/proc/sys/net/ipv6/conf/default/accept_dad", "0");
    write_file("/proc/sys/net/ipv6/conf/default/router_solicitations", "0");
    write_file("/proc/sys/net/ipv4/conf/all/rp_filter", "0");
    write_file("/proc/sys/net/ipv4/conf/default/rp_filter", "0");
    lab_enter(HOST_SERVER);
}

/* One process for many lines: starting one is slow under emulation. */
static void configure(enum host host, const char *lines)
{
    lab_enter(host);
    run("ip -batch - <<END\n%sEND", lines);
    lab_enter(HOST_SERVER);
}

/* End 1 or 2 of subnet 1, 2 or 3. Neighbours are fixed so that no packet waits for discovery. */
static const char *end_of_link(const char *name, int subnet, int end)
{
    const int base = (subnet - 1) * 64, far = 3 - end;

    return text("link set %1$s address 02:00:00:00:0%2$d:0%3$d addrgenmode none\n"
                "link set %1$s up\n"
                "address add 198.51.100.%4$d/26 dev %1$s\n"
                "address add 2001:db8:%2$d::%3$d/64 dev %1$s nodad\n"
                "address add fe80::%3$d/64 dev %1$s nodad\n"
                "neighbour add 198.51.100.%6$d dev %1$s lladdr 02:00:00:00:0%2$d:0%5$d\n"
                "neighbour add 2001:db8:%2$d::%5$d dev %1$s lladdr 02:00:00:00:0%2$d:0%5$d\n"
                "neighbour add fe80::%5$d dev %1$s lladdr 02:00:00:00:0%2$d:0%5$d\n",
                name, subnet, end, base + end, far, base + far);
}

struct link_end lab_server_end(enum link link)
{
    static const struct link_end ends[LINK_COUNT] = {
        [LINK_FIRST] = {0x020000000101, SERVER4, SERVER6},
        [LINK_SECOND] = {0x020000000201, SECOND4, SECOND6},
    };

    return ends[link];
}

static int open_marker(enum host host, const char *interface)
{
    lab_enter(host);

    const int fd = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const struct sockaddr_ll address = {
        .sll_family = AF_PACKET,
        .sll_protocol = htons(ETH_P_802_EX1),
        .sll_ifindex = (int)if_nametoindex(interface),
    };

    MUST(bind(fd, (const struct sockaddr *)&address, sizeof(address)) == 0);
    lab_enter(HOST_SERVER);
    return fd;
}

static void pass_marker(int from, int to)
{
    struct {
        struct ethhdr header;
        char padding[ETH_ZLEN - ETH_HLEN];
    } frame = {.header = {.h_source = {2}, .h_proto = htons(ETH_P_802_EX1)}};
    struct pollfd arrival = {.fd = to, .events = POLLIN};

    /* The group of LLDP, which a bridge leaves to its port. */
    memcpy(frame.header.h_dest, (uint8_t[]){0x01, 0x80, 0xc2, 0x00, 0x00, 0x0e}, ETH_ALEN);
    /* A link that has been down leaves one ENETDOWN on each socket. */
    for (int tries = 0; send(from, &frame, sizeof(frame), 0) < 0; tries++)
        if (tries)
            lab_fail("sending a frame: %m");
    while (recv(to, &frame, sizeof(frame), 0) < 0) {
        if (poll(&arrival, 1, patience_ms()) == 0)
            lab_fail("a frame that is not IP was lost");
    }
}

void lab_settle(enum link link)
{
    pass_marker(markers[link].peer, markers[link].server);
    pass_marker(markers[link].server, markers[link].peer);
}

static void add_link(enum link link, const char *near, const char *far, const char *routes)
{
    configure(HOST_SERVER, text("link add %s type veth peer name %s netns peer\n%s%s", near, far,
                                end_of_link(near, (int)link + 1, 1), routes));
    configure(HOST_PEER, end_of_link(far, (int)link + 1, 2));
    /* The end that came up first carries nothing until the kernel notices its carrier. */
    while (!strstr(run("ip link show %s", near), "state UP"))
        usleep(10000);
    markers[link].server = open_marker(HOST_SERVER, near);
    markers[link].peer = open_marker(HOST_PEER, far);
}

void lab_build(const char *program, const char *interface)
{
    lab_build_named(program, interface, "wire");
}

void lab_build_named(const char *program, const char *interface, const char *wire)
{
    AUTO_FREE char *path = realpath(program, NULL);

    REQUIRE(path, "no program at %s; build it with make", program);
    REQUIRE(unshare(CLONE_NEWNS) == 0, "cannot make namespaces: %m; run as root");
    MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    MUST(mount("run", "/run", "tmpfs", 0, "mode=755") == 0);
    MUST(mkdir("/run/netns", 0755) == 0);
    create_host(HOST_SERVER);
    create_host(HOST_PEER);
    isolate_files(path);
    add_link(LINK_FIRST, interface, wire,
             "link set lo up\n"
             "route add default via " GATEWAY4 "\n"
             "route add default via " GATEWAY6 "\n");
    configure(HOST_PEER, "link set lo up\n"
                         "route add local 203.0.113.0/24 dev lo\n"
                         "route add local 2001:db8:c000::/36 dev lo\n");
}

void lab_add_second_link(void)
{
    add_link(LINK_SECOND, "wan2", "wire2", "");
}

void lab_make_hub(void)
{
    configure(HOST_SERVER, "address add " HUB_ADDRESS " dev lo\n"
                           "route add local 203.0.113.0/24 dev lo\n"
                           "route add local 100.64.0.0/10 dev lo\n"
                           "route add local 2001:db8:c000::/36 dev lo\n");
}

struct link_end lab_fleet_end(unsigned number)
{
    return (struct link_end){0x020000010000 | number, text("10.0.%u.2", number),
                             text("fd00:%u::2", number)};
}

void lab_add_server(unsigned number)
{
    MUST(number < FLEET_SIZE);
    create_host(HOST_FLEET + number);
    configure(
        HOST_SERVER,
        text("link add h%1$u type veth peer name eth0 address 02:00:00:01:00:%1$02x netns s%1$u\n"
             "address add 10.0.%1$u.1/24 dev h%1$u\n"
             "address add fd00:%1$u::1/64 dev h%1$u nodad\n"
             "link set h%1$u up\n",
             number));
    configure(HOST_FLEET + number, text("link set lo up\n"
                                        "link set eth0 up\n"
                                        "address add 10.0.%1$u.2/24 dev eth0\n"
                                        "address add fd00:%1$u::2/64 dev eth0 nodad\n"
                                        "route add default via 10.0.%1$u.1\n"
                                        "route add default via fd00:%1$u::1\n",
                                        number));
}

void lab_add_host(enum host router)
{
    create_host(HOST_INNER);
    lab_enter(router);
    write_file("/proc/sys/net/ipv4/ip_forward", "1");
    write_file("/proc/sys/net/ipv6/conf/all/forwarding", "1");
    configure(router, text("link add inside type veth peer name outside netns inner\n%s",
                           end_of_link("inside", 3, 1)));
    configure(HOST_INNER, text("%sroute add default via 198.51.100.129\n"
                               "route add default via 2001:db8:3::1\n",
                               end_of_link("outside", 3, 2)));
}
