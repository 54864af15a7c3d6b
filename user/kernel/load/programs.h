/*
 * The programs that a command loads for interfaces. The verifier takes a third of a second for
 * each, so where there are more than a few, those of one kind share one.
 */
#pragma once

#include "host/network.h"
#include "kernel/load/object.h"
#include "policy/model/policy.h"

enum program_role {
    ROLE_NEWCOMER,   /* is attached beside any other, under an instance of its own */
    ROLE_SUBSTITUTE, /* takes the place and the instance of the one on duty */
    ROLE_EGRESS,
};

struct program_need {
    enum program_role role;
    enum attach_mode mode;
    uint32_t link;
    struct device device;
};

/* The limiter owns it, until its maps are closed. */
struct interface_program {
    struct program_need first_need;
    struct xl_setup setup;
    int fd;                    /* -1 for a newcomer at XDP, */
    struct xdp_program *xdp;   /* which libxdp loads when it first attaches it */
    struct bpf_object *object; /* behind `xdp` */
    struct interface_program *next;
};

/* A shared one serves the links that are recorded by now. */
enum result program_provide(struct limiter *limiter, struct program_need need,
                            const struct interface_program **program);
void programs_close(struct limiter *limiter);

/* NULL if the program does not know it, as when its index has changed in another namespace. */
const struct xl_served *served_find(const struct xl_setup *setup, uint32_t ifindex);
