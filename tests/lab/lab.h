/* The private world of a test, benchmark or demo, which vanishes with its process. That runs on the
 * server, with an empty /run and bpffs. The peer is its gateway and plays the whole Internet:
 * it owns all of 203.0.113.0/24 and 2001:db8:c000::/36, and has no route out.
 *
 *     server  wan  ---- wire   peer
 *             wan2 ---- wire2          (after lab_add_second_link)
 *             hN   ---- eth0   sN      (after lab_add_server: 10.0.N.1 and 10.0.N.2)
 */
#pragma once

#include <stdint.h>

#define SERVER4  "198.51.100.1"
#define SERVER6  "2001:db8:1::1"
#define GATEWAY4 "198.51.100.2"
#define GATEWAY6 "2001:db8:1::2"
#define CLIENT4  "203.0.113.7"
#define CLIENT6  "2001:db8:c000:7::7"
#define OTHER4   "203.0.113.200"
#define OTHER6   "2001:db8:c001:8::8"

/* The server's addresses on the second link. */
#define SECOND4 "198.51.100.65"
#define SECOND6 "2001:db8:2::1"

/* The host that lab_add_host() makes. */
#define INNER4 "198.51.100.130"
#define INNER6 "2001:db8:3::2"

/* Where a fleet finds its hub. */
#define HUB_ADDRESS "10.9.9.9"

#define PIN_DIR "/sys/fs/bpf/xdplimit"

enum {
    FLEET_SIZE = 16
};

enum host {
    HOST_SERVER,
    HOST_PEER,
    HOST_INNER,
    HOST_FLEET, /* plus N, for sN */
    HOST_COUNT = HOST_FLEET + FLEET_SIZE,
};

enum link {
    LINK_FIRST,
    LINK_SECOND,
    LINK_COUNT,
};

struct link_end {
    uint64_t mac;
    const char *ipv4;
    const char *ipv6;
};

/* Once in a process. `program` becomes the command `xdplimit`; `interface` is usually "wan". */
void lab_build(const char *program, const char *interface);

/* Likewise, with another name than "wire" for the peer's end. */
void lab_build_named(const char *program, const char *interface, const char *wire);

struct link_end lab_server_end(enum link link);

void lab_add_second_link(void);

/* Adds the namespace `inner` behind `router`, which forwards to it on its interface `inside`. */
void lab_add_host(enum host router);

/* Makes the server a hub for further ones. It takes HUB_ADDRESS, the clients' addresses and
 * 100.64.0.0/10 for its own. */
void lab_make_hub(void);

/* Adds the namespace sN, whose gateway is the hub. */
void lab_add_server(unsigned number);
struct link_end lab_fleet_end(unsigned number);

/* Moves the calling thread's new sockets and commands to a host. Go back to the server after. */
void lab_enter(enum host host);

/* Returns once all that this thread sent over the link has been handled, and any direct answer too.
 * That is what makes counts exact with no sleep. One thread a link. */
void lab_settle(enum link link);
