#include "kernel/state/droppers.h"

#include "kernel/compile/compiled.h"
#include "kernel/state/counters.h"
#include "kernel/state/events.h"
#include "util/text.h"

/* A guard or a total. */
struct place {
    struct xl_dropper *times; /* NULL if there is none with that number */
    const struct xl_rule *rule;
};

static bool is_watched(const struct xl_policy *compiled, const struct xl_rule *rule)
{
    return rule && ((compiled->pooled | compiled->automatic) & rule_bit(compiled, rule));
}

/* They are numbered by reason, and then by rule. */
static struct place place_numbered(const struct limiter *limiter, const struct xl_policy *compiled,
                                   size_t number)
{
    struct xl_dropper *droppers = limiter->mapped[MAP_DROPPERS].bytes;

    if (number < XL_REASONS)
        return (struct place){xl_is_guard_reason(number) ? &droppers[number] : NULL, NULL};

    const struct xl_rule *rule = &compiled->rules[number - XL_REASONS];

    return (struct place){is_watched(compiled, rule) ? &droppers[XL_REASONS + rule->slot] : NULL,
                          rule};
}

static uint64_t utc_ms_at(const struct limiter *limiter, uint64_t at_ms)
{
    return limiter_utc_ms(limiter) - xl_excess(limiter_now_ms(limiter), at_ms);
}

static bool is_recent(const struct limiter *limiter, uint64_t last_ms)
{
    return last_ms && limiter_now_ms(limiter) < last_ms + XL_DROPPER_PAUSE_MS;
}

void droppers_read(const struct limiter *limiter, const struct xl_policy *compiled,
                   struct droppers *droppers)
{
    droppers->count = 0;
    for (size_t number = 0; number < XL_REASONS + (size_t)compiled->rule_count; number++) {
        const struct place place = place_numbered(limiter, compiled, number);

        if (!place.times)
            continue;

        struct dropper *dropper = &droppers->items[droppers->count++];

        *dropper = (struct dropper){
            .kind = place.rule
                        ? (compiled->pooled & rule_bit(compiled, place.rule) ? "total" : "rule")
                        : "guard",
            .is_dropping = is_recent(limiter, place.times->last_ms),
            .since_utc_ms = utc_ms_at(limiter, place.times->first_ms),
        };
        text_copy(dropper->name, sizeof(dropper->name),
                  place.rule ? place.rule->name : reason_name(number));
    }
}

/* `rule` is NULL for a guard. A duration of 0 is a beginning. */
static void log_flood(const struct limiter *limiter, const struct xl_rule *rule,
                      enum xl_reason reason, uint64_t at_ms, uint64_t duration_ms)
{
    struct xl_event event = {
        .kind = XL_EVENT_FLOOD,
        .utc_ms = utc_ms_at(limiter, at_ms),
        .duration_ms = duration_ms,
        .reason = rule ? XL_REASON_LIMIT : reason,
    };

    text_copy(event.rule, sizeof(event.rule), rule ? rule->name : "");
    event_append(limiter, &event);
}

static void log_end(const struct limiter *limiter, const struct xl_rule *rule,
                    enum xl_reason reason, struct xl_dropper dropper)
{
    log_flood(limiter, rule, reason, dropper.last_ms,
              xl_excess(dropper.last_ms, dropper.first_ms) ?: 1);
}

void droppers_settle(const struct limiter *limiter, const struct xl_policy *compiled,
                     const struct xl_policy *next)
{
    for (size_t number = 0; number < XL_REASONS + (size_t)compiled->rule_count; number++) {
        const struct place place = place_numbered(limiter, compiled, number);
        struct xl_dropper was = place.times ? *place.times : (struct xl_dropper){0};

        if (!was.last_ms || (is_recent(limiter, was.last_ms) &&
                             (!place.rule || is_watched(next, rule_with_id(next, place.rule->id)))))
            continue;
        if (__atomic_compare_exchange_n(&place.times->last_ms, &was.last_ms, 0, false,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            log_end(limiter, place.rule, number, was);
    }
}

void dropper_note(const struct limiter *limiter, const struct xl_policy *compiled,
                  const struct xl_rule *rule, uint64_t now_ms)
{
    if (!is_watched(compiled, rule))
        return;

    struct xl_dropper *droppers = limiter->mapped[MAP_DROPPERS].bytes;
    struct xl_dropper *dropper = &droppers[XL_REASONS + rule->slot];
    struct xl_dropper was = *dropper;

    if (now_ms < was.last_ms + XL_DROPPER_STEP_MS ||
        !__atomic_compare_exchange_n(&dropper->last_ms, &was.last_ms, now_ms, false,
                                     __ATOMIC_RELAXED, __ATOMIC_RELAXED) ||
        (was.last_ms && now_ms < was.last_ms + XL_DROPPER_PAUSE_MS))
        return;
    if (was.last_ms)
        log_end(limiter, rule, XL_REASON_LIMIT, was);
    dropper->first_ms = now_ms;
    log_flood(limiter, rule, XL_REASON_LIMIT, now_ms, 0);
}
