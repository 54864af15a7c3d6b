/* Finding a limiter's programs on an interface's XDP and TC hooks, putting them on and taking them
 * off. Others' programs stay. */
#pragma once

#include <linux/bpf.h>

#include "kernel/attach/tc.h"
#include "kernel/load/limiter.h"
#include "kernel/load/programs.h"
#include "policy/model/policy.h"

/* As the kernel knows it. */
struct attachment {
    enum attach_mode mode; /* MODE_AUTO for none */
    uint32_t program_id;
    uint32_t instance;
    uint32_t link;
    struct tc_entry tc;
    char behind[TC_LABEL_SIZE]; /* what runs first at TC and may keep packets from it, or "" */
    bool is_egress;             /* the program that learns flows, beside the one that judges */
    bool dispatched;            /* behind libxdp's dispatcher */
    bool current; /* runs on this limiter's maps, not on those of one whose pins are gone */
    uint8_t tag[BPF_TAG_SIZE]; /* a digest of its code */
};

struct attachments {
    struct attachment *items;
    size_t count;
    bool any_unclaimed;
};

/*
 * Which programs count as a limiter's, of those loaded under its pin path. In another mount
 * namespace that path may be another limiter's. Each takes in those before it.
 */
enum claim {
    CLAIM_SAME_BPFFS,
    CLAIM_ORPHANS, /* those whose pins are known to be in no mount namespace */
    CLAIM_SAME_PATH,
};

/* Goes by the identity in each program, so it needs no pins. */
enum result attachments_find(const struct limiter *limiter, uint32_t ifindex, enum claim claim,
                             struct attachments *found);
void attachments_free(struct attachments *attachments);

/* For an interface on which `any_unclaimed` was found. */
void warn_of_unclaimed(const char *interface);

/* The first egress program on this limiter's maps, or NULL. */
const struct attachment *attachments_egress(const struct attachments *found);

/* Whether there is one, and it is not shadowed. */
bool attachments_see_egress(const struct attachments *found);

/* One program on this limiter's maps. Its mode is MODE_AUTO if it is not among them. */
struct attachment attachments_instance(const struct attachments *found, uint32_t link,
                                       uint32_t instance);

/* An error gives the cause alone: the caller knows the interface and the remedy. */
enum result hook_attach(uint32_t ifindex, const struct interface_program *program);

/* In one step. Not for a program behind the dispatcher, which has no such call. */
enum result hook_replace(uint32_t ifindex, const struct attachment *old, int fd);

enum result hook_detach(uint32_t ifindex, const struct attachment *attachment);
