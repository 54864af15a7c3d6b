/* What `ban` and `unban` are aimed at. */
#pragma once

#include "policy/text/address.h"
#include "xdplimit/policy.h"

/* As it was written. */
struct target {
    struct prefix prefix;
    bool is_address;
};

enum result target_parse(const char *text, struct target *target);

/* As the limiter sees it: a client behind NAT64 is IPv4, and an address stands for its source. */
struct prefix target_resolve(struct target target, const struct xl_policy *compiled);

struct targets {
    struct prefix *items;
    size_t count;
};

/* A list as distinct prefixes, each resolved. Fails if they are more than `most`. */
enum result targets_of_list(const struct ranges *entries, const struct xl_policy *compiled,
                            size_t most, struct targets *targets);
void targets_free(struct targets *targets);
