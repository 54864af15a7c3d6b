#include "lab/lab.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/if_link.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>

#include "lab/command.h"
#include "lab/frame.h"
#include "lab/sandbox.h"
#include "programs.skel.h"

#define WIRE_MAC "02:00:00:00:00:02"
#define BATCH    SCRATCH "/ip.batch"

static enum result new_namespace(int *fd)
{
    if (unshare(CLONE_NEWNET))
        return FAIL("cannot make a network namespace: %m");
    *fd = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    if (*fd < 0)
        return FAIL("cannot hold a network namespace: %m");
    /* These are the namespace's own, but start as copies of the host's. */
    TRY(file_write("/proc/sys/net/ipv4/conf/all/rp_filter", "0"));
    return file_write("/proc/sys/net/ipv4/conf/default/rp_filter", "0");
}

static enum result enter(int namespace)
{
    return setns(namespace, CLONE_NEWNET) ? FAIL("cannot change namespace: %m") : RESULT_OK;
}

static enum result attach(const char *interface, const struct bpf_program *program)
{
    if (bpf_xdp_attach((int)if_nametoindex(interface), bpf_program__fd(program), XDP_FLAGS_DRV_MODE,
                       NULL))
        return FAIL("cannot attach native XDP to %s: %m", interface);
    return RESULT_OK;
}

static enum result build_lane(struct lab *lab, unsigned lane)
{
    AUTO_FREE char *inject = format_text("inject%u", lane);
    AUTO_FREE char *relay = format_text("relay%u", lane);

    TRY(command_run("ip link add %s up type veth peer name %s", inject, relay));
    TRY(attach(relay, bpf_object__find_program_by_name(lab->programs, "relay")));
    TRY(command_run("ip link set %s up", relay));
    return frame_open_sender(inject, &lab->sender_fds[lane]);
}

static enum result aim_relay(const struct lab *lab, uint32_t ifindex)
{
    const uint32_t key = 0;

    if (bpf_map__update_elem(bpf_object__find_map_by_name(lab->programs, ".bss"), &key, sizeof(key),
                             &ifindex, sizeof(ifindex), 0))
        return FAIL("cannot aim the relay: %m");
    return RESULT_OK;
}

static enum result build_clients(struct lab *lab)
{
    /* Keeps router solicitations out of the counts. */
    TRY(file_write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1"));
    TRY(command_run("ip link add wire address " WIRE_MAC " numrxqueues %d numtxqueues %d up "
                    "type veth peer name %s address " SERVER_MAC " numrxqueues %d numtxqueues %d "
                    "netns /proc/%d/fd/%d",
                    LANES, LANES, lab->interface, LANES, LANES, getpid(), lab->server_namespace));
    TRY(aim_relay(lab, if_nametoindex("wire")));
    for (unsigned lane = 0; lane < LANES; lane++)
        TRY(build_lane(lab, lane));
    /* An XDP frame cannot carry an unfinished checksum. */
    TRY(command_run("ethtool -K inject0 tx off"));
    TRY(command_run("ip address add " CLIENT_IPV4 "/24 dev inject0"));
    return command_run("ip neighbour add " SERVER_IPV4 " lladdr " SERVER_MAC " dev inject0");
}

static enum result build_server(struct lab *lab)
{
    const char *name = lab->interface;

    /* GRO gives a veth its NAPI, with or without an XDP program. */
    TRY(command_run("ethtool -K %s gro on", name));
    TRY(file_write(BATCH,
                   "link set %s up\n"
                   "address add " SERVER_IPV4 "/24 dev %s\n"
                   "address add " SERVER_IPV6 "/64 dev %s nodad\n"
                   "neighbour add " CLIENT_IPV4 " lladdr " WIRE_MAC " dev %s\n",
                   name, name, name, name));
    TRY(command_run("ip -batch " BATCH));
    return frame_open_service(&lab->service_fd);
}

enum result lab_open(struct lab *lab)
{
    static unsigned opened;

    *lab = (struct lab){
        .server_namespace = -1, .client_namespace = -1, .service_fd = -1, .sender_fds = {-1, -1}};
    /* NAPI threads are found by this name, and an earlier lab's may still be there. */
    snprintf(lab->interface, sizeof(lab->interface), "x%05x%03x", (unsigned)getpid() & 0xfffff,
             opened++ & 0xfff);

    size_t size;
    const void *bytes = programs_bpf__elf_bytes(&size);

    lab->programs = bpf_object__open_mem(bytes, size, NULL);
    if (!lab->programs || bpf_object__load(lab->programs))
        return FAIL("cannot load the lab's XDP programs: %m");
    TRY(new_namespace(&lab->server_namespace));
    TRY(new_namespace(&lab->client_namespace));
    TRY(build_clients(lab));
    TRY(enter(lab->server_namespace));
    return build_server(lab);
}

void lab_close(struct lab *lab)
{
    for (unsigned lane = 0; lane < LANES; lane++)
        close_descriptor(&lab->sender_fds[lane]);
    close_descriptor(&lab->service_fd);
    close_descriptor(&lab->client_namespace);
    close_descriptor(&lab->server_namespace);
    bpf_object__close(lab->programs);
}

enum result lab_attach_bare(const struct lab *lab, enum bare_program program)
{
    static const char *const names[] = {
        [BARE_DROP] = "bare_drop", [BARE_PASS] = "bare_pass", [BARE_LOOKUP] = "bare_lookup"};

    return attach(lab->interface, bpf_object__find_program_by_name(lab->programs, names[program]));
}

enum result lab_client_socket(const struct lab *lab, int type, int *fd)
{
    TRY(enter(lab->client_namespace));
    *fd = socket(AF_INET, type | SOCK_CLOEXEC, 0);
    TRY(enter(lab->server_namespace));
    return *fd < 0 ? FAIL("cannot open a client's socket: %m") : RESULT_OK;
}

enum result lab_count_wire(const struct lab *lab, struct wire_count *count)
{
    struct ifaddrs *entries = NULL;
    const struct rtnl_link_stats *stats = NULL;

    TRY(enter(lab->client_namespace));
    if (getifaddrs(&entries))
        return FAIL("cannot list interfaces: %m");
    for (const struct ifaddrs *entry = entries; entry && !stats; entry = entry->ifa_next)
        if (!strcmp(entry->ifa_name, "wire"))
            stats = entry->ifa_data;
    if (stats)
        *count = (struct wire_count){.delivered = stats->tx_packets, .lost = stats->tx_dropped};
    freeifaddrs(entries);
    TRY(enter(lab->server_namespace));
    return stats ? RESULT_OK : FAIL("the lab's wire has no counters");
}
