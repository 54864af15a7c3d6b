#include "kernel/attach/link_status.h"

#include "util/memory.h"
#include "util/text.h"

/* For all the links at once, so that no namespace or interface is looked at for each of them. */
struct search {
    const struct limiter *limiter;
    struct link_status *statuses;
    size_t count;
};

static bool is_any_lost(const struct search *search)
{
    for (size_t i = 0; i < search->count; i++)
        if (!link_has_program(&search->statuses[i]))
            return true;
    return false;
}

static enum result look_at_interface(const struct search *search, uint32_t ifindex,
                                     const char *name)
{
    CLEANUP(attachments_free) struct attachments found = {0};

    TRY(attachments_find(search->limiter, ifindex, CLAIM_SAME_BPFFS, &found));
    for (size_t i = 0; found.count && i < search->count; i++) {
        struct link_status *status = &search->statuses[i];
        const struct attachment owner = attachments_instance(
            &found, status->link, search->limiter->control->duties[status->link].owner);

        if (!owner.mode)
            continue;
        status->sees_egress = attachments_see_egress(&found);
        status->state = *owner.behind ? LINK_SHADOWED : LINK_ATTACHED;
        status->mode = owner.mode;
        status->netns = netns_current();
        status->ifindex = ifindex;
        text_copy(status->name, sizeof(status->name), name);
        text_copy(status->behind, sizeof(status->behind), owner.behind);
    }
    return RESULT_OK;
}

static enum result look_where_attached(void *state)
{
    const struct search *search = state;
    const uint64_t netns = netns_current();

    for (size_t i = 0; i < search->count; i++) {
        struct link_status *status = &search->statuses[i];
        char name[IF_NAMESIZE] = "";

        if (status->netns == netns && !link_has_program(status))
            TRY(interface_name(status->ifindex, name));
        if (!*name)
            continue;
        status->state = LINK_DETACHED;
        text_copy(status->name, sizeof(status->name), name);
        TRY(look_at_interface(search, status->ifindex, name));
    }
    return RESULT_OK;
}

static enum result look_at_all(void *state)
{
    const struct search *search = state;
    CLEANUP(interfaces_free) struct if_nameindex *interfaces = NULL;

    TRY(interfaces_list(&interfaces));
    for (const struct if_nameindex *at = interfaces; at->if_index && is_any_lost(search); at++)
        TRY(look_at_interface(search, at->if_index, at->if_name));
    return RESULT_OK;
}

static struct link_status as_recorded(const struct limiter *limiter, uint32_t link)
{
    const struct xl_link record = limiter->control->links[link];
    struct link_status status = {
        .link = link,
        .state = LINK_VANISHED,
        .mode = record.mode,
        .lost_challenges = record.lost_challenges,
        .netns = record.netns,
        .ifindex = record.ifindex,
    };

    text_copy(status.name, sizeof(status.name), record.name);
    return status;
}

static enum result locate(struct search search)
{
    const uint64_t own = netns_current();
    bool is_any_elsewhere = false;

    for (size_t i = 0; i < search.count; i++)
        is_any_elsewhere |= search.statuses[i].netns != own;
    TRY(netns_visit(is_any_elsewhere ? EVERY_NETNS : own, look_where_attached, &search));
    if (is_any_lost(&search))
        TRY(netns_visit(EVERY_NETNS, look_at_all, &search));
    for (size_t i = 0; i < search.count; i++)
        search.statuses[i].elsewhere = search.statuses[i].netns != own;
    return RESULT_OK;
}

enum result link_status(const struct limiter *limiter, uint32_t link, struct link_status *status)
{
    *status = as_recorded(limiter, link);
    return locate((struct search){limiter, status, 1});
}

enum result links_status(const struct limiter *limiter, struct link_status statuses[XL_MAX_LINKS],
                         size_t *count)
{
    *count = 0;
    for (uint32_t i = 0; limiter->control && i < XL_MAX_LINKS; i++)
        if (*limiter->control->links[i].name)
            statuses[(*count)++] = as_recorded(limiter, i);
    return locate((struct search){limiter, statuses, *count});
}

enum result strays_find(const struct limiter *limiter, struct strays *strays)
{
    CLEANUP(interfaces_free) struct if_nameindex *interfaces = NULL;

    *strays = (struct strays){0};
    TRY(interfaces_list(&interfaces));
    for (const struct if_nameindex *at = interfaces; at->if_index; at++) {
        CLEANUP(attachments_free) struct attachments found = {0};
        struct stray stray;
        bool any = false;

        TRY(attachments_find(limiter, at->if_index, CLAIM_ORPHANS, &found));
        for (size_t i = 0; i < found.count; i++)
            any |= !found.items[i].current;
        text_copy(stray.name, sizeof(stray.name), at->if_name);
        if (found.any_unclaimed)
            warn_of_unclaimed(at->if_name);
        if (any)
            APPEND(strays->items, strays->count, stray);
    }
    return RESULT_OK;
}

void strays_free(struct strays *strays)
{
    free(strays->items);
    *strays = (struct strays){0};
}
