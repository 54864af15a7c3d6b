/* Noting that a guard, a total or an automatic rule drops: see xdplimit/floods.h. */
#pragma once

#include "events.h"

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
    close_event(event, serial);
}

/* Each logs two events in XL_FLOOD_PAUSE_MS at most, so they need no allowance. */
SUBPROGRAM int renew_flood(struct packet *packet, const struct xl_rule *rule,
                           struct xl_flood *flood)
{
    if (!packet || !flood)
        return 0;

    const __u64 last_ms = READ_ONCE(flood->last_ms);

    if (last_ms >= packet->now_ms ||
        __sync_val_compare_and_swap(&flood->last_ms, last_ms, packet->now_ms) != last_ms ||
        (last_ms && packet->now_ms < last_ms + XL_FLOOD_PAUSE_MS))
        return 0;
    if (last_ms)
        log_flood(packet, rule, clock_utc(packet) - (packet->now_ms - last_ms),
                  xl_excess(last_ms, flood->first_ms) ?: 1);
    flood->first_ms = packet->now_ms;
    log_flood(packet, rule, clock_utc(packet), 0);
    return 0;
}

/* For any refusal. An answer to a challenge ends here too, but is no drop to speak of. */
XL_INLINE void note_flood(struct packet *packet, const struct xl_policy *policy)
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

    struct xl_flood *flood = element(&xdplimit_floods, place);

    if (flood && unlikely(READ_ONCE(flood->last_ms) + XL_FLOOD_STEP_MS <= packet->now_ms))
        renew_flood(packet, rule, flood);
}
