#include "kernel/links.h"

#include <string.h>

#include "kernel/commit.h"
#include "kernel/object.h"
#include "util/memory.h"
#include "util/text.h"

uint32_t link_find(const struct limiter *limiter, const char *name)
{
    const uint64_t netns = netns_current();
    const uint32_t ifindex = if_nametoindex(name);
    uint32_t namesake = NO_LINK;
    char renamed[IF_NAMESIZE];

    for (uint32_t i = 0; limiter->control && i < XL_MAX_LINKS; i++) {
        const struct xl_link *link = &limiter->control->links[i];

        if (!*link->name || link->netns != netns)
            continue;
        if (link->ifindex == ifindex)
            return i;
        if (!strcmp(link->name, name) && !(ifindex && if_indextoname(link->ifindex, renamed)))
            namesake = i;
    }
    return namesake;
}

static union xl_duty duty_of(const struct limiter *limiter, uint32_t link)
{
    return link == NO_LINK ? (union xl_duty){0} : limiter->control->duties[link];
}

static void set_duty(struct limiter *limiter, uint32_t link, uint32_t owner, uint32_t heir)
{
    const union xl_duty duty = {.owner = owner, .heir = heir};

    __atomic_store_n(&limiter->control->duties[link].word, duty.word, __ATOMIC_RELEASE);
}

static struct attachment instance_among(const struct attachments *found, uint32_t link,
                                        uint32_t instance)
{
    for (size_t i = 0; i < found->count; i++)
        if (found->items[i].current && found->items[i].link == link &&
            found->items[i].instance == instance)
            return found->items[i];
    return (struct attachment){0};
}

static struct attachment find_instance(const struct limiter *limiter, uint32_t link,
                                       uint32_t ifindex, uint32_t instance)
{
    CLEANUP(attachments_free) struct attachments found = attachments_find(limiter, ifindex, false);

    return instance_among(&found, link, instance);
}

struct attachment link_on_duty(const struct limiter *limiter, uint32_t link, uint32_t ifindex)
{
    return find_instance(limiter, link, ifindex, duty_of(limiter, link).owner);
}

size_t links_status(const struct limiter *limiter, struct link_status statuses[XL_MAX_LINKS])
{
    size_t count = 0;

    for (uint32_t i = 0; i < XL_MAX_LINKS; i++) {
        const struct xl_link link = limiter->control->links[i];

        if (!*link.name)
            continue;

        struct link_status *status = &statuses[count++];

        *status = (struct link_status){
            i, "", LINK_VANISHED, link.mode, link.conntrack, link.netns != netns_current()};

        CLEANUP(netns_leave) struct netns_stay stay = netns_enter(link.netns);

        if (!stay.arrived || !if_indextoname(link.ifindex, status->name)) {
            text_copy(status->name, sizeof(status->name), link.name);
            continue;
        }

        const struct attachment owner = link_on_duty(limiter, i, link.ifindex);

        status->state = owner.mode ? LINK_ATTACHED : LINK_DETACHED;
        status->mode = owner.mode ? owner.mode : status->mode;
    }
    return count;
}

struct strays strays_find(const struct limiter *limiter)
{
    struct if_nameindex *interfaces = if_nameindex();
    struct strays strays = {0};

    for (const struct if_nameindex *at = interfaces; at && at->if_index; at++) {
        CLEANUP(attachments_free)
        struct attachments found = attachments_find(limiter, at->if_index, false);
        struct stray stray;
        bool any = false;

        for (size_t i = 0; i < found.count; i++)
            any |= !found.items[i].current;
        text_copy(stray.name, sizeof(stray.name), at->if_name);
        if (any)
            APPEND(strays.items, strays.count, stray);
    }
    if (interfaces)
        if_freenameindex(interfaces);
    return strays;
}

void strays_free(struct strays *strays)
{
    free(strays->items);
    *strays = (struct strays){0};
}

enum result link_settle(struct limiter *limiter, uint32_t link, uint32_t ifindex,
                        struct attachment *on_duty)
{
    CLEANUP(attachments_free) struct attachments found = attachments_find(limiter, ifindex, false);
    union xl_duty duty = duty_of(limiter, link);

