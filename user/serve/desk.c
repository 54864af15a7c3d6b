#include "serve/desk.h"

#include "kernel/clock.h"
#include "serve/repeats.h"
#include "serve/schedule.h"
#include "serve/uptime.h"
#include "util/memory.h"

struct desk {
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
    struct desk *desk;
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
    pending->desk->waiting++;
}

static void finish(struct pending *pending)
{
    struct desk *desk = pending->desk;
    struct repeat *repeat =
        pending->has_id ? repeats_find(desk->repeats, pending->fingerprint, uptime_ms()) : NULL;

    if (repeat && repeat->pending == pending)
        remember(repeat, &pending->check.reply);
    desk->waiting -= pending->caller_count;
    for (size_t i = 0; i < pending->caller_count; i++)
        desk->deliver(pending->callers[i], &pending->check.reply);
    free(pending->callers);
    free(pending);
}

static void release_until(struct desk *desk, uint64_t now_us)
{
    for (struct pending *pending; (pending = schedule_take(&desk->schedule, now_us));)
        finish(pending);
    if (!desk->schedule.count)
        return;

    const struct timeval wait =
        timeval_of_ms((desk->schedule.heap[0].due_us - now_us + 999) / 1000);

    evtimer_add(desk->timer, &wait);
}

static void on_timer(evutil_socket_t fd __attribute__((unused)), short what __attribute__((unused)),
                     void *argument)
{
    struct desk *desk = argument;

    release_until(desk, (uptime_ms() + desk->clock_lead_ms) * 1000);
}

/* Even one that is due goes through the schedule, so as not to overtake others that are. */
static void dispatch(struct pending *pending)
{
    struct desk *desk = pending->desk;
    const uint64_t now_ms = pending->check.exchange.answer.now_ms;

    if (!pending->check.queued) {
        finish(pending);
        return;
    }
    desk->clock_lead_ms = now_ms - uptime_ms();
    schedule_add(&desk->schedule, pending->check.release_us, pending);
    release_until(desk, now_ms * 1000);
}

static void on_verdict(const struct strict_verdict *verdict, void *argument)
{
    struct pending *pending = argument;

    check_settle(&pending->desk->checker, &pending->check, *verdict);
    dispatch(pending);
}

static void hold(struct desk *desk, const struct check *check, struct repeat *repeat, void *caller)
{
    struct pending *pending = allocate(1, sizeof(*pending));

    *pending = (struct pending){.desk = desk, .check = *check, .has_id = repeat};
    add_caller(pending, caller);
    if (repeat) {
        pending->fingerprint = repeat->fingerprint;
        repeat->pending = pending;
    }
    if (check->strict_rules)
        cluster_ask(desk->cluster, &pending->check.exchange.ask, check->strict_rules, on_verdict,
                    pending);
    else
        dispatch(pending);
}

void desk_submit(struct desk *desk, const struct request *request, const char *id, void *caller)
{
    struct repeat *repeat = NULL;
    struct check check;

    if (id) {
        const struct fingerprint fingerprint = fingerprint_of(desk->repeats, request, id);

        repeat = repeats_find(desk->repeats, fingerprint, uptime_ms());
        if (repeat && repeat->pending)
            add_caller(repeat->pending, caller);
        else if (repeat)
            desk->deliver(caller, &repeat->reply);
        if (repeat)
            return;
        repeat = repeats_add(desk->repeats, fingerprint);
    }
    check.request = *request;
    check_begin(&desk->checker, &check);
    if (check.strict_rules || check.queued) {
        hold(desk, &check, repeat, caller);
        return;
    }
    if (repeat)
        remember(repeat, &check.reply);
    desk->deliver(caller, &check.reply);
}

size_t desk_waiting(const struct desk *desk)
{
    return desk->waiting;
}

static void count(void *meter, struct metered metered, bool admitted)
{
    meter_count(meter, metered, admitted, clock_utc_ms());
}

struct desk *desk_new(struct event_base *base, struct view *view, struct meter *meter,
                      struct cluster *cluster, reply_callback deliver)
{
    struct desk *desk = allocate(1, sizeof(*desk));

    desk->checker = (struct checker){
        .view = view, .has_cluster = cluster, .meter = count, .meter_argument = meter};
    desk->cluster = cluster;
    desk->deliver = deliver;
    desk->repeats = repeats_new();
    desk->timer = evtimer_new(base, on_timer, desk);
    return desk;
}

void desk_close(struct desk **desk)
{
    if (!*desk)
        return;
    release_until(*desk, UINT64_MAX);
    schedule_free(&(*desk)->schedule);
    event_free((*desk)->timer);
    repeats_free(&(*desk)->repeats);
    free(*desk);
    *desk = NULL;
}
