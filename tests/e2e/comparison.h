/*
 * The standard for calm traffic: nothing is lost that nftables with conntrack would pass. A case
 * runs behind such a firewall, and then behind the limiter under each example and the first policy,
 * on both hooks. It must deliver as much each time, and the limiter must drop no more.
 */
#pragma once

#include "harness.h"

struct round {
    const struct family *family;
    uint16_t service_port; /* UDP that the policy has a rule for */
    uint16_t free_port;    /* that no rule names, and no earlier round has used */
    bool has_limiter;
};

struct calm_case {
    long long (*play)(const struct round *round); /* returns how much has arrived */
    long long whole;                              /* how much that should be */
    bool is_ipv4_only;
};

void compare_with_nftables(struct calm_case calm);

/* As if 130 s went by with no packet. */
void pass_idle_time(const struct round *round);

/* As if a crowd had pushed every flow out of its table. */
void forget_flows(const struct round *round);
