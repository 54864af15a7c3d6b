/*
 * Calm traffic at a host that serves DNS, a game and the web: from a few busy clients and many
 * light ones, in both families, each at a distance of its own.
 */
#pragma once

#include "lab/dice.h"
#include "lab/frame.h"

enum {
    MIX_DNS_PORT = 53,
    MIX_HTTPS_PORT = 443,
    MIX_GAME_PORT = 27015,
    MIX_CLASS = 0x20, /* the traffic class of its frames */
    MIX_CONNECTIONS = 32,
    MOST_PAYLOAD = 1500,
};

enum mix_kind {
    MIX_DNS,
    MIX_PLAY,
    MIX_SERVER_QUERY,
    MIX_QUIC,
    MIX_PING,
    MIX_WEB, /* the clients' side of TCP, which only a capture takes for connections */
    MIX_KINDS,
};

/* Starts with a seed, and the rest zeroed. */
struct mix {
    struct dice dice;
    bool with_web;
    struct web_connection {
        struct frame frame;
        unsigned packets_left;
    } connections[MIX_CONNECTIONS];
    uint8_t payload[MOST_PAYLOAD]; /* of the last frame */
};

struct frame mix_next(struct mix *mix);
struct frame mix_next_of(struct mix *mix, enum mix_kind kind);

/* A host somewhere on the Internet, the same for each number, and the TTL that it arrives with. */
struct frame frame_from_host(enum xl_family family, uint64_t number);
