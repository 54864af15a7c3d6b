#include "network.h"

#include "command.h"
#include "lab.h"
#include "machine.h"

void make_wire_real(void)
{
    run("ip netns exec peer ethtool -K wire tx off gro on");
}

void open_lab_with_real_wire(void)
{
    lab_open();
    make_wire_real();
}

void masquerade(void)
{
    write_file("/run/nat.nft", "table inet nat {\n"
                               "  chain out {\n"
                               "    type nat hook postrouting priority srcnat\n"
                               "    oifname wan masquerade\n"
                               "  }\n"
                               "}\n");
    require_feature(attempt("nft -f /run/nat.nft").status == 0, "conntrack and NAT");
}

void publish_port(uint16_t port, const char *container4, const char *container6)
{
    write_file("/proc/sys/net/ipv4/ip_forward", "1");
    write_file("/proc/sys/net/ipv6/conf/all/forwarding", "1");
    run("nft 'add chain inet nat in { type nat hook prerouting priority dstnat; };"
        "add rule inet nat in iifname wan tcp dport %1$u dnat ip to %2$s:%4$u;"
        "add rule inet nat in iifname wan tcp dport %1$u dnat ip6 to [%3$s]:%4$u'",
        port, container4, container6, CONTAINER_PORT);
}

void add_routed_guest(void)
{
    lab_add_host(HOST_SERVER);
    run("ip -n peer route add " INNER4 " via " SERVER4 ";"
        "ip -n peer route add " INNER6 " via " SERVER6);
}

void leave_by_second_link(void)
{
    lab_add_second_link();
    run("ip route replace default via 198.51.100.66; ip route replace default via 2001:db8:2::2");
}

void eat_challenges(void)
{
    run("ip netns exec peer nft 'add table inet wall;"
        "add chain inet wall in { type filter hook input priority filter; };"
        "add rule inet wall in tcp flags == ack tcp sequence 0 drop'");
}
