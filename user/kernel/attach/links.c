#include "kernel/attach/links.h"

#include <string.h>

#include "kernel/carry/transfer.h"
#include "kernel/load/clock.h"
#include "kernel/load/snapshot.h"
#include "kernel/state/known.h"
#include "util/memory.h"

/*
 * For UDP that was under way before, the side that is seen first counts as having opened it. So
 * incoming packets are seen for this long before outgoing ones, and a flood is no reply.
 */
enum {
    INBOUND_HEAD_START_MS = 100
};

/* An interface that came from another namespace is known only by the program that it brought. */
static enum result find_by_program(const struct limiter *limiter, uint32_t ifindex, uint32_t *link)
{
    CLEANUP(attachments_free) struct attachments found = {0};

    TRY(attachments_find(limiter, ifindex, CLAIM_SAME_BPFFS, &found));
    for (uint32_t i = 0; i < XL_MAX_LINKS; i++)
        if (attachments_instance(&found, i, limiter->control->duties[i].owner).mode)
            *link = i;
    return RESULT_OK;
}

static enum result find_link(const struct limiter *limiter, const char *name, uint32_t *link)
{
    const uint64_t netns = netns_current();
    uint32_t ifindex;

    *link = NO_LINK;
    TRY(interface_index(name, &ifindex));
    if (!limiter->control)
        return RESULT_OK;
    TRY(find_by_program(limiter, ifindex, link));
    if (*link != NO_LINK)
        return RESULT_OK;
    for (uint32_t i = 0; i < XL_MAX_LINKS; i++) {
        const struct xl_link *record = &limiter->control->links[i];
        struct link_status status;

        if (!*record->name || record->netns != netns ||
            (record->ifindex != ifindex && strcmp(record->name, name) != 0))
            continue;
        TRY(link_status(limiter, i, &status));
        if (status.elsewhere)
            continue;
        if (status.ifindex == ifindex || !ifindex || status.state == LINK_VANISHED)
            *link = i;
        if (status.ifindex == ifindex)
            break;
    }
    return RESULT_OK;
}

uint32_t link_find(const struct limiter *limiter, const char *name)
{
    uint32_t link;

    return find_link(limiter, name, &link) == RESULT_OK ? link : NO_LINK;
}

bool link_is_named(const struct limiter *limiter, const char *name)
{
    const struct xl_link *links = limiter->control->links;

    for (size_t i = 0; i < XL_MAX_LINKS; i++)
        if (*links[i].name && (!*name || !strcmp(links[i].name, name)))
            return true;
    return false;
}

static union xl_duty duty_of(const struct limiter *limiter, uint32_t link)
{
    return link == NO_LINK ? (union xl_duty){0} : limiter->control->duties[link];
}

static void set_duty(struct limiter *limiter, uint32_t link, uint32_t owner, uint32_t heir)
{
    const union xl_duty duty = {.owner = owner, .heir = heir};

    __atomic_store_n(&limiter->control->duties[link].word, duty.word, __ATOMIC_RELEASE);
    if (limiter->transfer)
        transfer_set_duty(limiter->transfer, link, duty);
}

static struct attachment unless_shadowed(struct attachment attachment)
{
    return *attachment.behind ? (struct attachment){0} : attachment;
}

struct attachment link_on_duty(const struct limiter *limiter, uint32_t link, uint32_t ifindex)
{
    CLEANUP(attachments_free) struct attachments found = {0};

    (void)attachments_find(limiter, ifindex, CLAIM_SAME_BPFFS, &found);
    return unless_shadowed(attachments_instance(&found, link, duty_of(limiter, link).owner));
}

/* link_settle(), which gives a shadowed program too. */
static enum result settle(struct limiter *limiter, uint32_t link, uint32_t ifindex,
                          struct attachment *on_duty)
{
    CLEANUP(attachments_free) struct attachments found = {0};
    union xl_duty duty = duty_of(limiter, link);

