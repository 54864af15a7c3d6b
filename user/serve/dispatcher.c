#include "serve/dispatcher.h"

#include "kernel/clock.h"
#include "serve/repeats.h"
#include "serve/schedule.h"
#include "util/memory.h"
#include "util/uptime.h"

struct dispatcher {
    struct checker checker;
    struct cluster *cluster;
    reply_callback deliver;
    struct repeats *repeats;
    struct schedule schedule; /* of pending checks, on the limiter's clock */
    uint64_t clock_lead_ms;   /* of the limiter's clock over uptime_ms(), modulo 2^64 */
    struct event *timer;
    size_t waiting;
};

struct pending {
    struct dispatcher *dispatcher;
    struct check check;
    bool has_id;
    struct fingerprint fingerprint;
    void **callers; /* the first, then those that repeated its id */
    size_t caller_count;
};

static void remember(struct repeat *repeat, const struct reply *reply)
{
    repeat->pending = NULL;
    repeat->reply = *reply;
    repeat->end_ms = reply->kind == REPLY_UNAVAILABLE ? 0 : uptime_ms() + REPEAT_WINDOW_MS;
}

static void add_caller(struct pending *pending, void *caller)
{
    APPEND(pending->callers, pending->caller_count, caller);
    pending->dispatcher->waiting++;
}

static void finish(struct pending *pending)
{
    struct dispatcher *dispatcher = pending->dispatcher;
    struct repeat *repeat =
        pending->has_id ? repeats_find(dispatcher->repeats, pending->fingerprint, uptime_ms())
                        : NULL;

    if (repeat && repeat->pending == pending)
        remember(repeat, &pending->check.reply);
    dispatcher->waiting -= pending->caller_count;
    for (size_t i = 0; i < pending->caller_count; i++)
        dispatcher->deliver(pending->callers[i], &pending->check.reply);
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

/* Even one that is due goes through the schedule, so as not to overtake others that are. */
static void dispatch(struct pending *pending)
{
    struct dispatcher *dispatcher = pending->dispatcher;
    const uint64_t now_ms = pending->check.exchange.answer.now_ms;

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

    check_settle(&pending->dispatcher->checker, &pending->check, *verdict);
    dispatch(pending);
}

static void hold(struct dispatcher *dispatcher, const struct check *check, struct repeat *repeat,
                 void *caller)
{
    struct pending *pending = allocate(1, sizeof(*pending));

    *pending = (struct pending){.dispatcher = dispatcher, .check = *check, .has_id = repeat};
    add_caller(pending, caller);
    if (repeat) {
        pending->fingerprint = repeat->fingerprint;
        repeat->pending = pending;
    }
    if (check->strict_rules)
        cluster_ask(dispatcher->cluster, &pending->check.exchange.ask, check->strict_rules,
                    on_verdict, pending);
    else
        dispatch(pending);
}

void dispatcher_submit(struct dispatcher *dispatcher, const struct request *request, const char *id,
                       void *caller)
{
    struct repeat *repeat = NULL;
    struct check check;

    if (id) {
        const struct fingerprint fingerprint = fingerprint_of(dispatcher->repeats, request, id);

        repeat = repeats_find(dispatcher->repeats, fingerprint, uptime_ms());
        if (repeat && repeat->pending)
            add_caller(repeat->pending, caller);
        else if (repeat)
            dispatcher->deliver(caller, &repeat->reply);
        if (repeat)
            return;
        repeat = repeats_add(dispatcher->repeats, fingerprint);
    }
    check.request = *request;
    check_begin(&dispatcher->checker, &check);
    if (check.strict_rules || check.queued) {
        hold(dispatcher, &check, repeat, caller);
        return;
    }
    if (repeat)
        remember(repeat, &check.reply);
    dispatcher->deliver(caller, &check.reply);
}

size_t dispatcher_waiting(const struct dispatcher *dispatcher)
{
    return dispatcher->waiting;
}

static void count(void *meter, struct metered metered, bool admitted)
{
    meter_count(meter, metered, admitted, clock_utc_ms());
}

struct dispatcher *dispatcher_new(struct event_base *base, struct view *view, struct meter *meter,
                                  struct cluster *cluster, reply_callback deliver)
{
    struct dispatcher *dispatcher = allocate(1, sizeof(*dispatcher));

    dispatcher->checker = (struct checker){
        .view = view, .has_cluster = cluster, .meter = count, .meter_argument = meter};
    dispatcher->cluster = cluster;
    dispatcher->deliver = deliver;
    dispatcher->repeats = repeats_new();
    dispatcher->timer = evtimer_new(base, on_timer, dispatcher);
    return dispatcher;
}

void dispatcher_close(struct dispatcher **dispatcher)
{
    if (!*dispatcher)
        return;
    release_until(*dispatcher, UINT64_MAX);
    schedule_free(&(*dispatcher)->schedule);
    event_free((*dispatcher)->timer);
    repeats_free(&(*dispatcher)->repeats);
    free(*dispatcher);
    *dispatcher = NULL;
}
