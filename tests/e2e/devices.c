/* Interfaces that are not a plain Ethernet link, and packets that are not one frame each. */
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <netinet/udp.h>
#include <sys/ioctl.h>

#include "foreign.h"
#include "harness.h"

/* The addresses on the device under test. */
#define NEAR4 "198.51.100.193"
#define FAR4  "198.51.100.194"
#define NEAR6 "2001:db8:4::1"
#define FAR6  "2001:db8:4::2"

LAB_SUITE(devices);

static void add_addresses(const char *device)
{
    run("ip address add " NEAR4 "/26 dev %1$s; ip link set %1$s up;"
        "ip -n peer address add " FAR4 "/26 dev %1$s; ip -n peer link set %1$s up",
        device);
    /* Waits for the link and for neighbour discovery. */
    tcp_close(tcp_connect(ON_PEER(FAR4, 0), ON_SERVER(NEAR4, 7)));
}

Test(devices, tun_has_no_ethernet_header)
{
    AUTO_CLOSE const int tun = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    struct ifreq request = {.ifr_name = "tun", .ifr_flags = IFF_TUN | IFF_NO_PI};
    AUTO_CLOSE const int receiver = udp_open(ON_SERVER(SERVER4, SERVICE_PORT));
    /* Empty UDP from CLIENT4 to SERVER4, port 9000. */
    static const char packet[] = "\x45\x00\x00\x1c\x00\x00\x00\x00\x40\x11\x14\x95"
                                 "\xcb\x00\x71\x07\xc6\x33\x64\x01"
                                 "\x30\x39\x23\x28\x00\x08\x00\x00";

    require_feature(tun >= 0, "tun devices");
    MUST(ioctl(tun, TUNSETIFF, &request) == 0);
    run("ip link set tun up; xdplimit attach tun; xdplimit limit svc 10/h udp port 9000");
    for (int i = 0; i < 25; i++)
        MUST(write(tun, packet, sizeof(packet) - 1) > 0);
    ASSERT_COUNT(udp_drain(receiver), 10);
}

Test(devices, gso_packets_count_as_their_segments)
{
    AUTO_CLOSE const int receiver = udp_open(ON_SERVER(SERVER4, SERVICE_PORT));
    AUTO_CLOSE const int sender =
        udp_connect(ON_PEER(CLIENT4, 0), ON_SERVER(SERVER4, SERVICE_PORT));
    const int segment = 100;

    attach_with("tc", "limit svc 25/h udp\n");
    MUST(setsockopt(sender, SOL_UDP, UDP_SEGMENT, &segment, sizeof(segment)) == 0);
    for (int i = 0; i < 10; i++)
        udp_send(sender, 10 * (size_t)segment);
    lab_settle(LINK_FIRST);
    ASSERT_COUNT(udp_drain(receiver), 30);
    ASSERT_COUNT(counter("rules.svc.dropped.packets"), 70);
}

Test(devices, gro_packets_count_as_their_segments)
{
    const size_t segment = 1448, largest_merge = 65536;

    run("ethtool -K wan gro on; ip netns exec peer ethtool -K wire tso off");
    attach_with("tc", "limit upload 200/h tcp\n");

    const struct connection upload = tcp_connect(ON_PEER(CLIENT4, 0), ON_SERVER(SERVER4, 443));

    ASSERT_COUNT(tcp_transfer(upload.client, upload.server, 150 * segment, patience_ms()),
                 150 * segment);
    ASSERT_BETWEEN(tcp_transfer(upload.client, upload.server, 1000 * segment, 500), 0,
                   50 * segment + largest_merge);
}

Test(devices, jumbo_frames)
{
    run("ip link set wan mtu 9000; ip -n peer link set wire mtu 9000");
    attach_with("auto", "limit size 80kB/h udp\n");
    ASSERT_COUNT(DATAGRAMS(15, .size = 9000 - 28), 9);
    ASSERT_COUNT(DATAGRAMS(15, .size = 9000 - 48, .from = CLIENT6), 9);
}