    TRY(attachments_find(limiter, ifindex, CLAIM_ORPHANS, &found));

    /* A packet that the owner has judged must be past the heir before the heir is the owner. */
    if (duty.heir) {
        TRY(wait_for_packets(limiter));
        if (attachments_instance(&found, link, duty.heir).mode)
            duty.owner = duty.heir;
        set_duty(limiter, link, duty.owner, 0);
    }
    *on_duty = attachments_instance(&found, link, duty.owner);

    const struct attachment *egress = on_duty->mode ? attachments_egress(&found) : NULL;

    for (size_t i = 0; i < found.count; i++)
        if (found.items[i].program_id != on_duty->program_id && &found.items[i] != egress)
            TRY(hook_detach(ifindex, &found.items[i]));
    if (on_duty->mode)
        limiter->control->links[link].mode = on_duty->mode;
    return RESULT_OK;
}

enum result link_settle(struct limiter *limiter, uint32_t link, uint32_t ifindex,
                        struct attachment *on_duty)
{
    TRY(settle(limiter, link, ifindex, on_duty));
    *on_duty = unless_shadowed(*on_duty);
    return RESULT_OK;
}

enum result link_stage(struct limiter *limiter, uint32_t link, const struct device *device,
                       enum attach_mode mode, struct attachment *staged)
{
    CLEANUP(attachments_free) struct attachments found = {0};
    const struct interface_program *program;

    TRY(program_provide(limiter, (struct program_need){ROLE_NEWCOMER, mode, link, *device},
                        &program));
    TRY(hook_attach(device->ifindex, program));
    TRY(attachments_find(limiter, device->ifindex, CLAIM_ORPHANS, &found));
    if (found.any_unclaimed)
        warn_of_unclaimed(device->name);
    *staged = attachments_instance(&found, link, program->setup.identity.instance);
    return staged->mode ? RESULT_OK : FAIL("something else took the program off at once");
}

enum result link_activate(struct limiter *limiter, uint32_t link, const struct attachment *staged)
{
    struct attachment on_duty;

    set_duty(limiter, link, staged->instance, 0);
    limiter->judging_since_ms = clock_jiffies_ms();
    return link_settle(limiter, link, limiter->control->links[link].ifindex, &on_duty);
}

bool link_sees_egress(const struct limiter *limiter, uint32_t ifindex)
{
    CLEANUP(attachments_free) struct attachments found = {0};

    (void)attachments_find(limiter, ifindex, CLAIM_SAME_BPFFS, &found);
    return attachments_see_egress(&found);
}

/* A shadowed egress program makes way for one at the front, and any other is replaced if asked. */
static enum result put_egress(struct limiter *limiter, uint32_t link, const struct device *device,
                              bool replaces)
{
    CLEANUP(attachments_free) struct attachments found = {0};
    const struct interface_program *program;

    TRY(attachments_find(limiter, device->ifindex, CLAIM_SAME_BPFFS, &found));

    const struct attachment *old = attachments_egress(&found);

    if (old && !*old->behind && !replaces)
        return RESULT_OK;
    TRY(program_provide(limiter, (struct program_need){ROLE_EGRESS, MODE_TC, link, *device},
                        &program));
    if (old && !*old->behind)
        return hook_replace(device->ifindex, old, program->fd);
    if (old)
        TRY(hook_detach(device->ifindex, old));
    usleep(xl_excess(limiter->judging_since_ms + INBOUND_HEAD_START_MS, clock_jiffies_ms()) * 1000);
    return tc_attach((struct tc_hook){device->ifindex, TC_EGRESS}, program->fd);
}

void link_watch_egress(struct limiter *limiter, uint32_t link, const struct device *device,
                       bool replaces)
{
    if (put_egress(limiter, link, device, replaces) != RESULT_OK)
        warning("cannot see what %s sends, so most replies there count like other packets: %s",
                device->name, error_message());
}

