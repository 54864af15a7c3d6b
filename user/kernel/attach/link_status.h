/* How the attached interfaces stand, as the kernel tells. Needs no lock. */
#pragma once

#include "host/network.h"
#include "kernel/attach/hooks.h"

enum link_state {
    LINK_ATTACHED,
    LINK_SHADOWED, /* attached, but what runs before it may keep packets from it */
    LINK_VANISHED, /* the interface or its namespace is gone */
    LINK_DETACHED, /* something else took the program off */
};

struct link_status {
    uint32_t link;
    enum link_state state;
    enum attach_mode mode;
    bool sees_egress;           /* and so knows replies */
    uint16_t lost_challenges;   /* as in struct xl_link */
    char behind[TC_LABEL_SIZE]; /* what shadows it */

    /* As they are now: an interface keeps its program when it is renamed or moved. */
    char name[IF_NAMESIZE];
    uint64_t netns;
    uint32_t ifindex;
    bool elsewhere; /* in another network namespace than this process */
};

static inline bool link_has_program(const struct link_status *status)
{
    return status->state == LINK_ATTACHED || status->state == LINK_SHADOWED;
}

enum result link_status(const struct limiter *limiter, uint32_t link, struct link_status *status);
enum result links_status(const struct limiter *limiter, struct link_status statuses[XL_MAX_LINKS],
                         size_t *count);

/* As it was when it was last attached. */
static inline const char *link_name(const struct limiter *limiter, uint8_t link)
{
    return limiter->control->links[link].name;
}

struct strays {
    struct stray {
        char name[IF_NAMESIZE];
    } * items;
    size_t count;
};

/*
 * The current namespace's interfaces on which a program goes on after its pins were deleted. Warns
 * of those for which that cannot be told.
 */
enum result strays_find(const struct limiter *limiter, struct strays *strays);
void strays_free(struct strays *strays);
