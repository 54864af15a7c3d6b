/* Writing samples as pcapng. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "util/error.h"
#include "xdplimit/samples.h"

struct sample_file {
    FILE *out;
    uint32_t interfaces[XL_MAX_LINKS]; /* one more than each link's number in the file, or 0 */
    uint32_t interface_count;
};

struct sample_file sample_file_start(FILE *out);

void sample_file_add(struct sample_file *file, const struct xl_sample *sample,
                     const char *interface, const char *comment);

/* In tcpdump's language. It is opaque, as libpcap's headers clash with the kernel's. */
struct bpf_program;

enum result sample_filter_open(const char *expression, struct bpf_program **filter);
bool sample_filter_takes(const struct bpf_program *filter, const struct xl_sample *sample);
void sample_filter_close(struct bpf_program **filter);
