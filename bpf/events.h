/* Appending to the log of events, at a bounded rate. */
#pragma once

#include "count.h"
#include "ledger.h"

SUBPROGRAM int log_event(const struct xl_policy *policy, const struct xl_rule *rule,
                         const struct packet *packet, enum xl_event_kind kind, __u64 duration_ms)
{
    struct xl_control *control = element(&xdplimit_ctl, 0);
    struct xl_stats *stats = element(&xdplimit_stats, 0);

    if (!policy || !rule || !packet || !control || !stats)
        return 0;
    if (!is_allowed(policy, kind == XL_EVENT_BAN ? XL_ALLOW_BAN_EVENTS : XL_ALLOW_REFUSAL_EVENTS,
                    packet->now_ms)) {
        stats->events_missed++;
        return 0;
    }

    const __u64 number = __sync_fetch_and_add(&control->next_event, 1);
    struct xl_event *event = element(&xdplimit_events, number % XL_EVENTS);

    if (!event)
        return 0;
    __sync_lock_test_and_set(&event->serial, 0);
    event->utc_ms = clock_utc(packet->now_ms);
    event->duration_ms = duration_ms;
    event->address = key_address(packet, rule);
    event->kind = kind;
    event->key_kind = key_kind(packet, rule);
    event->prefix_length = key_length(packet, rule);
    event->has_address = !rule->per_total;
    __builtin_memcpy(event->rule, rule->name, sizeof(event->rule));
    event->text[0] = '\0';
    __sync_lock_test_and_set(&event->serial, number + 1);
    return 0;
}