/* libxdp runs the newer of two like programs second, which is what an heir needs. */
static enum result hand_over(struct limiter *limiter, uint32_t link, const struct device *device,
                             const struct attachment *old)
{
    struct attachment heir;

    TRY(link_stage(limiter, link, device, old->mode, &heir));
    TRY(wait_for_packets(limiter));
    TRY(transfer_catch_up(limiter->transfer));
    set_duty(limiter, link, old->instance, heir.instance);
    return RESULT_OK;
}

static enum result replace(struct limiter *limiter, uint32_t link, const struct device *device,
                           const struct attachment *old)
{
    const struct interface_program *program;

    TRY(program_provide(limiter, (struct program_need){ROLE_SUBSTITUTE, old->mode, link, *device},
                        &program));
    TRY(transfer_catch_up(limiter->transfer));
    return hook_replace(device->ifindex, old, program->fd);
}

static enum result move_to_front(struct limiter *limiter, uint32_t link,
                                 const struct device *device)
{
    struct attachment staged;

    TRY(link_stage(limiter, link, device, MODE_TC, &staged));
    return link_activate(limiter, link, &staged);
}

struct upgrade {
    struct limiter *limiter;
    const struct link_status *status;
    struct attachment old;
    struct attachment new;
};

static enum result upgrade_here(void *state)
{
    struct upgrade *upgrade = state;
    struct limiter *limiter = upgrade->limiter;
    const struct attachment *old = &upgrade->old;
    const uint32_t link = upgrade->status->link;
    struct device device;

    TRY(device_find(upgrade->status->name, &device));
    TRY(settle(limiter, link, device.ifindex, &upgrade->old));
    if (!old->mode)
        return RESULT_OK;
    limiter->control->links[link].netns = upgrade->status->netns;
    limiter->control->links[link].ifindex = device.ifindex;
    own_addresses_mark(limiter);
    if (!upgrade->status->sees_egress)
        flows_add_existing(limiter);
    TRY((old->dispatched ? hand_over : replace)(limiter, link, &device, old));
    limiter->judging_since_ms = clock_jiffies_ms();
    TRY(transfer_catch_up(limiter->transfer));
    TRY(settle(limiter, link, device.ifindex, &upgrade->new));
    if (*upgrade->new.behind && move_to_front(limiter, link, &device) != RESULT_OK)
        warning("the limiter may not see the packets of %s: %s", device.name, error_message());
    link_watch_egress(limiter, link, &device, true);
    if (!upgrade->status->sees_egress)
        flows_add_existing(limiter);
    return RESULT_OK;
}

enum result link_upgrade(struct limiter *limiter, const struct link_status *status, bool *same_code)
{
    struct upgrade upgrade = {.limiter = limiter, .status = status};

    if (netns_visit(status->netns, upgrade_here, &upgrade) != RESULT_OK)
        return FAIL("cannot replace the program on %s: %s", status->name, error_message());
    *same_code = memcmp(upgrade.old.tag, upgrade.new.tag, sizeof(upgrade.old.tag)) == 0;
    return upgrade.old.mode ? RESULT_OK : FAIL("the limiter is no longer on %s", status->name);
}

void link_forget(struct limiter *limiter, uint32_t link)
{
    set_duty(limiter, link, 0, 0);
    limiter->control->links[link] = (struct xl_link){0};
}

enum result link_detach(struct limiter *limiter, const char *name, bool *detached)
{
    CLEANUP(attachments_free) struct attachments found = {0};
    uint32_t link, ifindex;

    TRY(find_link(limiter, name, &link));
    TRY(interface_index(name, &ifindex));
    if (!ifindex && link != NO_LINK)
        ifindex = limiter->control->links[link].ifindex;
    TRY(attachments_find(limiter, ifindex, CLAIM_ORPHANS, &found));
    *detached = link != NO_LINK || found.count;
    for (size_t i = 0; i < found.count; i++)
        TRY(hook_detach(ifindex, &found.items[i]));
    if (link != NO_LINK)
        link_forget(limiter, link);
    return RESULT_OK;
}
