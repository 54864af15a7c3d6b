#include "kernel/state/events.h"

#include <inttypes.h>
#include <string.h>

#include "util/text.h"
#include "xdplimit/algorithm.h"

static struct xl_event *place_of(const struct limiter *limiter, uint64_t number)
{
    return (struct xl_event *)limiter->mapped[MAP_EVENTS].bytes + number % XL_EVENTS;
}

/* Marks a cut, so that half a port or a prefix is not taken for one. */
static void set_text(struct xl_event *event, const char *text)
{
    static const char mark[] = "...";
    const bool fits = strlen(text) < sizeof(event->text);

    text_copy_printable(event->text, sizeof(event->text) - (fits ? 0 : strlen(mark)), text);
    if (!fits)
        memcpy(event->text + strlen(event->text), mark, sizeof(mark));
}

static struct xl_event event_of(const struct limiter *limiter, enum xl_event_kind kind,
                                const struct subject *subject, uint64_t duration_ms)
{
    struct xl_event event = {
        .utc_ms = limiter_utc_ms(limiter),
        .duration_ms = duration_ms,
        .kind = kind,
    };

    if (subject) {
        event.address = subject->address;
        event.key_kind = subject->kind;
        event.prefix_length = subject->length;
        event.has_address = true;
    }
    return event;
}

void event_log(const struct limiter *limiter, enum xl_event_kind kind,
               const struct subject *subject, uint64_t duration_ms, const char *text)
{
    struct xl_event event = event_of(limiter, kind, subject, duration_ms);

    set_text(&event, text);
    event_append(limiter, &event);
}

void event_log_credit(const struct limiter *limiter, const struct xl_rule *rule,
                      struct subject subject, uint64_t amount, uint64_t duration_ms)
{
    struct xl_event event = event_of(limiter, XL_EVENT_CREDIT, &subject, duration_ms);

    text_copy(event.rule, sizeof(event.rule), rule->name);
    snprintf(event.text, sizeof(event.text), "%" PRIu64, amount);
    event_append(limiter, &event);
}

void event_log_paced(const struct request_lock *lock, const struct xl_policy *compiled,
                     enum xl_event_kind kind, const struct xl_rule *rule, struct subject subject,
                     uint64_t duration_ms)
{
    struct request_state *state = lock->state;
    const bool is_ban = kind == XL_EVENT_BAN;
    const struct xl_limit *allowance =
        &compiled->rules[is_ban ? XL_RULE_BAN_EVENTS : XL_RULE_REFUSAL_EVENTS].limit;
    struct xl_usage *used = is_ban ? &state->ban_events : &state->refusal_events;
    struct xl_event event =
        event_of(lock->limiter, kind, rule->per_total ? NULL : &subject, duration_ms);

    text_copy(event.rule, sizeof(event.rule), rule->name);
    if (xl_spend(used, allowance, lock->now_ms, 1, 0, false).admitted)
        event_append(lock->limiter, &event);
    else
        state->events_missed++;
}

void event_append(const struct limiter *limiter, struct xl_event *event)
{
    const uint64_t number = __atomic_fetch_add(&limiter->control->next_event, 1, __ATOMIC_RELAXED);
    struct xl_event *place = place_of(limiter, number);

    __atomic_exchange_n(&place->serial, 0, __ATOMIC_SEQ_CST);
    if (!event)
        return;
    event->serial = 0;
    *place = *event;
    __atomic_store_n(&place->serial, number + 1, __ATOMIC_RELEASE);
}

uint64_t event_count(const struct limiter *limiter)
{
    return __atomic_load_n(&limiter->control->next_event, __ATOMIC_ACQUIRE);
}

enum event_state event_read(const struct limiter *limiter, uint64_t number, struct xl_event *event)
{
    const struct xl_event *place = place_of(limiter, number);
    const uint64_t serial = __atomic_load_n(&place->serial, __ATOMIC_ACQUIRE);

    *event = *place;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (serial == number + 1 && __atomic_load_n(&place->serial, __ATOMIC_RELAXED) == serial)
        return EVENT_READ;
    return event_count(limiter) > number + XL_EVENTS ? EVENT_OVERWRITTEN : EVENT_UNFINISHED;
}
