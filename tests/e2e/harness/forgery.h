/* Floods of forged frames from the peer, counted where they reach a host's IP layer. */
#pragma once

#include "lab/flooder.h"

#define ACK_FLOOD(...)  ((struct frame){.protocol = IPPROTO_TCP, .tcp_flags = TH_ACK, __VA_ARGS__})
#define RST_FLOOD(...)  ((struct frame){.protocol = IPPROTO_TCP, .tcp_flags = TH_RST, __VA_ARGS__})
#define SYN_FLOOD(...)  ((struct frame){.protocol = IPPROTO_TCP, .tcp_flags = TH_SYN, __VA_ARGS__})
#define UDP_FLOOD(...)  ((struct frame){.protocol = IPPROTO_UDP, __VA_ARGS__})
#define PING_FLOOD(...) ((struct frame){.protocol = IPPROTO_ICMP, __VA_ARGS__})
#define SYN_ACK_FLOOD(...)                                                                         \
    ((struct frame){.protocol = IPPROTO_TCP, .tcp_flags = TH_SYN | TH_ACK, __VA_ARGS__})

/* Sends `count` frames like `model`, each with a sequence number of its own, and a source port if
 * it names none. With no source, they come in turn from the 65,536 addresses of a /16 or the /64s
 * of a /48: in the family of the destination, or else in both. */
void forge(unsigned count, struct frame model);

/* Gives the peer the station address of forged frames, so that challenges to them reach it. */
void forge_through_gateway(void);

/* How many IP packets the host has received so far. Each call starts a process. */
long long packets_received(enum host host);
