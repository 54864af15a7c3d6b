#include "kernel/attach/link_status.h"

#include "util/memory.h"
#include "util/text.h"

struct search {
    const struct limiter *limiter;
    struct link_status *status;
};

static enum result look_at_interface(const struct search *search, uint32_t ifindex,
                                     const char *name)
{
    CLEANUP(attachments_free) struct attachments found = {0};
    struct link_status *status = search->status;

    TRY(attachments_find(search->limiter, ifindex, CLAIM_SAME_BPFFS, &found));

    const struct attachment owner = attachments_instance(
        &found, status->link, search->limiter->control->duties[status->link].owner);

    if (!owner.mode)
        return RESULT_OK;
    status->sees_egress = attachments_see_egress(&found);
    status->state = *owner.behind ? LINK_SHADOWED : LINK_ATTACHED;
    status->mode = owner.mode;
    status->netns = netns_current();
    status->ifindex = ifindex;
    text_copy(status->name, sizeof(status->name), name);
    text_copy(status->behind, sizeof(status->behind), owner.behind);
    return RESULT_OK;
}

static enum result look_where_attached(void *state)
{
    const struct search *search = state;
    struct link_status *status = search->status;
    char name[IF_NAMESIZE];

    TRY(interface_name(status->ifindex, name));
    if (!*name)
        return RESULT_OK;
    status->state = LINK_DETACHED;
    text_copy(status->name, sizeof(status->name), name);
    return look_at_interface(search, status->ifindex, name);
}

static enum result look_at_all(void *state)
{
    const struct search *search = state;
    CLEANUP(interfaces_free) struct if_nameindex *interfaces = NULL;

    TRY(interfaces_list(&interfaces));
    for (const struct if_nameindex *at = interfaces;
         at->if_index && !link_has_program(search->status); at++)
        TRY(look_at_interface(search, at->if_index, at->if_name));
    return RESULT_OK;
}

enum result link_status(const struct limiter *limiter, uint32_t link, struct link_status *status)
{
    const struct xl_link record = limiter->control->links[link];
    struct search search = {limiter, status};

    *status = (struct link_status){
        .link = link,
        .state = LINK_VANISHED,
        .mode = record.mode,
        .lost_challenges = record.lost_challenges,
        .netns = record.netns,
        .ifindex = record.ifindex,
    };
    text_copy(status->name, sizeof(status->name), record.name);
    TRY(netns_visit(record.netns, look_where_attached, &search));
    if (!link_has_program(status))
        TRY(netns_visit(EVERY_NETNS, look_at_all, &search));
    status->elsewhere = status->netns != netns_current();
    return RESULT_OK;
}

enum result links_status(const struct limiter *limiter, struct link_status statuses[XL_MAX_LINKS],
                         size_t *count)
{
    *count = 0;
    for (uint32_t i = 0; limiter->control && i < XL_MAX_LINKS; i++)
        if (*limiter->control->links[i].name)
            TRY(link_status(limiter, i, &statuses[(*count)++]));
    return RESULT_OK;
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
