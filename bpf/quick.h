/*
 * The three cases that make up nearly all of a heavy load, decided with few calls or none: a source
 * that the first rule is known to refuse, a forged source, and a busy source within its limit. Each
 * gets the verdict that the two passes would give. Anything else is left to those.
 */
#pragma once

#include "strangers.h"

/*
 * While the table is far from full, most keys stand first in one of their two sets. Reading both
 * lets the misses of a charge overlap with the one on the memo that tells which. The reads stand
 * together, so that the CPU has all of them in view at once.
 */
SUBPROGRAM int warm_likely_slots(const struct precedent *precedent, __u64 key)
{
    struct visit visit;

    if (!precedent)
        return 0;
    aim_under(&visit, precedent, key);

    const struct xl_place place = place_of(&visit);
    const __u32 slots[] = {place.set[0] * XL_SET_SLOTS, place.set[1] * XL_SET_SLOTS};
    const struct xl_entry *entries[] = {entry_at(slots[0]), entry_at(slots[1])};
    const struct xl_standing *standings[] = {standing_of(slots[0]), standing_of(slots[1])};
    const struct group_lock *group = lock_of(slots[0]);
    const struct xl_memo_line *memos =
        element(&xdplimit_memos, memo_home(precedent->first_memo_line, key, precedent->memo_name));

    if (!entries[0] || !entries[1] || !standings[0] || !standings[1] || !group || !memos)
        return 0;
    (void)READ_ONCE(entries[1]->owner);
    (void)READ_ONCE(entries[0]->owner);
    (void)READ_ONCE(memos->way[0].name);
    (void)READ_ONCE(group->claims);
    (void)READ_ONCE(standings[1]->seen);
    (void)READ_ONCE(standings[0]->seen);
    return 0;
}

SUBPROGRAM bool charge_at(__u32 slot, const struct precedent *precedent, __u64 key, __u32 cost)
{
    const struct xl_policy *policy = policy_of(precedent);

    if (!precedent || !policy)
        return false;

    const struct bill bill = {time_of(precedent), cost, precedent->revision, .may_credit = true};
    const struct visit visit = {.key = {.address.high = key, .owner = precedent->owner},
                                .slot = slot};

    return is_admission(charge_entry(&visit, &rule_at(policy, precedent->number)->limit, &bill));
}

XL_INLINE bool is_admitted_at(__u32 slot, struct precedent *precedent, const struct packet *packet)
{
    struct xl_entry *entry = entry_at(slot);
    const struct xl_key key = {.address.high = key_under(precedent, packet->source.high),
                               .owner = precedent->owner};
    const __u32 cost = cost_under(precedent, packet);

    if (!entry || !holds(entry, &key))
        return false;
    if (!take_credit(entry, precedent->revision, packet->now_ms, cost)) {
        if (is_blocked(entry, precedent->revision, packet->now_ms))
            return false;
        precedent->charged_last = true;
        if (!charge_at(slot, precedent, key.address.high, cost))
            return false;
    }
    if (unlikely(precedent->is_shared))
        add_unsent(slot, (__s32)cost);
    return true;
}

XL_INLINE void count_under(struct precedent *precedent, struct xl_memo *memo,
                           const struct packet *packet, enum tally tally)
{
    count_in_slot(packet, precedent->slot, tally);

    const bool is_full = count_in_memo(memo, packet, tally);

    if (unlikely(is_full || precedent->may_post))
        precedent->may_post = post_memo_if_due(memo, is_full, packet->now_ms);
}

XL_INLINE enum ruling judge_quickly(struct precedent *precedent, const struct packet *packet)
{
    const enum ruling ruling = judge_stranger(precedent, packet);

    if (ruling != NO_RULING)
        return ruling;

    const __u64 key = key_under(precedent, packet->source.high);

    if (precedent->charged_last) {
        precedent->charged_last = false;
        warm_likely_slots(precedent, key);
    }

    struct xl_memo *memo = find_memo(precedent->first_memo_line, key, precedent->memo_name);

    if (unlikely(!memo))
        return NO_RULING;
    if (memo_refuses(memo, precedent->moment)) {
        if (unlikely(!precedent->is_silent))
            return NO_RULING;
        count_under(precedent, memo, packet, TALLY_DROPPED);
        return RULED_OVER_LIMIT;
    }
    if (precedent->others || !is_admitted_at(memo->slot, precedent, packet))
        return NO_RULING;
    count_under(precedent, memo, packet, TALLY_PASSED);
    return RULED_ADMITTED;
}

XL_INLINE void record_ruling(struct verdict *verdict, const struct precedent *precedent,
                             enum ruling ruling)
{
    verdict->counted = true;
    if (ruling == RULED_OVER_LIMIT) {
        verdict->reason = XL_REASON_LIMIT;
        verdict->refuser = precedent->number + 1;
    } else if (ruling == RULED_NEWCOMER) {
        verdict->reason = XL_REASON_NEWCOMERS;
    }
}
