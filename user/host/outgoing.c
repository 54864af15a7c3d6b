#include "host/outgoing.h"

#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <poll.h>
#include <string.h>

#include "policy/address.h"
#include "util/memory.h"
#include "util/uptime.h"

enum {
    BUFFER_BYTES = 8 << 20,
    PAUSE_MS = 10,
};

union header {
    struct iphdr ipv4;
    struct ip6_hdr ipv6;
    uint8_t bytes[MAX_IPOPTLEN + sizeof(struct iphdr) + sizeof(struct udphdr)];
};

static bool start_listening(int fd)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_PKTTYPE),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_OUTGOING, 0, 7),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_PROTOCOL),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETH_P_IP, 0, 2),
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offsetof(struct iphdr, protocol)),
        BPF_STMT(BPF_JMP | BPF_JA, 2),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETH_P_IPV6, 0, 2),
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offsetof(struct ip6_hdr, ip6_nxt)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IPPROTO_TCP, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, 0),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
    };
    const struct sock_fprog filter = {ARRAY_SIZE(code), code};
    const struct sockaddr_ll everywhere = {.sll_family = AF_PACKET,
                                           .sll_protocol = htons(ETH_P_ALL)};
    const int room = BUFFER_BYTES;

    return fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room)) &&
           !setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) &&
           !bind(fd, (const struct sockaddr *)&everywhere, sizeof(everywhere));
}

static struct connection flow_of(const union header *header)
{
    const bool is_ipv4 = header->ipv4.version == IPVERSION;
    const struct prefix to = is_ipv4 ? prefix_from_bytes(XL_IPV4, &header->ipv4.daddr)
                                     : prefix_from_bytes(XL_IPV6, &header->ipv6.ip6_dst);
    const struct prefix from = is_ipv4 ? prefix_from_bytes(XL_IPV4, &header->ipv4.saddr)
                                       : prefix_from_bytes(XL_IPV6, &header->ipv6.ip6_src);
    const uint8_t protocol = is_ipv4 ? header->ipv4.protocol : header->ipv6.ip6_nxt;
    struct udphdr udp = {0};

    if (protocol == IPPROTO_UDP)
        memcpy(&udp, header->bytes + (is_ipv4 ? header->ipv4.ihl * 4UL : sizeof(header->ipv6)),
               sizeof(udp));
    return (struct connection){.remote = {.address = to.address, .port = ntohs(udp.dest)},
                               .local = {.address = from.address, .port = ntohs(udp.source)},
                               .protocol = protocol};
}

void outgoing_listen(uint64_t span_ms, outgoing_visitor visit, void *state)
{
    AUTO_CLOSE const int fd = socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (!start_listening(fd)) {
        warning("cannot see what this host sends, so a busy tunnel may pass for a flood: %m");
        return;
    }
    for (const uint64_t end_ms = uptime_ms() + span_ms; uptime_ms() < end_ms;) {
        union header header = {.bytes = {0}};
        const ssize_t size = recv(fd, &header, sizeof(header), MSG_TRUNC);

        if (size < 0) {
            poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, PAUSE_MS);
            continue;
        }

        const struct connection flow = flow_of(&header);

        visit(&flow, (size_t)size, state);
    }
}
