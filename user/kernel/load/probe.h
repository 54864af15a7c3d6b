/* The real packet programs, run on frames from user space against a private limiter. */
#pragma once

#include "kernel/load/object.h"

enum probe_action {
    PROBE_PASS,
    PROBE_DROP,
    PROBE_SEND_BACK,
};

struct probe {
    struct limiter *limiter; /* borrowed */
    enum program program;
    int fd;
};

struct probe_options {
    enum program program; /* one that can be attached */
    uint32_t link;        /* its place in control->links, for `on IFACE` */
    uint64_t station;     /* as in struct xl_served */
    bool no_ethernet;
};

struct probe_frame {
    const void *bytes;
    uint32_t size;      /* at least 14. The kernel takes about a page, or more under XDP */
    uint32_t wire_size; /* if the frame was longer than that; else 0 */
    uint64_t now_ms;    /* serves as UTC too */
    uint32_t gso_size;  /* TC: these two make it a merged packet */
    uint32_t gso_segments;
    bool is_forwarded; /* egress: it is not the host's own */
    bool is_reply;     /* to a connection that the host opened */
    bool is_connected; /* of one that the peer opened */
    bool answers;      /* a challenge of this SYN counts as answered */
    bool describes;    /* it is wanted as a sample, in the result */
    void *answer;      /* NULL, or `size` bytes for the frame as the program left it */
};

struct probe_result {
    enum probe_action action;
    uint32_t answer_size;
    struct xl_probe seen;
};

/* For `on IFACE` in the policies that are committed from now on. */
void probe_name_link(const struct limiter *limiter, uint32_t link, const char *name);

/* For what is done to the limiter between frames. */
void probe_set_time(const struct limiter *limiter, uint64_t now_ms);

enum result probe_open(struct limiter *limiter, struct probe_options options, struct probe *probe);
void probe_close(struct probe *probe);

enum result probe_run(const struct probe *probe, const struct probe_frame *frame,
                      struct probe_result *result);
