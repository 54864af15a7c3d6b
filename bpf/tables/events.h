/* Appending to the log of events at a bounded rate, and noting drops: see xdplimit/droppers.h. */
#pragma once

#include "tables/leases.h"

/* Takes the next place in the log. Readers pass it over until its serial is set. */
XL_INLINE struct xl_event *open_event(enum xl_event_kind kind, __u64 utc_ms, __u64 duration_ms,
                                      __u64 *serial)
{
    *serial = __sync_fetch_and_add(&control.next_event, 1);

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

/* Returns whether an event of this kind may be logged. */
XL_INLINE bool pay_for_event(struct packet *packet, const struct xl_policy *policy,
                             enum xl_builtin_rule allowance)
{
    if (take_tokens(packet, policy, allowance, 1))
        return true;

    struct xl_stats *stats = element(&xdplimit_stats, 0);

    if (stats)
        stats->events_missed++;
    return false;
}

SUBPROGRAM int log_event(struct packet *packet, const struct xl_rule *rule, const struct key *key,
                         enum xl_event_kind kind, __u64 duration_ms)
{
    NOT_NULL(packet && rule && key);

    __u64 serial;
    struct xl_event *event = open_event(kind, clock_utc(packet), duration_ms, &serial);

    if (!event)
        return 0;
    event->address = key->address;
    event->key_kind = key->owner & XL_KEY_KIND_MASK;
    event->prefix_length = key_length(key);
    event->has_address = !rule->per_total;
    event->is_destination = rule->per_destination;
    __builtin_memcpy(event->rule, rule->name, sizeof(event->rule));
    __sync_lock_test_and_set(&event->serial, serial + 1);
    return 0;
}

/* `rule` is NULL for a guard. A duration of 0 is a beginning. */
XL_INLINE void log_flood(const struct packet *packet, const struct xl_rule *rule, __u64 utc_ms,
                         __u64 duration_ms)
{
    __u64 serial;
    struct xl_event *event = open_event(XL_EVENT_FLOOD, utc_ms, duration_ms, &serial);

    if (!event)
        return;
    event->reason = packet->verdict.reason;
    if (rule)
        __builtin_memcpy(event->rule, rule->name, sizeof(event->rule));
    __sync_lock_test_and_set(&event->serial, serial + 1);
}

/* Each logs two events in XL_DROPPER_PAUSE_MS at most, so they need no allowance. */
SUBPROGRAM int renew_dropper(struct packet *packet, const struct xl_rule *rule,
                             struct xl_dropper *dropper)
{
    NOT_NULL(packet && dropper);

    const __u64 last_ms = READ_ONCE(dropper->last_ms);

    if (last_ms >= packet->now_ms ||
        __sync_val_compare_and_swap(&dropper->last_ms, last_ms, packet->now_ms) != last_ms ||
        (last_ms && packet->now_ms < last_ms + XL_DROPPER_PAUSE_MS))
        return 0;

    const __u64 utc_ms = clock_utc(packet);

    if (last_ms)
        log_flood(packet, rule, utc_ms - (packet->now_ms - last_ms),
                  xl_excess(last_ms, dropper->first_ms) ?: 1);
    dropper->first_ms = packet->now_ms;
    log_flood(packet, rule, utc_ms, 0);
    return 0;
}

/* For any drop. An answer to a challenge ends here too, but is no drop to speak of. */
XL_INLINE void note_dropper(struct packet *packet, const struct xl_policy *policy)
{
    const __u64 number = packet->verdict.refuser - 1ULL;
    const struct xl_rule *rule = NULL;
    __u32 place = packet->verdict.reason;

    if (number < XL_MAX_RULES) {
        if (!((policy->pooled | policy->automatic) >> number & 1))
            return;
        rule = &policy->rules[bounded(number, XL_MAX_RULES)];
        place = XL_REASONS + rule->slot;
    } else if (!xl_is_guard_reason(place) || (packet->found & IS_ANSWER)) {
        return;
    }

    struct xl_dropper *dropper = element(&xdplimit_floods, place);

    if (dropper && unlikely(READ_ONCE(dropper->last_ms) + XL_DROPPER_STEP_MS <= packet->now_ms))
        renew_dropper(packet, rule, dropper);
}
