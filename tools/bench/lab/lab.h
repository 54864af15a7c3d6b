/*
 * Two fresh network namespaces, joined only to each other:
 *
 *     clients:  inject0 == relay0 --.
 *               inject1 == relay1 --+-- XDP_REDIRECT --> wire ====== server's interface
 *
 * A frame sent straight into a veth arrives as an skb, which hides what XDP saves. Through the
 * relay it arrives as an XDP frame, as from a NIC. The calling thread lives in the server's
 * namespace from lab_open() on.
 */
#pragma once

#include <net/if.h>
#include <stdint.h>

#include "util/memory.h"

#define CLIENT_IPV4 "192.0.2.2"

enum {
    LANES = 2
};

enum bare_program {
    BARE_DROP,
    BARE_PASS,
    BARE_LOOKUP,
};

struct lab {
    char interface[IF_NAMESIZE];
    int server_namespace;
    int client_namespace;
    int service_fd;
    int sender_fds[LANES];
    struct bpf_object *programs;
};

/* Frames that the server's interface took, and that found its ring full. */
struct wire_count {
    uint64_t delivered;
    uint64_t lost;
};

#define AUTO_LAB CLEANUP(lab_close)

/* The lab needs closing even if this fails. */
enum result lab_open(struct lab *lab);
void lab_close(struct lab *lab);

enum result lab_attach_bare(const struct lab *lab, enum bare_program program);
enum result lab_client_socket(const struct lab *lab, int type, int *fd);
enum result lab_count_wire(const struct lab *lab, struct wire_count *count);
