/*
 * The attached interfaces. Each has a place in control->links, and one program on duty. A program
 * that is attached but not on duty passes everything, so attaching and taking effect are two steps.
 */
#pragma once

#include "kernel/hooks.h"

enum {
    NO_LINK = XL_MAX_LINKS
};

/* Among those of the current namespace: by its index, or else by the name it was attached under. */
uint32_t link_find(const struct limiter *limiter, const char *name);

enum link_state {
    LINK_ATTACHED,
    LINK_VANISHED, /* the interface or its namespace is gone */
    LINK_DETACHED, /* something else took the program off */
};

struct link_status {
    uint32_t link;
    char name[IF_NAMESIZE];
    enum link_state state;
    enum attach_mode mode;
    bool conntrack;
    bool elsewhere; /* in another network namespace */
};

/* Its mode is MODE_AUTO if the interface has no program on duty. */
struct attachment link_on_duty(const struct limiter *limiter, uint32_t link, uint32_t ifindex);

/* Asks the kernel. Returns how many there are. */
size_t links_status(const struct limiter *limiter, struct link_status statuses[XL_MAX_LINKS]);

struct strays {
    struct stray {
        char name[IF_NAMESIZE];
    } * items;
    size_t count;
};

/* The current namespace's interfaces on which a program goes on after its pins were deleted. */
struct strays strays_find(const struct limiter *limiter);
void strays_free(struct strays *strays);

/* The functions below need the lock, and work in the current namespace. */

/*
 * Finishes or undoes what a killed command began: detaches all of the limiter's programs but the
 * one on duty, which it gives. With NO_LINK, none is on duty.
 */
enum result link_settle(struct limiter *limiter, uint32_t link, uint32_t ifindex,
                        struct attachment *on_duty);

/* Attaches a new program, off duty. */
enum result link_stage(struct limiter *limiter, uint32_t link, const struct device *device,
                       enum attach_mode mode, struct attachment *staged);

/* Puts a staged program on duty, and detaches the one that was. */
enum result link_activate(struct limiter *limiter, uint32_t link, const struct attachment *staged);

/* Swaps in this binary's program, so that each packet is judged exactly once. */
enum result link_upgrade(struct limiter *limiter, uint32_t link, bool *same_code);

/* Frees the place of a link that has no program left, in any namespace. */
void link_forget(struct limiter *limiter, uint32_t link);

/* Sets `detached` if there was anything to take off or forget. */
enum result link_detach(struct limiter *limiter, const char *name, bool *detached);
