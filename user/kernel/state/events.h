/* The log of events. Writers need no lock. */
#pragma once

#include "kernel/state/request_lock.h"
#include "kernel/state/subject.h"
#include "xdplimit/events.h"

/* `subject` may be NULL. Text that does not fit is cut. */
void event_log(const struct limiter *limiter, enum xl_event_kind kind,
               const struct subject *subject, uint64_t duration_ms, const char *text);

/* Its text is the amount. */
void event_log_credit(const struct limiter *limiter, const struct xl_rule *rule,
                      struct subject subject, uint64_t amount, uint64_t duration_ms);

/* A rule's refusal or ban. Past an allowance like that of the programs, it counts as missed. */
void event_log_paced(const struct request_lock *lock, const struct xl_policy *compiled,
                     enum xl_event_kind kind, const struct xl_rule *rule, struct subject subject,
                     uint64_t duration_ms);

/* With NULL, it only uses up a number. */
void event_append(const struct limiter *limiter, struct xl_event *event);

/* The number that the next event will get. The last XL_EVENTS before it are kept. */
uint64_t event_count(const struct limiter *limiter);

enum event_state {
    EVENT_READ,
    EVENT_UNFINISHED, /* its writer is at work, or was killed */
    EVENT_OVERWRITTEN,
};

enum event_state event_read(const struct limiter *limiter, uint64_t number, struct xl_event *event);
