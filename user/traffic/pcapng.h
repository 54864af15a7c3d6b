/*
 * Reading and writing pcapng. libpcap writes none, shows no comments, and gives up on a file whose
 * interfaces differ in link type or snap length, as those of Wireshark and mergecap often do.
 */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <sys/time.h>

#include "util/error.h"
#include "xdplimit/samples.h"

/*
 * What the comment on a sample says, as in "dropped by rule dns (limit); 1 in 64". The frames alone
 * cannot tell how many packets each stands for, nor which are replies.
 */
struct sample_remark {
    uint32_t weight; /* 0 for a packet with no such comment */
    uint8_t marks;   /* enum xl_sample_mark: those of what passed for a reason */
};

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
    struct timeval time;
    uint32_t size;
    uint32_t wire_size;
    const uint8_t *bytes; /* last until the next is read; NULL at the end */
    struct sample_remark remark;
};

bool pcapng_comes_next(FILE *in);

/* Start with `in` alone. On failure, the message gives only the cause. */
enum result pcapng_next(struct pcapng *file, struct captured *packet);

void pcapng_free(struct pcapng *file);

struct sample_file {
    FILE *out;
    uint32_t interfaces[XL_MAX_LINKS]; /* one more than each link's number in the file, or 0 */
    uint32_t interface_count;
};

struct sample_file sample_file_start(FILE *out);

void sample_file_add(struct sample_file *file, const struct xl_sample *sample,
                     const char *interface, const char *verdict, uint64_t weight);

static inline uint32_t sample_wire_size(const struct xl_sample *sample)
{
    return xl_max(XL_SAMPLE_NETWORK + sample->length, sample->end);
}
