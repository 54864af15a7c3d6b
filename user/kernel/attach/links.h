/*
 * The attached interfaces. Each has a place in control->links, and one program on duty. A program
 * that is attached but not on duty passes everything, so attaching and taking effect are two steps.
 */
#pragma once

#include "kernel/attach/hooks.h"
#include "kernel/attach/link_status.h"

enum {
    NO_LINK = XL_MAX_LINKS
};

/*
 * Among those of the current namespace: by its program or its index, or else by the name that it
 * was attached under. NO_LINK also if the kernel cannot be asked.
 */
uint32_t link_find(const struct limiter *limiter, const char *name);

/* Whether any was attached under this name, or with "", any at all. */
bool link_is_named(const struct limiter *limiter, const char *name);

/* Its mode is MODE_AUTO if the interface needs a new one: none is on duty, or it is shadowed. */
struct attachment link_on_duty(const struct limiter *limiter, uint32_t link, uint32_t ifindex);

/* The functions below need the lock, and work in the current namespace. */

/*
 * Finishes or undoes what a killed command began: detaches all of the limiter's programs but the
 * one on duty, which it gives as link_on_duty() does. With NO_LINK, none is on duty.
 */
enum result link_settle(struct limiter *limiter, uint32_t link, uint32_t ifindex,
                        struct attachment *on_duty);

/* Attaches a new program, off duty. */
enum result link_stage(struct limiter *limiter, uint32_t link, const struct device *device,
                       enum attach_mode mode, struct attachment *staged);

/* Puts a staged program on duty, and detaches the one that was. The one packet that a CPU has
 * between the two at that instant may go unjudged. */
enum result link_activate(struct limiter *limiter, uint32_t link, const struct attachment *staged);

bool link_sees_egress(const struct limiter *limiter, uint32_t ifindex);

/* Adds the program that learns flows to an interface with one on duty, or warns that it cannot. */
void link_watch_egress(struct limiter *limiter, uint32_t link, const struct device *device,
                       bool replaces);

/*
 * Swaps in this binary's program, so that each packet is judged exactly once. A shadowed one then
 * moves to the front, or warns. Works in the link's own namespace.
 */
enum result link_upgrade(struct limiter *limiter, const struct link_status *status,
                         bool *same_code);

/* Frees the place of a link that has no program left, in any namespace. */
void link_forget(struct limiter *limiter, uint32_t link);

/* Sets `detached` if there was anything to take off or forget. */
enum result link_detach(struct limiter *limiter, const char *name, bool *detached);
