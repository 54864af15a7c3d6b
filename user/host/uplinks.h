/* How this host is connected. */
#pragma once

#include "policy/policy.h"

struct uplinks {
    char names[POLICY_MAX_INTERFACES][IF_NAMESIZE];
    size_t count;
};

/* Unless it is there. */
void uplinks_add(struct uplinks *uplinks, const char *name);

/* The interfaces of the default routes. */
struct uplinks uplinks_find(void);

bool host_forwards(void);

/* Marks the protocols of the tunnel devices that are up. */
void tunnel_protocols_find(bool protocols[PROTOCOL_COUNT]);
