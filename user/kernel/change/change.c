#include "kernel/change/change.h"

#include <string.h>

#include "kernel/change/commit.h"
#include "kernel/state/known.h"
#include "kernel/state/open.h"
#include "util/memory.h"
#include "util/text.h"

enum result link_changes_add(struct link_changes *changes, const char *name,
                             enum attach_mode wanted, bool insists)
{
    struct link_change change = {.wanted = wanted, .insists = insists, .link = NO_LINK};

    TRY(device_find(name, &change.device));
    for (size_t i = 0; i < changes->count; i++) {
        if (changes->items[i].device.ifindex == change.device.ifindex) {
            changes->items[i] = insists ? change : changes->items[i];
            changes->items[i].is_optional = false;
            return RESULT_OK;
        }
    }
    APPEND(changes->items, changes->count, change);
    return RESULT_OK;
}

bool link_changes_offer(struct link_changes *changes, const char *name, enum attach_mode wanted)
{
    const size_t count = changes->count;

    if (link_changes_add(changes, name, wanted, wanted != MODE_AUTO) != RESULT_OK) {
        warning("%s is not limited: %s", name, error_message());
        return false;
    }
    if (changes->count > count)
        changes->items[count].is_optional = true;
    return true;
}

void link_changes_free(struct link_changes *changes)
{
    free(changes->items);
    *changes = (struct link_changes){0};
}

/* `record` is the link as it was before the change, and `now` the mode of its program on duty. */
static bool is_satisfied(const struct link_change *change, const struct xl_link *record,
                         enum attach_mode now)
{
    if (now == MODE_AUTO)
        return false;
    if (change->wanted != MODE_AUTO)
        return change->wanted == now;
    if (!change->insists)
        return true;
    if (now == MODE_NATIVE)
        return !change->device.is_veth;
    return record->wanted_mode == MODE_AUTO;
}

/* The same program may go on, but under another name's rules, or with an egress program again. */
static bool needs_repair(const struct limiter *limiter, const struct link_change *change,
                         const struct xl_link *record)
{
    return strcmp(record->name, change->device.name) != 0 ||
           !link_sees_egress(limiter, change->device.ifindex);
}

bool link_change_is_needed(const struct limiter *limiter, const struct link_change *change)
{
    const uint32_t link = link_find(limiter, change->device.name);

    if (link == NO_LINK)
        return true;

    const struct xl_link *record = &limiter->control->links[link];

    return needs_repair(limiter, change, record) ||
           !is_satisfied(change, record, link_on_duty(limiter, link, change->device.ifindex).mode);
}

static enum result reserve_link(struct limiter *limiter, struct link_change *change)
{
    struct xl_link *links = limiter->control->links;
    uint32_t link = link_find(limiter, change->device.name);

    for (uint32_t i = 0; link == NO_LINK && i < XL_MAX_LINKS; i++)
        if (!*links[i].name)
            link = i;
    if (link == NO_LINK)
        return FAIL("a limiter serves up to %d interfaces; detach some", XL_MAX_LINKS);
    change->link = link;
    change->before = links[link];
    links[link].netns = netns_current();
    links[link].ifindex = change->device.ifindex;
    text_copy(links[link].name, sizeof(links[link].name), change->device.name);
    if (change->insists)
        links[link].wanted_mode = change->wanted;
    return RESULT_OK;
}

static enum result switch_to(struct limiter *limiter, const struct link_change *change,
                             enum attach_mode mode)
{
    struct attachment staged;

    TRY(link_stage(limiter, change->link, &change->device, mode, &staged));
    return link_activate(limiter, change->link, &staged);
}

static enum result stage_auto(struct limiter *limiter, struct link_change *change)
{
    if (change->device.framing != XL_FRAMING_ETHERNET) {
        text_copy(change->why, sizeof(change->why), "it has no Ethernet header");
    } else if (change->device.is_veth) {
        text_copy(change->why, sizeof(change->why), "on a veth, XDP would copy every packet");
    } else if (link_stage(limiter, change->link, &change->device, MODE_NATIVE, &change->staged) !=
               RESULT_OK) {
        text_copy(change->why, sizeof(change->why), error_message());
    } else {
        text_copy(change->why, sizeof(change->why), "its driver supports XDP");
        return RESULT_OK;
    }
    change->staged = link_on_duty(limiter, change->link, change->device.ifindex);
    if (change->staged.mode == MODE_TC)
        return RESULT_OK;
    return link_stage(limiter, change->link, &change->device, MODE_TC, &change->staged);
}

static enum result stage_wanted(struct limiter *limiter, struct link_change *change,
                                enum attach_mode now)
{
    limiter->control->links[change->link].wanted_mode = change->wanted;

