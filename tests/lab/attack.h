/* Floods at the host of mix.h, each of one to three vectors. */
#pragma once

#include "lab/mix.h"

enum {
    ATTACK_CLASS = 0x40, /* the traffic class of their frames */
    MOST_VECTORS = 3,
    KNOWN_ATTACKS = 12,
    UNSEEN_ATTACKS = 12,
    ANY_PROTOCOL = 255,
    ANY_FLAGS = 255,
};

/* What is left out is random for each packet. */
struct vector {
    unsigned weight; /* its datagrams, among those of the flood's vectors */
    uint8_t protocol;
    uint8_t tcp_flags;
    uint8_t icmp_type;
    uint16_t source_port;
    uint16_t port;
    uint16_t last_port;  /* of a range */
    uint16_t least_size; /* of the payload; past an MTU of 1500 it comes in fragments */
    uint16_t most_size;  /* 0 for the same */
    const char *start;   /* of the payload */
    uint8_t start_size;
    uint8_t start_offset;
    bool is_zeroed;   /* the rest of it */
    uint32_t sources; /* real hosts, or with 0, each packet has a forged one */
    uint8_t ttl;      /* 0 for that of its source's distance */
    bool is_ipv6;
    bool loses_firsts; /* only later fragments arrive */
    bool copies_calm;  /* but for its sources, it is calm traffic of `kind` */
    enum mix_kind kind;
};

#define STARTING(text) .start = (text), .start_size = sizeof(text) - 1

struct attack {
    const char *name;
    const char *title;
    struct vector vectors[MOST_VECTORS];
    bool changes; /* its first vector gives way to its second */
};

/* `suggest` was made with the first at hand. The second came after, and it is not tuned to them. */
extern const struct attack known_attacks[KNOWN_ATTACKS], unseen_attacks[UNSEEN_ATTACKS];

/* Among the first; or NULL. */
const struct attack *attack_named(const char *name);

/* Starts with its attack, a seed in `mix`, and the rest zeroed. */
struct attacker {
    const struct attack *attack;
    bool has_changed;
    struct mix mix;
    struct frame last;
    uint32_t bytes_left; /* of a datagram in fragments */
};

struct frame attacker_next(struct attacker *attacker);