static void add_vlan(const char *name, const char *near, const char *far, const char *protocol)
{
    const char *kind = text("%s type vlan protocol %s id 5", name, protocol);

    require_feature(attempt("ip link add link %s %s", near, kind).status == 0, "VLAN devices");
    run("ip -n peer link add link %1$s %2$s; ip -n peer link set %3$s up; ip link set %3$s up", far,
        kind, name);
}

/* Tags travel as metadata unless the sender's offload is off, so try both. */
static void assert_limited_under_tags(const char *mode)
{
    attach_with(mode, "limit svc 10/h udp port 9000\n");
    ASSERT_COUNT(DATAGRAMS(6, .from = FAR4, .to = NEAR4), 6);
    run("ip netns exec peer ethtool -K wire txvlan off tx-vlan-stag-hw-insert off");
    ASSERT_COUNT(DATAGRAMS(6, .from = FAR4, .to = NEAR4), 4);
}

TEST_ON_BOTH_HOOKS(devices, under_a_vlan)
{
    add_vlan("vlan", "wan", "wire", "802.1q");
    add_addresses("vlan");
    assert_limited_under_tags(mode);
}

TEST_ON_BOTH_HOOKS(devices, under_qinq)
{
    add_vlan("outer", "wan", "wire", "802.1ad");
    add_vlan("vlan", "outer", "outer", "802.1q");
    add_addresses("vlan");
    assert_limited_under_tags(mode);
}

Test(devices, on_a_vlan)
{
    add_vlan("vlan", "wan", "wire", "802.1q");
    add_addresses("vlan");
    run("xdplimit attach vlan; xdplimit limit svc 10/h udp on vlan");
    ASSERT_COUNT(DATAGRAMS(15, .from = FAR4, .to = NEAR4), 10);
    ASSERT_COUNT(DATAGRAMS(15), 15);
}

TEST_ON_BOTH_HOOKS(devices, on_a_bond)
{
    require_feature(attempt("ip link add bond type bond mode active-backup").status == 0,
                    "bond devices");
    run("ip address flush wan; ip link set wan down; ip link set wan master bond;"
        "ip link set bond up; ip address add " SERVER4 "/26 dev bond");
    tcp_close(tcp_connect(ON_PEER(GATEWAY4, 0), ON_SERVER(SERVER4, 7)));

    run("xdplimit attach bond --mode %s; xdplimit limit svc 10/h udp on bond", mode);
    ASSERT_COUNT(DATAGRAMS(15, .from = GATEWAY4), 10);
    run("xdplimit unload");
    ASSERT_COUNT(DATAGRAMS(15, .from = GATEWAY4), 15);
}

Test(devices, on_wireguard)
{
    require_feature(attempt("ip link add wg type wireguard").status == 0, "WireGuard devices");
    run("cd /run; umask 077; wg genkey >near; wg genkey >far; ip -n peer link add wg type "
        "wireguard;"
        "wg set wg private-key near listen-port 51820 peer $(wg pubkey <far) allowed-ips " FAR4 ";"
        "ip netns exec peer wg set wg private-key far peer $(wg pubkey <near)"
        " allowed-ips " NEAR4 " endpoint " SERVER4 ":51820");
    add_addresses("wg");
    run("xdplimit attach wg; xdplimit limit svc 10/h udp port 9000");

    AUTO_CLOSE const int receiver = udp_open(ON_SERVER(NEAR4, SERVICE_PORT));
    AUTO_CLOSE const int sender = udp_connect(ON_PEER(FAR4, 0), ON_SERVER(NEAR4, SERVICE_PORT));

    for (int i = 0; i < 25; i++)
        udp_send(sender, 32);
    /* The tunnel keeps order, so a handshake through it comes after them all. */
    tcp_close(tcp_connect(ON_PEER(FAR4, 0), ON_SERVER(NEAR4, 7)));
    ASSERT_COUNT(udp_drain(receiver), 10);
}

