#include "kernel/attach/description.h"

#include <string.h>

#include "kernel/attach/roster.h"
#include "kernel/load/snapshot.h"
#include "util/memory.h"

static void add_interface(struct policy *policy, const char *name, enum attach_mode mode)
{
    struct interface interface = {.mode = mode};

    if (interface_name_parse(name, interface.name) != RESULT_OK)
        warning("no policy can name the interface %s, so a boot leaves it unlimited; rename it",
                name);
    else if (policy->interface_count == POLICY_MAX_INTERFACES)
        warning("a policy names up to %d interfaces, so it leaves out %s; use a pattern",
                POLICY_MAX_INTERFACES, name);
    else
        policy->interfaces[policy->interface_count++] = interface;
}

/* The roster, and each link that it would not attach in the mode that the link has. */
static enum result add_interfaces(const struct limiter *limiter, struct policy *policy)
{
    CLEANUP(roster_free) struct roster roster = {0};
    CLEANUP(wanted_interfaces_free) struct wanted_interfaces wanted = {0};
    struct link_status links[XL_MAX_LINKS];
    const char *names[XL_MAX_LINKS] = {0};
    size_t count;

    TRY(roster_read(limiter, &roster));
    TRY(roster_resolve(&roster, &wanted));
    TRY(links_status(limiter, links, &count));
    for (size_t i = 0; i < wanted.count; i++) {
        const struct link_status *link = link_of_wanted(links, count, &wanted.items[i]);

        if (link && !is_pattern(wanted.items[i].entry->name))
            names[link - links] = wanted.items[i].entry->name;
    }

    CLEANUP(roster_free) struct roster all = {0};

    for (size_t i = 0; i < roster.count; i++)
        if (!roster.items[i].is_excluded)
            APPEND(all.items, all.count, roster.items[i]);
    for (size_t i = 0; i < count; i++) {
        const enum attach_mode mode = limiter->control->links[links[i].link].wanted_mode;
        /* The roster may know it by an alternative name. */
        const char *name = names[i] ?: links[i].name;

        if (!links[i].elsewhere && !roster_covers(&all, name, mode))
            roster_put(&all, name, mode);
    }
    for (size_t i = 0; i < all.count; i++)
        add_interface(policy, all.items[i].name, all.items[i].mode);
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
