/*
 * Reading pcapng. libpcap gives up on a file whose interfaces differ in link type or snap length,
 * as those of Wireshark and mergecap often do.
 */
#pragma once

#include <pcap/pcap.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "traffic/remark.h"
#include "util/error.h"

struct pcapng {
    FILE *in;
    bool in_section;
    bool big_endian;
    struct pcapng_interface *interfaces; /* of the current section */
    size_t interface_count;
    uint8_t *block;
    size_t block_room;
    struct timeval time; /* of the last packet that had one */
};

struct captured {
    int link_type; /* a DLT_ value */
    struct pcap_pkthdr header;
    const uint8_t *bytes; /* last until the next is read; NULL at the end */
    struct sample_remark remark;
};

bool pcapng_comes_next(FILE *in);

/* Start with `in` alone. On failure, the message gives only the cause. */
enum result pcapng_next(struct pcapng *file, struct captured *packet);

void pcapng_free(struct pcapng *file);
