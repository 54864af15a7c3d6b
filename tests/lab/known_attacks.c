#include <netinet/ip_icmp.h>
#include <string.h>

#include "lab/attack.h"

#define NTP_MONLIST                                                                                \
    IPPROTO_UDP, .source_port = 123, .least_size = 440, STARTING("\xd7\x00\x03\x2a"),              \
                 .sources = 4096
#define SSDP_ANSWERS                                                                               \
    IPPROTO_UDP, .source_port = 1900, .least_size = 230, .most_size = 350,                         \
                 STARTING("HTTP/1.1 200 OK"), .sources = 20000
#define BARE_SYNS IPPROTO_TCP, TH_SYN, .port = 80, .ttl = 245

const struct attack known_attacks[KNOWN_ATTACKS] = {
    {"ntp", "NTP reflection", .vectors = {{1, NTP_MONLIST}}},
    {"dns-fragments", "DNS reflection in fragments",
     .vectors = {{1, IPPROTO_UDP, .source_port = 53, .least_size = 2500, .most_size = 4000,
                  .sources = 3000}}},
    {"syn", "SYNs with no options", .vectors = {{1, BARE_SYNS}}},
    {"syn-like", "SYNs like those of Linux",
     .vectors = {{1, IPPROTO_TCP, TH_SYN, .port = 80, .least_size = 20}}},
    {"ack", "ACKs", .vectors = {{1, IPPROTO_TCP, TH_ACK, .port = 80, .least_size = 12}}},
    {"random-ports", "UDP of random ports and lengths",
     .vectors = {{1, IPPROTO_UDP, .most_size = 1400}}},
    {"random-protocols", "Random protocols",
     .vectors = {{1, ANY_PROTOCOL, .icmp_type = ICMP_ECHO, .least_size = 20, .most_size = 500}}},
    {"dns-junk", "Junk at the DNS port",
     .vectors = {{1, IPPROTO_UDP, .port = MIX_DNS_PORT, .least_size = 300, .most_size = 1400}}},
    {"game-botnet", "20 hosts that send like players",
     .vectors = {{1, .copies_calm = true, .kind = MIX_PLAY, .sources = 20}}},
    {"dns-like", "Forged queries like real ones",
     .vectors = {{1, .copies_calm = true, .kind = MIX_DNS}}},
    {"three", "NTP, SSDP and SYNs at once",
     .vectors = {{3, NTP_MONLIST}, {2, SSDP_ANSWERS}, {1, BARE_SYNS}}},
    {"changing", "SSDP, and then pings",
     .vectors = {{1, SSDP_ANSWERS}, {1, IPPROTO_ICMP, .icmp_type = ICMP_ECHO, .least_size = 1000}},
     .changes = true},
};

const struct attack *attack_named(const char *name)
{
    for (size_t i = 0; i < KNOWN_ATTACKS; i++)
        if (!strcmp(known_attacks[i].name, name))
            return &known_attacks[i];
    return NULL;
}