    /* A packet that the owner has judged must be past the heir before the heir is the owner. */
    if (duty.heir) {
        TRY(wait_for_packets(limiter));
        if (instance_among(&found, link, duty.heir).mode)
            duty.owner = duty.heir;
        set_duty(limiter, link, duty.owner, 0);
    }
    *on_duty = instance_among(&found, link, duty.owner);
    for (size_t i = 0; i < found.count; i++)
        if (found.items[i].program_id != on_duty->program_id)
            TRY(hook_detach(limiter, ifindex, &found.items[i]));
    if (on_duty->mode)
        limiter->control->links[link].mode = on_duty->mode;
    return RESULT_OK;
}

static struct xl_setup setup_for(struct limiter *limiter, uint32_t link,
                                 const struct device *device, uint32_t instance)
{
    struct xl_setup setup = {
        .identity = {XL_MAGIC, limiter->pins.device, "", instance, link},
        .ethernet = device->ethernet,
        .sockets = true,
        .conntrack = kernel_has_conntrack(),
    };

    text_copy(setup.identity.pin_path, sizeof(setup.identity.pin_path), limiter->pins.path);
    limiter->control->links[link].conntrack = setup.conntrack;
    return setup;
}

enum result link_stage(struct limiter *limiter, uint32_t link, const struct device *device,
                       enum attach_mode mode, struct attachment *staged)
{
    const uint32_t instance = limiter->control->next_id++;

    TRY(hook_attach(limiter, device->ifindex, mode, setup_for(limiter, link, device, instance)));
    *staged = find_instance(limiter, link, device->ifindex, instance);
    return staged->mode ? RESULT_OK : FAIL("something else took the program off at once");
}

enum result link_activate(struct limiter *limiter, uint32_t link, const struct attachment *staged)
{
    struct attachment on_duty;

    set_duty(limiter, link, staged->instance, 0);
    return link_settle(limiter, link, limiter->control->links[link].ifindex, &on_duty);
}

/* libxdp runs the newer of two like programs second, which is what an heir needs. */
static enum result hand_over(struct limiter *limiter, uint32_t link, const struct device *device,
                             const struct attachment *old)
{
    struct attachment heir;

    TRY(link_stage(limiter, link, device, old->mode, &heir));
    TRY(wait_for_packets(limiter));
    set_duty(limiter, link, old->instance, heir.instance);
    return RESULT_OK;
}

enum result link_upgrade(struct limiter *limiter, uint32_t link, bool *same_code)
{
    const struct xl_link *record = &limiter->control->links[link];
    struct attachment old, new;
    struct device device;
    char name[IF_NAMESIZE] = "";

    TRY(device_find(if_indextoname(record->ifindex, name) ? name : record->name, &device));
    TRY(link_settle(limiter, link, device.ifindex, &old));
    if (!old.mode)
        return FAIL("the limiter is no longer on it");
    if (old.dispatched)
        TRY(hand_over(limiter, link, &device, &old));
    else
        TRY(hook_replace(limiter, device.ifindex, &old,
                         setup_for(limiter, link, &device, old.instance)));
    TRY(link_settle(limiter, link, device.ifindex, &new));
    *same_code = memcmp(old.tag, new.tag, sizeof(old.tag)) == 0;
    return RESULT_OK;
}

void link_forget(struct limiter *limiter, uint32_t link)
{
    set_duty(limiter, link, 0, 0);
    limiter->control->links[link] = (struct xl_link){0};
}

enum result link_detach(struct limiter *limiter, const char *name, bool *detached)
{
    const uint32_t link = link_find(limiter, name);
    const uint32_t ifindex =
        link == NO_LINK ? if_nametoindex(name) : limiter->control->links[link].ifindex;
    CLEANUP(attachments_free) struct attachments found = attachments_find(limiter, ifindex, false);

    *detached = link != NO_LINK || found.count;
    for (size_t i = 0; i < found.count; i++)
        TRY(hook_detach(limiter, ifindex, &found.items[i]));
    if (link != NO_LINK)
        link_forget(limiter, link);
    return RESULT_OK;
}
