#include "kernel/change.h"

#include <string.h>

#include "kernel/commit.h"
#include "kernel/filter.h"
#include "util/memory.h"
#include "util/text.h"

enum result moves_add(struct moves *moves, const char *name, enum attach_mode wanted, bool insists)
{
    struct move move = {.wanted = wanted, .insists = insists, .link = NO_LINK};

    TRY(device_find(name, &move.device));
    for (size_t i = 0; i < moves->count; i++) {
        if (moves->items[i].device.ifindex == move.device.ifindex) {
            moves->items[i] = insists ? move : moves->items[i];
            return RESULT_OK;
        }
    }
    APPEND(moves->items, moves->count, move);
    return RESULT_OK;
}

void moves_free(struct moves *moves)
{
    free(moves->items);
    *moves = (struct moves){0};
}

/* `record` is the link as it was before the move, and `now` the mode of its program on duty. */
static bool is_satisfied(const struct move *move, const struct xl_link *record,
                         enum attach_mode now)
{
    if (now == MODE_AUTO)
        return false;
    if (move->wanted != MODE_AUTO)
        return move->wanted == now;
    return !move->insists || now == MODE_NATIVE || record->wanted_mode == MODE_AUTO;
}

static bool is_renamed(const struct move *move, const struct xl_link *record)
{
    return strcmp(record->name, move->device.name) != 0;
}

bool move_is_needed(const struct limiter *limiter, const struct move *move)
{
    const uint32_t link = link_find(limiter, move->device.name);

    if (link == NO_LINK)
        return true;

    const struct xl_link *record = &limiter->control->links[link];

    return is_renamed(move, record) ||
           !is_satisfied(move, record, link_on_duty(limiter, link, move->device.ifindex).mode);
}

static enum result reserve_link(struct limiter *limiter, struct move *move)
{
    struct xl_link *links = limiter->control->links;
    uint32_t link = link_find(limiter, move->device.name);

    for (uint32_t i = 0; link == NO_LINK && i < XL_MAX_LINKS; i++)
        if (!*links[i].name)
            link = i;
    if (link == NO_LINK)
        return FAIL("a limiter serves up to %d interfaces; detach some", XL_MAX_LINKS);
    move->link = link;
    move->before = links[link];
    links[link].netns = netns_current();
    links[link].ifindex = move->device.ifindex;
    text_copy(links[link].name, sizeof(links[link].name), move->device.name);
    if (move->insists)
        links[link].wanted_mode = move->wanted;
    return RESULT_OK;
}

static enum result switch_to(struct limiter *limiter, const struct move *move,
                             enum attach_mode mode)
{
    struct attachment staged;

    TRY(link_stage(limiter, move->link, &move->device, mode, &staged));
    return link_activate(limiter, move->link, &staged);
}

static enum result stage_auto(struct limiter *limiter, struct move *move)
{
    if (!move->device.ethernet) {
        text_copy(move->why, sizeof(move->why), "it has no Ethernet header");
    } else if (link_stage(limiter, move->link, &move->device, MODE_NATIVE, &move->staged) !=
               RESULT_OK) {
        text_copy(move->why, sizeof(move->why), error_message());
    } else {
        text_copy(move->why, sizeof(move->why), "its driver supports XDP");
        return RESULT_OK;
    }
    move->staged = link_on_duty(limiter, move->link, move->device.ifindex);
    if (move->staged.mode == MODE_TC)
        return RESULT_OK;
    return link_stage(limiter, move->link, &move->device, MODE_TC, &move->staged);
}

static enum result stage_wanted(struct limiter *limiter, struct move *move, enum attach_mode now)
{
    limiter->control->links[move->link].wanted_mode = move->wanted;

    /* An interface cannot hold native and generic XDP at once, so TC stands in between. */
    if (now != MODE_AUTO && now != MODE_TC && move->wanted != MODE_TC) {
        TRY(switch_to(limiter, move, MODE_TC));
        move->left = now;
    }
    if (move->wanted == MODE_AUTO)
        return stage_auto(limiter, move);
    return link_stage(limiter, move->link, &move->device, move->wanted, &move->staged);
}

static enum result stage(struct limiter *limiter, struct move *move)
{
    struct attachment on_duty;

    TRY(reserve_link(limiter, move));
    TRY(link_settle(limiter, move->link, move->device.ifindex, &on_duty));
    if (is_satisfied(move, &move->before, on_duty.mode)) {
        /* The same program goes on, but other rules now apply to it. */
        if (is_renamed(move, &move->before))
            move->staged = on_duty;
        return RESULT_OK;
    }
    /* An interface that needs a new program keeps the mode that was asked for. */
    if (!move->insists && move->before.ifindex == move->device.ifindex)
        move->wanted = move->before.wanted_mode;
    if (stage_wanted(limiter, move, on_duty.mode) == RESULT_OK)
        return RESULT_OK;
    return FAIL("cannot attach to %s in %s mode: %s; %s", move->device.name,
                attach_mode_name(move->wanted), error_message(),
                move->wanted == MODE_NATIVE || move->wanted == MODE_GENERIC
                    ? "use --mode tc or --mode auto"
                    : "run with --verbose for details");
}

static void undo(struct limiter *limiter, struct moves *moves)
{
    AUTO_FREE char *cause = format_text("%s", error_message());
    struct attachment on_duty;

    for (size_t i = 0; i < moves->count && moves->items[i].link != NO_LINK; i++) {
        const struct move *move = &moves->items[i];

        link_settle(limiter, move->link, move->device.ifindex, &on_duty);
        if (move->left != MODE_AUTO)
            switch_to(limiter, move, move->left);
        limiter->control->links[move->link] = move->before;
    }
    error_set("%s", cause);
}

static bool any_is_staged(const struct moves *moves)
{
    for (size_t i = 0; i < moves->count; i++)
        if (moves->items[i].staged.mode != MODE_AUTO)
            return true;
    return false;
}

/* `on IFACE` is compiled from the links' names. */
static bool names_interfaces(const struct policy *policy)
{
    for (size_t i = 0; i < policy->rule_count; i++)
        if (*policy->rules[i].interface)
            return true;
    return false;
}

static enum result prepare(struct limiter *limiter, const struct policy *policy,
                           bool policy_changed, struct moves *moves)
{
    for (size_t i = 0; i < moves->count; i++)
        TRY(stage(limiter, &moves->items[i]));
    if (limiter->pinned && any_is_staged(moves))
        TRY(filter_rebuild(limiter));
    if (policy_changed || !limiter->pinned || (any_is_staged(moves) && names_interfaces(policy)))
        TRY(policy_commit(limiter, policy));
    return limiter_pin(limiter);
}

enum result change_make(struct limiter *limiter, const struct policy *policy, bool policy_changed,
                        struct moves *moves)
{
    const enum result prepared = prepare(limiter, policy, policy_changed, moves);

    if (prepared != RESULT_OK) {
        undo(limiter, moves);
        return prepared;
    }
    for (size_t i = 0; i < moves->count; i++)
        if (moves->items[i].staged.mode != MODE_AUTO)
            TRY(link_activate(limiter, moves->items[i].link, &moves->items[i].staged));
    return RESULT_OK;
}
