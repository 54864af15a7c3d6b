/* Appending to the log of events, at a bounded rate. */
#pragma once

#include "ledger.h"
#include "regulars.h"

/* Takes the next place in the log, for an event that names nobody so far. */
XL_INLINE struct xl_event *open_event(enum xl_event_kind kind, __u64 utc_ms, __u64 duration_ms,
                                      __u64 *serial)
{
    struct xl_control *control = element(&xdplimit_ctl, 0);

    *serial = control ? __sync_fetch_and_add(&control->next_event, 1) : 0;

    struct xl_event *event = element(&xdplimit_events, *serial % XL_EVENTS);

    if (!event)
        return NULL;
    __sync_lock_test_and_set(&event->serial, 0);
    event->utc_ms = utc_ms;
    event->duration_ms = duration_ms;
    event->kind = kind;
    event->has_address = event->is_destination = false;
    event->rule[0] = event->text[0] = '\0';
    return event;
}

XL_INLINE void close_event(struct xl_event *event, __u64 serial)
{
    __sync_lock_test_and_set(&event->serial, serial + 1);
}

SUBPROGRAM int log_event(struct packet *packet, const struct xl_policy *policy, __u32 number,
                         enum xl_event_kind kind, __u64 duration_ms)
{
    struct xl_stats *stats = element(&xdplimit_stats, 0);

    if (!packet || !policy || !stats)
        return 0;
    if (!(kind == XL_EVENT_BAN ? take_tokens(packet, policy, XL_RULE_BAN_EVENTS, 1)
                               : take_tokens(packet, policy, XL_RULE_REFUSAL_EVENTS, 1))) {
        stats->events_missed++;
        return 0;
    }

    __u64 serial;
    struct xl_event *event = open_event(kind, clock_utc(packet), duration_ms, &serial);
    const struct xl_rule *rule = rule_at(policy, number);
    const struct key *key = key_at(packet, number);

    if (!event)
        return 0;
    event->address = key->address;
    event->key_kind = key->owner & XL_KEY_KIND_MASK;
    event->prefix_length = key_length(key);
    event->has_address = !rule->per_total;
    event->is_destination = rule->per_destination;
    __builtin_memcpy(event->rule, rule->name, sizeof(event->rule));
    close_event(event, serial);
    return 0;
}

/*
 * For an entry that has refused until refused_until_ms. A packet's gains the highest worth. Returns
 * whether that is news: it is not if its last refusal ended in this period or the one before.
 */
SUBPROGRAM bool mark_refusal(struct packet *packet, const struct xl_policy *policy, __u32 number)
{
    if (!packet || !policy)
        return false;

    const struct xl_rule *rule = rule_at(policy, number);
    const __u32 slot = key_at(packet, number)->slot;
    struct xl_entry *entry = entry_at(slot);

    if (!entry)
        return false;

    const __u64 until_ms = packet->refused_until_ms;
    const __u64 word = until_ms ?: (packet->now_ms + 1) | XL_RESERVED;

    __sync_val_compare_and_swap(&entry->blocked_until_ms, word, word | XL_NOTED);
    if (!until_ms)
        return false;
    if (!rule->per_total && !FOR_REQUESTS)
        set_priority(slot, XL_WORTH_REFUSED, xl_lapse_of(&entry->usage, &rule->limit, until_ms));
    return xl_mark_refusal(entry, rule->limit.period_ms, until_ms, packet->now_ms);
}

XL_INLINE void note_refusal(struct packet *packet, const struct xl_policy *policy, __u32 number)
{
    if (number < XL_MAX_RULES && policy->pooled >> number & 1)
        note_shortage(packet, policy, number);
    if (unlikely(mark_refusal(packet, policy, number)))
        log_event(packet, policy, number,
                  policy->observe || rule_at(policy, number)->action == XL_OBSERVE
                      ? XL_EVENT_OBSERVED
                      : XL_EVENT_REFUSAL,
                  0);
}
