#include "recording.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <sys/param.h>

struct bytes {
    uint8_t data[UINT16_MAX + 64];
    uint32_t size;
};

#define WRITE_WORDS(recording, ...)                                                                \
    fwrite((uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}), 1, (recording)->file)

/* The files are little-endian, as the machines that run the tests are. */
void recording_start(struct recording *recording)
{
    const uint32_t snap_length = recording->snap_length ?: 262144;

    MUST(recording->file = fopen(CAPTURE_FILE, "we"));
    if (!recording->pcapng) {
        WRITE_WORDS(recording, 0xa1b2c3d4, 0x00040002, 0, 0, snap_length, recording->link);
        return;
    }
    WRITE_WORDS(recording, 0x0a0d0d0a, 28, 0x1a2b3c4d, 1, ~0U, ~0U, 28);
    WRITE_WORDS(recording, 1, 20, recording->link, snap_length, 20);
}

void recording_add_interface(struct recording *recording, enum link_type link, uint32_t snap_length)
{
    recording->interface++;
    recording->link = link;
    recording->snap_length = snap_length;
    WRITE_WORDS(recording, 1, 28, link, snap_length, 1 << 16 | 9, recording->nanoseconds ? 9 : 6,
                28);
}

void recording_add_bytes(struct recording *recording, uint64_t at_ms, const void *bytes,
                         uint32_t size, uint32_t wire_size)
{
    const uint32_t padding = -size % 4, block_size = 32 + size + padding;
    const uint64_t ticks = at_ms * (recording->nanoseconds ? 1000000 : 1000);

    if (recording->pcapng)
        WRITE_WORDS(recording, 6, block_size, recording->interface, ticks >> 32, (uint32_t)ticks,
                    size, wire_size);
    else
        WRITE_WORDS(recording, at_ms / 1000, at_ms % 1000 * 1000, size, wire_size);
    fwrite(bytes, 1, size, recording->file);
    if (recording->pcapng) {
        fwrite("\0\0\0", 1, padding, recording->file);
        WRITE_WORDS(recording, block_size);
    }
}

void recording_end(struct recording *recording)
{
    MUST(fclose(recording->file) == 0);
}

static void put_zeros(struct bytes *bytes, uint32_t count)
{
    memset(bytes->data + bytes->size, 0, count);
    bytes->size += count;
}

static void put_words(struct bytes *bytes, const uint16_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        bytes->data[bytes->size++] = words[i] >> 8;
        bytes->data[bytes->size++] = words[i] & UINT8_MAX;
    }
}

/* 16-bit words in network order. */
#define PUT(bytes, ...)                                                                            \
    put_words(bytes, (uint16_t[]){__VA_ARGS__}, sizeof((uint16_t[]){__VA_ARGS__}) / 2)

static void put_address(struct bytes *bytes, const char *address)
{
    inet_pton(is_ipv6(address) ? AF_INET6 : AF_INET, address, bytes->data + bytes->size);
    bytes->size += is_ipv6(address) ? 16 : 4;
}

static void put_link(struct bytes *bytes, enum link_type link, const struct packet *packet)
{
    const uint16_t type = is_ipv6(packet->from) ? ETH_P_IPV6 : ETH_P_IP;
    const uint16_t family = is_ipv6(packet->from) ? 30 : 2, direction = packet->outgoing ? 4 : 0;
    const uint16_t device_type = packet->on_loopback ? 772 : 1;

    if (link == LINK_ETHERNET) {
        put_zeros(bytes, 2 * ETH_ALEN);
        if (packet->disguised)
            PUT(bytes, ETH_P_8021AD, 1, ETH_P_8021Q, 2);
        if (packet->pppoe)
            PUT(bytes, ETH_P_PPP_SES, 0x1100, 7, packet->size + 2, type == ETH_P_IP ? 0x21 : 0x57);
        else
            PUT(bytes, type);
    } else if (link == LINK_SLL) {
        PUT(bytes, direction, device_type, ETH_ALEN, 0, 0, 0, 0, type);
    } else if (link == LINK_SLL2) {
        PUT(bytes, type, 0, 0, 2, device_type, direction << 8 | ETH_ALEN, 0, 0, 0, 0);
    } else if (link == LINK_NULL) {
        PUT(bytes, family << 8, 0);
    } else if (link == LINK_LOOP) {
        PUT(bytes, 0, family);
    }
}

static void put_ip(struct bytes *bytes, const struct packet *packet)
{
    const uint8_t protocol = packet->tcp_flags ? IPPROTO_TCP : IPPROTO_UDP;
    const bool ipv6 = is_ipv6(packet->from);
    const uint32_t end = bytes->size + packet->size;
    const char *const addresses[] = {packet->from, ipv6 ? SERVER6 : SERVER4};
    const uint16_t ports[] = {40000, packet->port};

    if (ipv6)
        PUT(bytes, 0x6000, 0, packet->size - 40,
            (packet->disguised ? IPPROTO_DSTOPTS : protocol) << 8 | 64);
    else
        PUT(bytes, packet->disguised ? 0x4700 : 0x4500, packet->size, 0, 0, 64 << 8 | protocol, 0);
    put_address(bytes, addresses[packet->to_client]);
    put_address(bytes, addresses[!packet->to_client]);
    if (packet->disguised)
        PUT(bytes, ipv6 ? protocol << 8 : 0, 0, 0, 0);
    PUT(bytes, ports[packet->to_client], ports[!packet->to_client], 0, 0, 0, 0,
        0x5000 | packet->tcp_flags);
    put_zeros(bytes, end - bytes->size);
}

void recording_add(struct recording *recording, unsigned count, struct packet packet)
{
    static struct bytes frame;

    packet.from = packet.from ?: CLIENT4;
    packet.port = packet.port ?: SERVICE_PORT;
    packet.size = packet.size ?: 100;
    frame.size = 0;
    put_link(&frame, recording->link, &packet);
    put_ip(&frame, &packet);
    while (count--)
        recording_add_bytes(recording, packet.at_ms, frame.data,
                            MIN(frame.size, recording->snap_length ?: frame.size), frame.size);
}

const char *replay(const char *policy, const char *options)
{
    write_file(POLICY_FILE, policy);
    return run("xdplimit replay " CAPTURE_FILE " --json --policy " POLICY_FILE " %s", options);
}
