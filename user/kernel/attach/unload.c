#include "kernel/attach/unload.h"

#include "kernel/attach/hooks.h"
#include "util/memory.h"

struct removal {
    const struct limiter *limiter;
    uint64_t home;
    enum claim claim; /* at home; other network namespaces may well be other limiters' */
    bool *removed;
};

static enum result clear_namespace(void *state)
{
    const struct removal *removal = state;
    const bool is_home = netns_current() == removal->home;
    CLEANUP(interfaces_free) struct if_nameindex *interfaces = NULL;

    TRY(interfaces_list(&interfaces));
    for (const struct if_nameindex *interface = interfaces; interface->if_index; interface++) {
        CLEANUP(attachments_free) struct attachments found = {0};

        TRY(attachments_find(removal->limiter, interface->if_index,
                             is_home ? removal->claim : CLAIM_SAME_BPFFS, &found));
        for (size_t i = 0; i < found.count; i++)
            TRY(hook_detach(interface->if_index, &found.items[i]));
        *removal->removed |= found.count > 0;
        if (is_home && found.any_unclaimed)
            warn_of_unclaimed(interface->if_name);
    }
    return RESULT_OK;
}

enum result limiter_unload(const char *pin_dir, bool force, bool *removed)
{
    CLEANUP(limiter_close) struct limiter *limiter = limiter_new();
    struct removal removal = {limiter, netns_current(), force ? CLAIM_SAME_PATH : CLAIM_ORPHANS,
                              removed};

    *removed = false;
    TRY(pins_open(pin_dir, ACCESS_CHANGE, &limiter->pins));

    /* The control block only helps: without it, programs are known by their identity. */
    (void)pins_find(&limiter->pins, map_pin_name(MAP_CONTROL), &limiter->maps[MAP_CONTROL]);
    TRY(netns_visit(EVERY_NETNS, clear_namespace, &removal));
    return pins_clear(&limiter->pins, removed);
}
