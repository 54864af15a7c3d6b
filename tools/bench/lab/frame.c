#include "lab/frame.h"

#include <arpa/inet.h>
#include <linux/if_packet.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/socket.h>

enum {
    SOURCE_PORT = 40001,
    HOPS = 64,
    FRAME_SIZE = 80,
    SERVICE_BUFFER = 32 << 20
};

struct body {
    struct udphdr udp;
    struct payload payload;
};

static uint32_t add_words(uint32_t sum, const void *data, size_t size)
{
    for (size_t at = 0; at < size; at += 2) {
        uint16_t word;
        memcpy(&word, (const uint8_t *)data + at, sizeof(word));
        sum += word;
    }
    return sum;
}

/* Never 0, which UDP reads as "no checksum". */
static uint16_t checksum(uint32_t sum)
{
    return (uint16_t)(0xffff - sum % 0xffff);
}

static size_t write_ipv4(uint8_t *to, uint32_t source)
{
    struct iphdr ip = {
        .version = 4,
        .ihl = sizeof(ip) / 4,
        .tot_len = htons(sizeof(ip) + sizeof(struct body)),
        .ttl = HOPS,
        .protocol = IPPROTO_UDP,
        .saddr = htonl(source),
        .daddr = htonl(0xc0000201), /* SERVER_IPV4 */
    };

    ip.check = checksum(add_words(0, &ip, sizeof(ip)));
    memcpy(to, &ip, sizeof(ip));
    return sizeof(ip);
}

static size_t write_ipv6(uint8_t *to, uint32_t source, struct body *body)
{
    const struct ip6_hdr ip = {
        .ip6_flow = htonl(6U << 28),
        .ip6_plen = body->udp.len,
        .ip6_nxt = IPPROTO_UDP,
        .ip6_hlim = HOPS,
        .ip6_src.s6_addr32 = {htonl(0x20010db8), htonl(source), 0, htonl(1)},
        .ip6_dst.s6_addr32 = {htonl(0xfd000000), 0, 0, htonl(1)}, /* SERVER_IPV6 */
    };
    uint32_t sum = (uint32_t)htons(IPPROTO_UDP) + body->udp.len;

    sum = add_words(sum, &ip.ip6_src, sizeof(ip.ip6_src));
    sum = add_words(sum, &ip.ip6_dst, sizeof(ip.ip6_dst));
    body->udp.check = checksum(add_words(sum, body, sizeof(*body)));
    memcpy(to, &ip, sizeof(ip));
    return sizeof(ip);
}

static size_t write_frame(uint8_t frame[FRAME_SIZE], const struct datagram *datagram)
{
    const struct ether_header ethernet = {
        .ether_dhost = {2, 0, 0, 0, 0, 1}, /* SERVER_MAC */
        .ether_shost = {2, 0, 0, 0, 0, 2},
        .ether_type = htons(datagram->ipv6 ? ETHERTYPE_IPV6 : ETHERTYPE_IP),
    };
    struct body body = {
        .udp.source = htons(SOURCE_PORT),
        .udp.dest = htons(datagram->port),
        .udp.len = htons(sizeof(body)),
        .payload = datagram->payload,
    };
    size_t size = sizeof(ethernet);

    memset(frame, 0, FRAME_SIZE);
    memcpy(frame, &ethernet, sizeof(ethernet));
    size += datagram->ipv6 ? write_ipv6(frame + size, datagram->source, &body)
                           : write_ipv4(frame + size, datagram->source);
    memcpy(frame + size, &body, sizeof(body));
    size += sizeof(body);
    return size < ETH_ZLEN ? ETH_ZLEN : size;
}

enum result frame_open_sender(const char *interface, int *fd)
{
    const struct sockaddr_ll address = {
        .sll_family = AF_PACKET,
        .sll_ifindex = (int)if_nametoindex(interface),
    };
    const int on = 1;

    if (!address.sll_ifindex)
        return FAIL("no interface '%s'", interface);
    *fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
    if (*fd < 0 || setsockopt(*fd, SOL_PACKET, PACKET_QDISC_BYPASS, &on, sizeof(on)) ||
        bind(*fd, (const struct sockaddr *)&address, sizeof(address)))
        return FAIL("cannot send on %s: %m", interface);
    return RESULT_OK;
}

enum result frame_open_service(int *fd)
{
    const struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_port = htons(SERVICE_PORT)};
    const int buffer = SERVICE_BUFFER;

    *fd = socket(AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (*fd < 0 || setsockopt(*fd, SOL_SOCKET, SO_RCVBUFFORCE, &buffer, sizeof(buffer)) ||
        bind(*fd, (const struct sockaddr *)&address, sizeof(address)))
        return FAIL("cannot listen on UDP port %d: %m", SERVICE_PORT);
    return RESULT_OK;
}

size_t frame_send(int fd, const struct datagram *datagrams, size_t count)
{
    uint8_t frames[BATCH_FRAMES][FRAME_SIZE];
    struct iovec parts[BATCH_FRAMES];
    struct mmsghdr messages[BATCH_FRAMES];

    for (size_t i = 0; i < count; i++) {
        parts[i] = (struct iovec){frames[i], write_frame(frames[i], &datagrams[i])};
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1}};
    }
    const int sent = sendmmsg(fd, messages, (unsigned)count, 0);
    return sent < 0 ? 0 : (size_t)sent;
}

bool frame_receive(int service_fd, struct payload *payload)
{
    return recv(service_fd, payload, sizeof(*payload), 0) == sizeof(*payload);
}
