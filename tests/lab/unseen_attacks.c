#include "lab/attack.h"

#define MEMCACHED_VALUES                                                                           \
    IPPROTO_UDP, .source_port = 11211, .port = MIX_HTTPS_PORT, .least_size = 1400, .sources = 600
#define CLDAP_ANSWERS                                                                              \
    IPPROTO_UDP, .source_port = 389, .least_size = 2800, .most_size = 3600,                        \
                 STARTING("\x30\x84\x00\x00"), .sources = 5000
/* Many devices answer from a port other than the one that was asked. */
#define DISCOVERY_ANSWERS                                                                          \
    IPPROTO_UDP, .port = MIX_GAME_PORT, .least_size = 700, .most_size = 1300,                      \
                 STARTING("<?xml version="), .sources = 15000
#define REFLECTED_SYN_ACKS                                                                         \
    IPPROTO_TCP, TH_SYN | TH_ACK, .source_port = 443, .least_size = 4, .sources = 50000
#define BOTNET_PUSHES                                                                              \
    IPPROTO_TCP, TH_PUSH | TH_ACK, .port = MIX_HTTPS_PORT, .least_size = 512, .sources = 8000
#define BOTNET_GRE IPPROTO_GRE, .least_size = 544, STARTING("\x00\x00\x08\x00\x45"), .sources = 8000

const struct attack unseen_attacks[UNSEEN_ATTACKS] = {
    {"memcached", "Memcached reflection at the QUIC port", .vectors = {{1, MEMCACHED_VALUES}}},
    {"cldap-fragments", "CLDAP reflection in fragments", .vectors = {{1, CLDAP_ANSWERS}}},
    {"dns-ipv6", "DNS reflection over IPv6, some in fragments",
     .vectors = {{1, IPPROTO_UDP, .source_port = 53, .least_size = 900, .most_size = 3000,
                  STARTING("\x81\x80\x00\x01"), .start_offset = 2, .sources = 1500,
                  .is_ipv6 = true}}},
    {"discovery", "WS-Discovery reflection at the game port", .vectors = {{1, DISCOVERY_ANSWERS}}},
    {"rst", "RSTs", .vectors = {{1, IPPROTO_TCP, TH_RST, .port = MIX_HTTPS_PORT}}},
    {"syn-ack", "SYN-ACK reflection", .vectors = {{1, REFLECTED_SYN_ACKS}}},
    {"odd-flags", "Random TCP flags",
     .vectors = {{1, IPPROTO_TCP, ANY_FLAGS, .port = MIX_HTTPS_PORT, .most_size = 40}}},
    {"game-queries", "Forged server queries at the game port",
     .vectors = {{1, IPPROTO_UDP, .port = MIX_GAME_PORT, .least_size = 25,
                  STARTING("\xff\xff\xff\xff"
                           "TSource Engine Query\0")}}},
    {"quic-junk", "Junk of random lengths at the QUIC port",
     .vectors = {{1, IPPROTO_UDP, .port = MIX_HTTPS_PORT, .least_size = 16, .most_size = 1400,
                  .sources = 8000}}},
    {"two", "Bare fragments and junk near the game port",
     .vectors = {{1, IPPROTO_UDP, .least_size = 3000, .most_size = 4200, .sources = 2000,
                  .loses_firsts = true},
                 {2, IPPROTO_UDP, .port = 27000, .last_port = 27050, .least_size = 20,
                  .most_size = 600}}},
    {"three-more", "CLDAP, GRE and PSH-ACKs at once",
     .vectors = {{1, CLDAP_ANSWERS}, {2, BOTNET_GRE}, {3, BOTNET_PUSHES}}},
    {"changing-more", "Memcached, and then SYNs over IPv6",
     .vectors = {{1, MEMCACHED_VALUES},
                 {1, IPPROTO_TCP, TH_SYN, .port = MIX_HTTPS_PORT, .least_size = 4,
                  .is_ipv6 = true}},
     .changes = true},
};