    /* An interface cannot hold native and generic XDP at once, so TC stands in between. */
    if (now != MODE_AUTO && now != MODE_TC && change->wanted != MODE_TC) {
        TRY(switch_to(limiter, change, MODE_TC));
        change->left = now;
    }
    if (change->wanted == MODE_AUTO)
        return stage_auto(limiter, change);
    return link_stage(limiter, change->link, &change->device, change->wanted, &change->staged);
}

static enum result stage(struct limiter *limiter, struct link_change *change)
{
    struct attachment on_duty;

    if (change->link == NO_LINK)
        return RESULT_OK;
    TRY(link_settle(limiter, change->link, change->device.ifindex, &on_duty));
    if (is_satisfied(change, &change->before, on_duty.mode)) {
        if (needs_repair(limiter, change, &change->before))
            change->staged = on_duty;
        return RESULT_OK;
    }
    /* An interface that needs a new program keeps the mode that was asked for. */
    if (!change->insists && change->before.ifindex == change->device.ifindex)
        change->wanted = change->before.wanted_mode;
    if (stage_wanted(limiter, change, on_duty.mode) == RESULT_OK)
        return RESULT_OK;
    return FAIL("cannot attach to %s in %s mode: %s; %s", change->device.name,
                attach_mode_name(change->wanted), error_message(),
                change->wanted == MODE_NATIVE || change->wanted == MODE_GENERIC
                    ? "use --mode tc or --mode auto"
                    : "run with --verbose for details");
}

static void undo_one(struct limiter *limiter, struct link_change *change)
{
    struct attachment on_duty;

    if (change->link == NO_LINK)
        return;
    link_settle(limiter, change->link, change->device.ifindex, &on_duty);
    if (change->left != MODE_AUTO)
        switch_to(limiter, change, change->left);
    limiter->control->links[change->link] = change->before;
    change->link = NO_LINK;
    change->staged.mode = MODE_AUTO;
}

static void undo(struct limiter *limiter, struct link_changes *changes)
{
    AUTO_FREE char *cause = format_text("%s", error_message());

    for (size_t i = 0; i < changes->count; i++)
        undo_one(limiter, &changes->items[i]);
    error_set("%s", cause);
}

static bool any_is_staged(const struct link_changes *changes)
{
    for (size_t i = 0; i < changes->count; i++)
        if (changes->items[i].staged.mode != MODE_AUTO)
            return true;
    return false;
}

bool rules_name_interfaces(const struct policy *policy)
{
    for (size_t i = 0; i < policy->rule_count; i++)
        if (*policy->rules[i].interface)
            return true;
    return false;
}

typedef enum result (*change_step)(struct limiter *limiter, struct link_change *change);

static enum result for_each_change(struct limiter *limiter, struct link_changes *changes,
                                   change_step step)
{
    for (size_t i = 0; i < changes->count; i++) {
        struct link_change *change = &changes->items[i];

        if (step(limiter, change) == RESULT_OK)
            continue;
        if (!change->is_optional)
            return RESULT_FAILED;
        warning("left %s as it was: %s", change->device.name, error_message());
        undo_one(limiter, change);
    }
    return RESULT_OK;
}

static enum result prepare(struct limiter *limiter, const struct policy *policy,
                           bool policy_changed, struct link_changes *changes)
{
    /* All are recorded first, so that they can share programs. */
    TRY(for_each_change(limiter, changes, reserve_link));
    TRY(for_each_change(limiter, changes, stage));
    own_addresses_mark(limiter);
    if (any_is_staged(changes))
        flows_add_existing(limiter);
    if (policy_changed || !limiter->pinned ||
        (any_is_staged(changes) && rules_name_interfaces(policy)))
        TRY(policy_commit(limiter, policy));
    return limiter_pin(limiter);
}

enum result change_make(struct limiter *limiter, const struct policy *policy, bool policy_changed,
                        struct link_changes *changes)
{
    const uint32_t open_digest = policy_in_force(limiter)->open_digest;
    const enum result prepared = prepare(limiter, policy, policy_changed, changes);

    if (prepared != RESULT_OK) {
        undo(limiter, changes);
        return prepared;
    }
    for (size_t i = 0; i < changes->count; i++)
        if (changes->items[i].staged.mode != MODE_AUTO)
            TRY(link_activate(limiter, changes->items[i].link, &changes->items[i].staged));
    for (size_t i = 0; i < changes->count; i++)
        if (changes->items[i].link != NO_LINK)
            link_watch_egress(limiter, changes->items[i].link, &changes->items[i].device, false);
    /* For those that were opened meanwhile. */
    if (any_is_staged(changes))
        flows_add_existing(limiter);
    if ((policy_changed || any_is_staged(changes)) &&
        open_recount(limiter, any_is_staged(changes) ||
                                  open_digest != policy_in_force(limiter)->open_digest) !=
            RESULT_OK)
        warning("connections that are open already may go uncounted: %s", error_message());
    return RESULT_OK;
}
