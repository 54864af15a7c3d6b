#include "lab/mix.h"

#include <math.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <string.h>

#include "util/memory.h"

static const struct {
    unsigned in_a_thousand;
    unsigned clients;
} kinds[MIX_KINDS] = {
    [MIX_DNS] = {300, 2000}, [MIX_PLAY] = {250, 120}, [MIX_SERVER_QUERY] = {10, 20000},
    [MIX_QUIC] = {100, 300}, [MIX_PING] = {5, 20},    [MIX_WEB] = {335, 5000},
};

struct frame frame_from_host(enum xl_family family, uint64_t number)
{
    struct dice dice = {number};
    const uint64_t bits = dice_roll(&dice);
    const uint8_t initial_ttl = bits % 10 < 6 ? 64 : (bits % 10 < 9 ? 128 : 255);
    /* Public addresses, well clear of the lab's own. */
    const uint64_t ipv4 = dice_between(&dice, 11 << 24, 99 << 24);
    const struct prefix address =
        family == XL_IPV4 ? (struct prefix){{ipv4 << 32, 0}, XL_IPV4, 32}
                          : (struct prefix){{0x2aULL << 56 | bits >> 8, 1}, XL_IPV6, 128};

    return FRAME(address, .hop_limit = initial_ttl - dice_between(&dice, 4, 24));
}

/* By Zipf's law, but for players, who all send alike. */
static struct frame frame_from_client(struct mix *mix, enum mix_kind kind, uint32_t *client)
{
    const double chance = (double)dice_between(&mix->dice, 0, 999999) / 1000000;

    *client =
        (uint32_t)(kind == MIX_PLAY ? chance * kinds[kind].clients
                                    : pow(kinds[kind].clients + 10, chance) * pow(10, 1 - chance));

    struct frame frame = frame_from_host(*client % 5 || kind == MIX_PLAY ? XL_IPV4 : XL_IPV6,
                                         (uint64_t)kind << 32 | *client);

    frame.protocol = IPPROTO_UDP;
    frame.source_port = dice_between(&mix->dice, 1024, UINT16_MAX);
    frame.traffic_class = MIX_CLASS;
    frame.payload = mix->payload;
    return frame;
}

#define PUT(at, text) ((uint8_t *)mempcpy(at, text, sizeof(text) - 1))

static uint16_t write_query(struct mix *mix)
{
    static const char *const hosts[] = {"\3www", "\4mail", "\3api", "\6static", "\6_dmarc", ""};
    static const uint8_t types[] = {1, 1, 1, 28, 28, 15, 16, 65};
    struct dice *dice = &mix->dice;
    const unsigned options = dice_between(dice, 0, 9), label = dice_between(dice, 3, 20);
    uint8_t *at = PUT(mix->payload + 2, "\0\0\0\1\0\0\0\0\0\0");

    dice_fill(dice, mix->payload, 2);
    mix->payload[2] = dice_between(dice, 0, 9) == 0;
    mix->payload[3] = dice_between(dice, 0, 1) << 4;
    mix->payload[11] = options > 1;
    at = (uint8_t *)stpcpy((char *)at, hosts[dice_between(dice, 0, ARRAY_SIZE(hosts) - 1)]);
    *at++ = label;
    for (unsigned i = 0; i < label; i++)
        *at++ = dice_between(dice, 'a', 'z');
    at = PUT(at, "\7example\0\0?\0\1");
    at[-3] = types[dice_between(dice, 0, ARRAY_SIZE(types) - 1)];
    if (options > 6)
        at = PUT(at, "\0\0\x29\4\xd0\0\0\x80\0\0\x0c\0\x0a\0\10"
                     "a cookie");
    else if (options > 1)
        at = PUT(at, "\0\0\x29\4\xd0\0\0\x80\0\0\0");
    return at - mix->payload;
}

/* An Initial, an acknowledgment or part of an upload. */
static uint16_t write_quic(struct mix *mix)
{
    const unsigned turn = dice_between(&mix->dice, 0, 19);
    const uint16_t size = turn < 3 ? dice_between(&mix->dice, 1200, 1352)
                                   : dice_between(&mix->dice, 30, turn < 5 ? 700 : 60);

    dice_fill(&mix->dice, mix->payload, size);
    mix->payload[0] = (mix->payload[0] & 0x0f) | (turn < 2 ? 0xc0 : 0x40);
    if (turn < 2)
        PUT(mix->payload + 1, "\0\0\0\1\10");
    return size;
}

/* The options of each system's SYN count as payload here: only their length matters. */
static struct frame next_of_web(struct mix *mix)
{
    static const uint8_t option_sizes[] = {20, 20, 12, 24};
    struct web_connection *connection =
        &mix->connections[dice_between(&mix->dice, 0, MIX_CONNECTIONS - 1)];
    struct frame *frame = &connection->frame;
    uint32_t client;

    if (!connection->packets_left--) {
        *frame = frame_from_client(mix, MIX_WEB, &client);
        frame->protocol = IPPROTO_TCP;
        frame->port = client % 8 ? MIX_HTTPS_PORT : 80;
        frame->tcp_flags = TH_SYN;
        frame->sequence = dice_roll(&mix->dice);
        frame->payload_size = option_sizes[client % ARRAY_SIZE(option_sizes)];
        connection->packets_left = dice_between(&mix->dice, 4, 20);
        return *frame;
    }

    const bool has_data = frame->tcp_flags != TH_SYN && dice_between(&mix->dice, 0, 3) == 0;

    frame->tcp_flags = TH_ACK | (connection->packets_left ? has_data * TH_PUSH : TH_FIN);
    frame->payload_size = has_data ? dice_between(&mix->dice, 80, 1400) : 12;
    return *frame;
}

struct frame mix_next_of(struct mix *mix, enum mix_kind kind)
{
    if (kind == MIX_WEB)
        return next_of_web(mix);

    uint32_t client;
    struct frame frame = frame_from_client(mix, kind, &client);

    if (kind == MIX_DNS) {
        frame.port = MIX_DNS_PORT;
        frame.payload_size = write_query(mix);
    } else if (kind == MIX_PLAY) {
        frame.port = MIX_GAME_PORT;
        frame.source_port = client % 2 ? 27005 : 50000 + client * 97;
        frame.payload_size =
            dice_between(&mix->dice, 40, dice_between(&mix->dice, 0, 9) ? 160 : 400);
        dice_fill(&mix->dice, mix->payload, frame.payload_size);
        mix->payload[3] = mix->payload[7] = 0; /* the high bytes of two counters */
    } else if (kind == MIX_SERVER_QUERY) {
        frame.port = MIX_GAME_PORT;
        frame.payload_size = PUT(mix->payload, "\xff\xff\xff\xff"
                                               "TSource Engine Query\0") -
                             mix->payload;
    } else if (kind == MIX_QUIC) {
        frame.port = MIX_HTTPS_PORT;
        frame.source_port = 40000 + client * 53;
        frame.payload_size = write_quic(mix);
    } else {
        frame.protocol = IPPROTO_ICMP;
        frame.icmp_type = frame.from.family == XL_IPV4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST;
        frame.payload_size = client % 3 ? 56 : 32;
    }
    return frame;
}

struct frame mix_next(struct mix *mix)
{
    unsigned left =
        dice_between(&mix->dice, 0, 999 - (mix->with_web ? 0 : kinds[MIX_WEB].in_a_thousand));
    enum mix_kind kind = 0;

    for (; left >= kinds[kind].in_a_thousand; kind++)
        left -= kinds[kind].in_a_thousand;
    return mix_next_of(mix, kind);
}
