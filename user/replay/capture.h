/* Reading a pcap or pcapng capture, gzip or not, as Ethernet frames, whatever its link types. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "traffic/remark.h"
#include "util/error.h"

/* Within what the kernel runs a program on. Only headers are read, so the rest is never missed. */
enum {
    FRAME_MOST_BYTES = 3072
};

struct frame {
    uint64_t utc_ms;
    uint32_t size; /* at least an Ethernet header */
    uint32_t wire_size;
    bool on_loopback; /* only `tcpdump -i any` tells */
    struct sample_remark remark;
    uint8_t bytes[FRAME_MOST_BYTES];
};

enum capture_step {
    CAPTURE_FRAME,
    CAPTURE_OUTGOING, /* sent by the capturing host; only `tcpdump -i any` tells */
    CAPTURE_FILTERED,
    CAPTURE_END,
    CAPTURE_BROKEN, /* the error message says how */
};

struct capture;
struct bpf_program;
struct pcap;

/* For frames of the link type, or those of `source` unless that is NULL. */
enum result filter_compile(const char *filter, struct pcap *source, int link_type,
                           struct bpf_program *program);

/* `path` may be "-" for standard input. `filter` is in tcpdump's language, or NULL; it is borrowed.
 */
enum result capture_open(const char *path, const char *filter, struct capture **opened);
void capture_close(struct capture **closed);

enum capture_step capture_next(struct capture *capture, struct frame *frame);

/* How far reading has come, from 0 to 100; or -1 in a pipe. */
int capture_percent(const struct capture *capture);
