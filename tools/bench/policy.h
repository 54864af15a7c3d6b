/* The policies under test, each written for xdplimit and for nftables. See policies/. */
#pragma once

#include "policy/text/address.h"
#include "results.h"

/* xdplimit's default, which is checked; each table of a peer is as large. */
enum {
    TABLE_SOURCES = 262144
};

enum policy_id {
    POLICY_ONE,
    POLICY_WEB,
    POLICY_DNS,
    POLICY_GAME,
    POLICY_ROUTER,
    POLICY_LISTS,
    POLICY_TOTAL,
    POLICY_GUARD,
    POLICY_THREE,
    POLICY_MANY,
    POLICY_LARGE,
    POLICY_BYTES,
    POLICIES,
};

struct policy {
    struct label label;
    const char *rules; /* The name of its files. */
    bool is_example;
    uint16_t tcp_port;
    uint16_t udp_port;
    const char *ssh_hosts[2]; /* in IPv4 and IPv6, if its `ssh` rule does not cover the server */
};

extern const struct policy policies[POLICIES];

enum period {
    PER_SECOND = 1,
    PER_HOUR = 3600,
};

/* What every contender of a scene is given. */
struct setup {
    enum policy_id policy;
    enum xl_family family; /* The peers get rules for this one alone, their cheapest form. */
    unsigned packets;      /* The limit, unless the policy is an example. */
    enum period period;
    /* `ssh` is made unverified, so that a flooder that answers no challenge is banned. */
    bool earns_ban;
};

/* How many (source, rule) pairs xdplimit must track. */
unsigned policy_capacity(const struct setup *setup);

/* Each returns the path of a file that it wrote. xdplimit's lacks the lists and the bans. */
const char *policy_for_xdplimit(const struct setup *setup);
const char *policy_for_nftables(const struct setup *setup);

/* The options of an iptables rule. POLICY_ONE only. */
const char *policy_for_hashlimit(const struct setup *setup);
