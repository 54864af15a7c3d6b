#include "kernel/load/description.h"

#include <string.h>

#include "kernel/attach/link_status.h"
#include "kernel/load/snapshot.h"
#include "util/memory.h"

static enum result add_interfaces(const struct limiter *limiter, struct policy *policy)
{
    struct link_status links[XL_MAX_LINKS];
    size_t count;

    TRY(links_status(limiter, links, &count));
    for (size_t i = 0; i < count; i++) {
        struct interface *interface = &policy->interfaces[policy->interface_count];

        if (links[i].elsewhere)
            continue;
        if (interface_name_parse(links[i].name, interface->name) != RESULT_OK) {
            warning("no policy can name the interface %s, so a boot leaves it unlimited; rename it",
                    links[i].name);
            continue;
        }
        interface->mode = limiter->control->links[links[i].link].wanted_mode;
        policy->interface_count++;
    }
    return RESULT_OK;
}

enum result limiter_describe(const struct limiter *limiter, struct policy **policy)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    const uint32_t sources = limiter->control->geometry.sources;

    TRY(snapshot_take(limiter, SNAPSHOT_OUTLINE, &snapshot));
    *policy = snapshot.written;
    snapshot.written = NULL;
    policy_drop_rules(*policy, rule_has_ended);
    TRY(add_interfaces(limiter, *policy));
    (*policy)->sources = sources == DEFAULT_SOURCES ? 0 : sources;
    return RESULT_OK;
}

bool limiter_may_save(const struct limiter *limiter)
{
    AUTO_FREE char *usual = format_text(DEFAULT_PIN_DIR "/%s", map_pin_name(MAP_CONTROL));

    return !strcmp(limiter->pins.path, DEFAULT_PIN_DIR) || access(usual, F_OK) != 0;
}
