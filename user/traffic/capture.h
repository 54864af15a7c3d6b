/* Reading a pcap or pcapng capture, gzip or not, as Ethernet frames, whatever its link types. */
#pragma once

#include "traffic/pcapng.h"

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
    _Alignas(uint16_t) uint8_t bytes[FRAME_MOST_BYTES];
};

enum capture_step {
    CAPTURE_FRAME,
    CAPTURE_OUTGOING, /* sent by the capturing host; only `tcpdump -i any` tells */
    CAPTURE_FILTERED,
    CAPTURE_END,
    CAPTURE_BROKEN, /* the error message says how */
};

struct capture;

/* `path` may be "-". `filter` is in tcpdump's language, or NULL; it is borrowed. */
enum result capture_open(const char *path, const char *filter, struct capture **opened);
void capture_close(struct capture **closed);

enum capture_step capture_next(struct capture *capture, struct frame *frame);

/* How far reading has come, from 0 to 100; or -1 in a pipe. */
int capture_percent(const struct capture *capture);

/* Such a filter for samples. It is opaque, as libpcap's headers clash with the kernel's. */
struct bpf_program;

enum result sample_filter_open(const char *expression, struct bpf_program **filter);
bool sample_filter_takes(const struct bpf_program *filter, const struct xl_sample *sample);
void sample_filter_close(struct bpf_program **filter);
