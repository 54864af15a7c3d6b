#include "rig/relay.h"

#include <ifaddrs.h>
#include <linux/if_link.h>
#include <net/if.h>
#include <string.h>
#include <unistd.h>

#include "lab/command.h"
#include "lab/fail.h"
#include "programs.skel.h"

static struct bpf_object *programs;
static struct sender senders[LANES];

const char *rig_interface(void)
{
    return text("wan%06x", (unsigned)getpid());
}

const char *rig_wire(void)
{
    return text("net%06x", (unsigned)getpid());
}

static const struct bpf_program *own_program(const char *name)
{
    return bpf_object__find_program_by_name(programs, name);
}

static void attach(enum host host, const char *interface, const struct bpf_program *program)
{
    const int fd = bpf_program__fd(program);

    lab_enter(host);
    REQUIRE(bpf_xdp_attach((int)if_nametoindex(interface), fd, XDP_FLAGS_DRV_MODE, NULL) == 0,
            "cannot attach native XDP to %s: %m", interface);
    lab_enter(HOST_SERVER);
}

static void load_programs(uint32_t wire_ifindex)
{
    const uint32_t key = 0;
    size_t size;
    const void *bytes = programs_bpf__elf_bytes(&size);

    programs = bpf_object__open_mem(bytes, size, NULL);
    REQUIRE(programs && bpf_object__load(programs) == 0, "cannot load the relay: %m");
    MUST(bpf_map__update_elem(bpf_object__find_map_by_name(programs, ".bss"), &key, sizeof(key),
                              &wire_ifindex, sizeof(wire_ifindex), 0) == 0);
}

void relay_open(void)
{
    /* GRO gives a veth its NAPI, with or without an XDP program. */
    run("ethtool -L %1$s rx %2$d tx %2$d; ethtool -K %1$s gro on", rig_interface(), LANES);
    lab_enter(HOST_PEER);
    load_programs(if_nametoindex(rig_wire()));
    /* Keeps the lanes' own multicast out of the counts. */
    write_file("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
    for (unsigned lane = 0; lane < LANES; lane++)
        run("ip link add inject%1$u up type veth peer name relay%1$u; ip link set relay%1$u up",
            lane);
    /* A challenge goes back to the station that the SYN came from, and arrives on the wire. */
    run("ip link set inject0 address $(ip -brief link show %s | awk '{ print $3 }')", rig_wire());
    /* An XDP frame cannot carry an unfinished checksum. */
    run("ethtool -L %2$s rx %1$d tx %1$d; ethtool -K inject0 tx off\n"
        "ip route add " SERVER4 " dev inject0\n"
        "ip neighbour add " SERVER4 " dev inject0 lladdr $(ip neighbour show " SERVER4
        " dev %2$s | cut -d ' ' -f 3)",
        LANES, rig_wire());
    for (unsigned lane = 0; lane < LANES; lane++) {
        attach(HOST_PEER, text("relay%u", lane), own_program("relay"));
        senders[lane] = sender_open(HOST_PEER, text("inject%u", lane), lab_server_end(LINK_FIRST));
    }
}

const struct sender *relay_sender(unsigned lane)
{
    return &senders[lane];
}

static struct rtnl_link_stats stats_of(enum host host, const char *interface)
{
    struct ifaddrs *entries = NULL;
    const struct rtnl_link_stats *found = NULL;

    lab_enter(host);
    MUST(getifaddrs(&entries) == 0);
    lab_enter(HOST_SERVER);
    for (const struct ifaddrs *entry = entries; entry && !found; entry = entry->ifa_next)
        if (!strcmp(entry->ifa_name, interface))
            found = entry->ifa_data;
    REQUIRE(found, "the lab's %s has no counters", interface);

    const struct rtnl_link_stats stats = *found;

    freeifaddrs(entries);
    return stats;
}

/* An answer has been made even if it finds the peer's ring full. */
struct wire_count relay_count(void)
{
    const struct rtnl_link_stats wire = stats_of(HOST_PEER, rig_wire());
    const struct rtnl_link_stats server = stats_of(HOST_SERVER, rig_interface());

    return (struct wire_count){.delivered = wire.tx_packets,
                               .lost = wire.tx_dropped,
                               .answered = (uint64_t)wire.rx_packets + server.tx_dropped};
}

void relay_take_answers(void)
{
    attach(HOST_PEER, rig_wire(), own_program("sort_answers"));
}

void relay_attach_bare(const char *program)
{
    attach(HOST_SERVER, rig_interface(), own_program(program));
}

void relay_attach_object(const char *path)
{
    struct bpf_object *object = bpf_object__open_file(path, NULL);
    struct bpf_program *program = NULL;

    REQUIRE(object && bpf_object__load(object) == 0, "cannot load %s: %m", path);
    do
        program = bpf_object__next_program(object, program);
    while (program && bpf_program__type(program) != BPF_PROG_TYPE_XDP);
    REQUIRE(program, "%s has no XDP program", path);
    attach(HOST_SERVER, rig_interface(), program);
}
