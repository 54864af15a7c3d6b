#include "serve/dispatcher.h"

#include "kernel/load/clock.h"
#include "serve/repeats.h"
#include "serve/schedule.h"
#include "util/memory.h"
#include "util/uptime.h"

struct submission {
    struct request request;
    struct caller caller;
    bool has_id;
    struct fingerprint fingerprint;
};

struct dispatcher {
    struct checker checker;
    struct cluster *cluster;
    struct repeats *repeats;
    struct schedule schedule; /* of pending checks, on the limiter's clock */
    uint64_t clock_lead_ms;   /* of the limiter's clock over uptime_ms(), modulo 2^64 */
    struct event *timer;
    size_t held;
    size_t questions;        /* to Redis, with no verdict yet */
    struct schedule delayed; /* when requests that callers hold will leave, by uptime_ms() */
    struct event *turn_end;
    struct submission submissions[MOST_FORESEEN]; /* of this turn of the event loop */
    size_t submission_count;
};

struct pending {
    struct dispatcher *dispatcher;
    struct check check;
    bool has_id;
    struct fingerprint fingerprint;
    struct caller *callers; /* the first, then those that repeated its id */
    size_t caller_count;
};

static void deliver(struct caller caller, const struct reply *reply)
{
    caller.on_reply(caller.argument, reply);
}

static void remember(struct repeat *repeat, const struct reply *reply)
{
    repeat->pending = NULL;
    repeat->reply = reply_duplicate(reply);
    repeat->end_ms = reply->kind == REPLY_UNAVAILABLE ? 0 : uptime_ms() + REPEAT_WINDOW_MS;
}

static void add_caller(struct pending *pending, struct caller caller)
{
    APPEND(pending->callers, pending->caller_count, caller);
    pending->dispatcher->held++;
}

static void finish(struct pending *pending)
{
    struct dispatcher *dispatcher = pending->dispatcher;
    struct repeat *repeat =
        pending->has_id ? repeats_find(dispatcher->repeats, pending->fingerprint, uptime_ms())
                        : NULL;

    if (repeat && repeat->pending == pending)
        remember(repeat, &pending->check.reply);
    dispatcher->held -= pending->caller_count;
    for (size_t i = 0; i < pending->caller_count; i++)
        deliver(pending->callers[i], &pending->check.reply);
    free(pending->callers);
    free(pending);
}

static void release_until(struct dispatcher *dispatcher, uint64_t now_us)
{
    for (struct pending *pending; (pending = schedule_take(&dispatcher->schedule, now_us));)
        finish(pending);
    if (!dispatcher->schedule.count)
        return;

    const struct timeval wait =
        timeval_of_ms((dispatcher->schedule.heap[0].due_us - now_us + 999) / 1000);

    evtimer_add(dispatcher->timer, &wait);
}

static void on_timer(evutil_socket_t fd __attribute__((unused)), short what __attribute__((unused)),
                     void *argument)
{
    struct dispatcher *dispatcher = argument;

    release_until(dispatcher, (uptime_ms() + dispatcher->clock_lead_ms) * 1000);
}

static size_t count_delayed(struct dispatcher *dispatcher)
{
    const uint64_t now_us = uptime_ms() * 1000;

    while (schedule_take(&dispatcher->delayed, now_us))
        continue;
    return dispatcher->delayed.count;
}

static void leave_delay_to_caller(struct dispatcher *dispatcher, struct check *check)
{
    const uint64_t delay_us = xl_excess(check->release_us, check->judgement.now_ms * 1000);

    check->reply.delay_ms = (delay_us + 999) / 1000;
    check->queued = false;
    count_delayed(dispatcher);
    /* Only the times matter, but an item may not be NULL. */
    schedule_add(&dispatcher->delayed, uptime_ms() * 1000 + delay_us, dispatcher);
}

/* Even one that is due goes through the schedule, so as not to overtake others that are. */
static void dispatch(struct pending *pending)
{
    struct dispatcher *dispatcher = pending->dispatcher;
    const uint64_t now_ms = pending->check.judgement.now_ms;

    if (pending->check.queued && pending->check.request.caller_delays)
        leave_delay_to_caller(dispatcher, &pending->check);
    if (!pending->check.queued) {
        finish(pending);
        return;
    }
    dispatcher->clock_lead_ms = now_ms - uptime_ms();
    schedule_add(&dispatcher->schedule, pending->check.release_us, pending);
    release_until(dispatcher, now_ms * 1000);
}

static void on_verdict(const struct strict_verdict *verdict, void *argument)
{
    struct pending *pending = argument;

    pending->dispatcher->questions--;
    check_resume(&pending->dispatcher->checker, &pending->check, *verdict);
    dispatch(pending);
}

