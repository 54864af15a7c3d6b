#include "kernel/unload.h"

#include "kernel/hooks.h"
#include "util/memory.h"

static void free_interfaces(struct if_nameindex **interfaces)
{
    if (*interfaces)
        if_freenameindex(*interfaces);
}

static enum result clear_namespace(const struct limiter *limiter, bool is_foreign, bool *removed)
{
    CLEANUP(free_interfaces) struct if_nameindex *interfaces = if_nameindex();

    if (!interfaces)
        return FAIL("cannot list the interfaces: %m");
    for (const struct if_nameindex *interface = interfaces; interface->if_index; interface++) {
        CLEANUP(attachments_free)
        struct attachments found = attachments_find(limiter, interface->if_index, is_foreign);

        for (size_t i = 0; i < found.count; i++)
            TRY(hook_detach(limiter, interface->if_index, &found.items[i]));
        *removed |= found.count > 0;
    }
    return RESULT_OK;
}

enum result limiter_unload(const char *pin_dir, bool *removed)
{
    CLEANUP(limiter_close) struct limiter *limiter = limiter_new();

    *removed = false;
    TRY(pins_open(pin_dir, ACCESS_CHANGE, &limiter->pins));
    limiter->maps[MAP_CONTROL] = pins_get(&limiter->pins, MAP_CONTROL);

    CLEANUP(netns_list_free) struct netns_list namespaces = netns_list();

    for (size_t i = 0; i < namespaces.count; i++) {
        CLEANUP(netns_leave) struct netns_stay stay = netns_enter_path(&namespaces.items[i]);

        if (stay.arrived)
            TRY(clear_namespace(limiter, i > 0, removed));
    }
    return pins_clear(&limiter->pins, removed);
}
