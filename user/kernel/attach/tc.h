/*
 * An interface's TC hook, in either direction. What is put here lasts with no process and no pin.
 * Errors give the cause alone.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/error.h"

/* The names of xdplimit's programs. They hand on what they pass, so they hide nothing. */
#define PROGRAM_NAME_PREFIX "xdplimit_"

enum {
    TC_LABEL_SIZE = 80
};

enum tc_direction {
    TC_INGRESS,
    TC_EGRESS,
};

struct tc_hook {
    uint32_t ifindex;
    enum tc_direction direction;
};

/* A tcx program, or a filter of the clsact qdisc. */
struct tc_entry {
    uint32_t program_id; /* 0 for a filter of another kind */
    uint32_t priority;   /* 0 on tcx */
    uint32_t handle;
    bool may_shadow;           /* it may keep IP packets from those after it */
    char label[TC_LABEL_SIZE]; /* "the u32 filter at priority 1" */
};

struct tc_entries {
    struct tc_entry *items;
    size_t count;
};

/* In the order in which they run. An interface that is gone has none. */
enum result tc_list(struct tc_hook hook, struct tc_entries *entries);
void tc_entries_free(struct tc_entries *entries);

/* The first that may shadow others, or NULL. */
const struct tc_entry *tc_first_rival(const struct tc_entries *entries);

/* Ahead of all that may shadow it, or not at all: on tcx from Linux 6.6 on, else as a filter. */
enum result tc_attach(struct tc_hook hook, int fd);

/* In one step, and in the same place. */
enum result tc_replace(struct tc_hook hook, const struct tc_entry *old, int fd);

enum result tc_detach(struct tc_hook hook, const struct tc_entry *entry);
