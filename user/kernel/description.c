#include "kernel/description.h"

#include <string.h>

#include "host/network.h"
#include "kernel/snapshot.h"
#include "util/memory.h"
#include "util/text.h"

static void add_interfaces(const struct limiter *limiter, struct policy *policy)
{
    const uint64_t netns = netns_current();

    for (uint32_t i = 0; i < XL_MAX_LINKS; i++) {
        const struct xl_link *link = &limiter->control->links[i];
        struct interface *interface = &policy->interfaces[policy->interface_count];

        if (!*link->name || link->netns != netns)
            continue;
        if (!if_indextoname(link->ifindex, interface->name))
            text_copy(interface->name, sizeof(interface->name), link->name);
        interface->mode = link->wanted_mode;
        policy->interface_count++;
    }
}

enum result limiter_describe(const struct limiter *limiter, struct policy **policy)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    const uint32_t sources = limiter->control->geometry.sources;

    TRY(snapshot_take(limiter, SNAPSHOT_WRITTEN, &snapshot));
    *policy = snapshot.written;
    snapshot.written = NULL;
    add_interfaces(limiter, *policy);
    (*policy)->sources = sources == DEFAULT_SOURCES ? 0 : sources;
    return RESULT_OK;
}

bool limiter_may_save(const struct limiter *limiter)
{
    AUTO_FREE char *usual = format_text(DEFAULT_PIN_DIR "/%s", map_pin_name(MAP_CONTROL));

    return !strcmp(limiter->pins.path, DEFAULT_PIN_DIR) || access(usual, F_OK) != 0;
}