/* Native XDP is what `auto` takes wherever a driver has it, but for a veth. */
Test(devices, auto_takes_native_on_a_tap)
{
    require_feature(attempt("ip tuntap add tap mode tap").status == 0, "tap devices");
    ASSERT_CONTAINS(run("xdplimit attach tap"), "native");
    ASSERT_TEXT(hooks_on("tap"), "native");

    pin_foreign_program(BPF_PROG_TYPE_XDP, XDP_PASS);
    run("xdplimit unload; ip link set tap xdpdrv pinned " FOREIGN);
    ASSERT_CONTAINS(run("xdplimit attach tap"), "tc mode: another XDP program");
}

/* A ban on the outer source stops nothing, and rules, replies and bytes go by the inner packet. */
static void assert_inner_packets_are_judged(void)
{
    static const char *const ends[][2] = {{NEAR4, FAR4}, {NEAR6, FAR6}};

    run("ip address add " NEAR6 "/64 dev tunnel nodad;"
        "ip -n peer address add " FAR6 "/64 dev tunnel nodad");
    add_addresses("tunnel");
    tcp_close(tcp_connect(ON_PEER(FAR6, 0), ON_SERVER(NEAR6, 7)));
    run("xdplimit attach tunnel; xdplimit ban " GATEWAY4 " 1h --force;"
        "xdplimit ban " GATEWAY6 " 1h --force");
    apply("limit svc 10kB/h sliding udp port 9000\nlimit rest 0/s otherwise\n");
    for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
        const char *near = ends[i][0], *far = ends[i][1];

        ASSERT_COUNT(DATAGRAMS(25, .from = far, .to = near, .size = 1000 - (i ? 48 : 28)), 10);
        ASSERT_COUNT(DATAGRAMS(5, .from = far, .to = near, .port = 7), 0);
        assert_replies_reach(ON_SERVER(near, 0), far);
    }
    ASSERT_COUNT(counter("rules.svc.passed.bytes"), 20000);
    run("xdplimit unload");
    ASSERT_COUNT(DATAGRAMS(5, .from = FAR4, .to = NEAR4, .port = 7), 5);
}

static void assert_judged_in_tunnel(const char *kind, const char *near, const char *far)
{
    require_feature(
        attempt("ip link add name tunnel type %s local %s remote %s", kind, near, far).status == 0,
        "such tunnels");
    run("ip -n peer link add name tunnel type %s local %s remote %s", kind, far, near);
    assert_inner_packets_are_judged();
}

Test(devices, on_gre)
{
    assert_judged_in_tunnel("gre", SERVER4, GATEWAY4);
}

Test(devices, on_gre_with_a_key_and_checksums)
{
    assert_judged_in_tunnel("gre key 5 csum seq", SERVER4, GATEWAY4);
}

Test(devices, on_gre_over_ipv6)
{
    assert_judged_in_tunnel("ip6gre key 5", SERVER6, GATEWAY6);
}

Test(devices, on_gretap)
{
    assert_judged_in_tunnel("gretap", SERVER4, GATEWAY4);
}

Test(devices, on_ip_in_ipv4)
{
    assert_judged_in_tunnel("sit mode any", SERVER4, GATEWAY4);
}

Test(devices, on_ip_in_ipv6)
{
    assert_judged_in_tunnel("ip6tnl mode any", SERVER6, GATEWAY6);
}

/* With no fixed far end, the outer headers are the device's link layer. */
Test(devices, on_multipoint_gre)
{
    require_feature(attempt("ip link add name tunnel type gre key 5 local " SERVER4).status == 0,
                    "such tunnels");
    run("ip -n peer link add name tunnel type gre key 5 local " GATEWAY4 " remote " SERVER4 ";"
        "ip link set tunnel up; ip neighbour add " FAR4 " lladdr " GATEWAY4 " dev tunnel;"
        "ip neighbour add " FAR6 " lladdr " GATEWAY4 " dev tunnel");
    assert_inner_packets_are_judged();
}
