/* One whole change: a policy and the interfaces to attach, all or nothing. */
#pragma once

#include "kernel/attach/links.h"

enum {
    WHY_SIZE = 160
};

/* What becomes of one interface. */
struct link_change {
    struct device device;
    enum attach_mode wanted;
    bool insists;     /* otherwise the mode is `auto`, and any that it already has will do */
    bool is_optional; /* failing to attach it is a warning, and leaves `link` at NO_LINK */
    struct attachment staged; /* its mode is MODE_AUTO if the interface stays as it is */
    char why[WHY_SIZE];       /* that `auto` chose as it did, or "" */

    uint32_t link;
    struct xl_link before;
    enum attach_mode left; /* the XDP mode that was given up to make way for the other */
};

struct link_changes {
    struct link_change *items;
    size_t count;
};

/* Finds the interface. Naming one again changes its mode, if that `insists`. */
enum result link_changes_add(struct link_changes *changes, const char *name,
                             enum attach_mode wanted, bool insists);

/* Adds one that is optional, and insists on any mode but `auto`. Warns and gives false if it
 * cannot. */
bool link_changes_offer(struct link_changes *changes, const char *name, enum attach_mode wanted);
void link_changes_free(struct link_changes *changes);

/* Whether a change would do anything. It changes nothing itself. */
bool link_change_is_needed(const struct limiter *limiter, const struct link_change *change);

/* `on IFACE` is compiled from the links' names, so attaching then compiles the policy again. */
bool rules_name_interfaces(const struct policy *policy);

/*
 * Needs the lock. Pins a new limiter. `policy` is the whole policy; unless `policy_changed`, the
 * one in force.
 */
enum result change_make(struct limiter *limiter, const struct policy *policy, bool policy_changed,
                        struct link_changes *changes);
