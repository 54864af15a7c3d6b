/* A limiter's programs on one interface, as the kernel knows them. */
#pragma once

#include <linux/bpf.h>

#include "kernel/limiter.h"
#include "policy/policy.h"

/* Where other filters have taken the first priorities, TC tries the next. */
enum {
    TC_PRIORITIES = 16
};

struct attachment {
    enum attach_mode mode; /* MODE_AUTO for none */
    uint32_t program_id;
    uint32_t instance;
    uint32_t link;
    uint32_t priority; /* under TC */
    bool dispatched;   /* behind libxdp's dispatcher */
    bool current;      /* runs on this limiter's maps, not on those of one whose pins are gone */
    uint8_t tag[BPF_TAG_SIZE]; /* a digest of its code */
};

struct attachments {
    struct attachment *items;
    size_t count;
};

/*
 * Goes by the identity in each program, so it needs no pins. In another namespace the same path may
 * be another limiter's, so there `same_bpffs` asks for the same file system too.
 */
struct attachments attachments_find(const struct limiter *limiter, uint32_t ifindex,
                                    bool same_bpffs);
void attachments_free(struct attachments *attachments);

/* The handle of a limiter's TC filters. The same in every release. */
uint32_t tc_handle(const struct pins *pins);

/* The kernel's XDP_FLAGS_ for native or generic. */
uint32_t xdp_mode_flags(enum attach_mode mode);
