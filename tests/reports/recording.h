/* Captures made up for a test, always at CAPTURE_FILE. */
#pragma once

#include "e2e/harness.h"

#define CAPTURE_FILE "/run/capture"

/* A whole hour, in milliseconds since 1970. */
#define START_MS 1700002800000ULL

/* As in files, which is not always as in libpcap. */
enum link_type {
    LINK_NULL = 0,
    LINK_ETHERNET = 1,
    LINK_RAW = 101,
    LINK_WIFI = 105,
    LINK_LOOP = 108,
    LINK_SLL = 113,
    LINK_SLL2 = 276,
};

struct recording {
    enum link_type link;
    bool pcapng;
    uint32_t snap_length; /* 0 for whole frames */
    bool nanoseconds;     /* pcapng: for the interfaces that are added from now on */
    uint32_t interface;
    FILE *file;
};

struct packet {
    uint64_t at_ms;
    const char *from;  /* CLIENT4 */
    uint16_t port;     /* SERVICE_PORT */
    uint8_t tcp_flags; /* 0 for UDP */
    uint16_t size;     /* 100 IP bytes */
    bool outgoing;
    bool to_client; /* the same flow, the other way */
    bool on_loopback;
    bool pppoe;     /* Ethernet */
    bool disguised; /* Ethernet: under two VLAN tags, with IPv4 options or an IPv6 extension */
};

void recording_start(struct recording *recording);
/* pcapng only. The packets that follow are from it. */
void recording_add_interface(struct recording *recording, enum link_type link,
                             uint32_t snap_length);
void recording_add(struct recording *recording, unsigned count, struct packet packet);
void recording_add_bytes(struct recording *recording, uint64_t at_ms, const void *bytes,
                         uint32_t size, uint32_t wire_size);
void recording_end(struct recording *recording);

#define RECORD(recording, count, ...) recording_add(recording, count, (struct packet){__VA_ARGS__})

/* The JSON of a replay that must succeed. */
const char *replay(const char *policy, const char *options);