static struct strict_charge charge_of(const struct check *check)
{
    const struct request *request = &check->request;

    return request->settles
               ? (struct strict_charge){request->correction, true, check->settlement.unreturned}
               : (struct strict_charge){.amount = (int64_t)request_cost(request)};
}

static void hold(struct dispatcher *dispatcher, const struct check *check, struct repeat *repeat,
                 struct caller caller)
{
    struct pending *pending = allocate(1, sizeof(*pending));

    *pending = (struct pending){.dispatcher = dispatcher, .check = *check, .has_id = repeat};
    add_caller(pending, caller);
    if (repeat) {
        pending->fingerprint = repeat->fingerprint;
        repeat->pending = pending;
    }
    dispatcher->questions += check->strict_rules != 0;
    if (check->strict_rules)
        cluster_ask(dispatcher->cluster, &pending->check.judgement.ask, check->strict_rules,
                    charge_of(check), on_verdict, pending);
    else
        dispatch(pending);
}

static void decide(struct dispatcher *dispatcher, const struct submission *submission)
{
    const struct caller caller = submission->caller;
    struct repeat *repeat = NULL;
    struct check check;

    if (submission->has_id) {
        const struct fingerprint fingerprint = submission->fingerprint;

        repeat = repeats_find(dispatcher->repeats, fingerprint, uptime_ms());
        if (repeat && repeat->pending)
            add_caller(repeat->pending, caller);
        else if (repeat)
            deliver(caller, repeat->reply);
        if (repeat)
            return;
        repeat = repeats_add(dispatcher->repeats, fingerprint);
    }
    check.request = submission->request;
    check.request.cannot_wait = caller.most_held && dispatcher->held >= caller.most_held;
    check_begin(&dispatcher->checker, &check);
    if (check.strict_rules || check.queued) {
        hold(dispatcher, &check, repeat, caller);
        return;
    }
    if (repeat)
        remember(repeat, &check.reply);
    deliver(caller, &check.reply);
}

/* No reply leads straight to another submission. */
static void end_turn(evutil_socket_t fd __attribute__((unused)), short what __attribute__((unused)),
                     void *argument)
{
    struct dispatcher *dispatcher = argument;
    struct request *requests[MOST_FORESEEN] = {0};
    const size_t count = dispatcher->submission_count;

    for (size_t i = 0; i < count; i++)
        requests[i] = &dispatcher->submissions[i].request;
    checks_foresee(&dispatcher->checker, requests, count);
    for (size_t i = 0; i < count; i++)
        decide(dispatcher, &dispatcher->submissions[i]);
    dispatcher->submission_count = 0;
}

void dispatcher_submit(struct dispatcher *dispatcher, const struct request *request, const char *id,
                       struct caller caller)
{
    if (dispatcher->submission_count == MOST_FORESEEN)
        end_turn(-1, 0, dispatcher);
    else if (!dispatcher->submission_count)
        event_active(dispatcher->turn_end, EV_TIMEOUT, 0);
    dispatcher->submissions[dispatcher->submission_count++] = (struct submission){
        *request, caller, id,
        id ? fingerprint_of(dispatcher->repeats, request, id) : (struct fingerprint){{0}}};
}

bool dispatcher_awaits_redis(const struct dispatcher *dispatcher)
{
    return dispatcher->questions;
}

size_t dispatcher_waiting(struct dispatcher *dispatcher)
{
    return dispatcher->held + count_delayed(dispatcher);
}

static void count(void *meter, struct metered metered, bool admitted)
{
    meter_count(meter, metered, admitted, clock_utc_ms() - metered.age_ms);
}

struct dispatcher *dispatcher_new(struct event_base *base, struct view *view, struct meter *meter,
                                  struct cluster *cluster)
{
    struct dispatcher *dispatcher = allocate(1, sizeof(*dispatcher));

    dispatcher->checker = (struct checker){
        .view = view, .has_cluster = cluster, .meter = count, .meter_argument = meter};
    dispatcher->cluster = cluster;
    dispatcher->repeats = repeats_new();
    dispatcher->timer = evtimer_new(base, on_timer, dispatcher);
    dispatcher->turn_end = evtimer_new(base, end_turn, dispatcher);
    return dispatcher;
}

void dispatcher_close(struct dispatcher **dispatcher)
{
    if (!*dispatcher)
        return;
    release_until(*dispatcher, UINT64_MAX);
    schedule_free(&(*dispatcher)->schedule);
    schedule_free(&(*dispatcher)->delayed);
    event_free((*dispatcher)->timer);
    event_free((*dispatcher)->turn_end);
    repeats_free(&(*dispatcher)->repeats);
    free(*dispatcher);
    *dispatcher = NULL;
}
