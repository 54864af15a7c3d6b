/* What sites have around the limiter, added to the lab. */
#pragma once

#include <stdint.h>

#define CONTAINER_PORT 8080

/* The peer's checksums are complete, and it takes XDP_TX, which a veth does only with GRO on. */
void make_wire_real(void);

/* A suite's .init: lab_open(), then make_wire_real(). */
void open_lab_with_real_wire(void);

/* The server tracks connections, and translates what leaves by wan, in the table `inet nat`. */
void masquerade(void);

/* After masquerade(): the server's TCP `port` leads to a container's CONTAINER_PORT. */
void publish_port(uint16_t port, const char *container4, const char *container6);

/* The inner host, behind the server, at addresses that the peer can reach. */
void add_routed_guest(void);

/* The server's default route goes by the second link, while the peer goes on using the first. */
void leave_by_second_link(void);

/* The peer has a firewall that drops challenges. */
void eat_challenges(void);
