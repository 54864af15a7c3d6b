/* The daemon's handle on the cluster: its clock, and what it tells operators. */
#include "cluster/cluster.h"

#include <inttypes.h>
#include <string.h>

#include "cluster/exchange.h"
#include "cluster/inquiry.h"
#include "kernel/state/cluster.h"

enum {
    JOIN_TICKS = 3,
    LOSS_WARNING_TICKS = 600, /* between warnings */
};

struct cluster {
    struct exchange exchange;
    struct inquiries inquiries;
    struct event *timer;
    uint64_t ticks;
    bool warned;
    uint64_t outages;
    uint64_t losses_told;
    uint64_t quiet_until; /* in ticks */
};

static bool is_well(const struct exchange *exchange)
{
    return exchange_is_working(exchange) && !exchange->strict.overdue &&
           !recount_fault(&exchange->recount);
}

static void tell_status(const struct view *view, enum xl_cluster_state state, const char *fault)
{
    if (view->limiter)
        cluster_status_report(view->limiter, state, fault);
}

/* The first connection gets as long as any attempt does before it counts as an outage. */
static void tell_log(struct cluster *cluster)
{
    const struct exchange *exchange = &cluster->exchange;
    const bool working = exchange_is_working(exchange);

    if (!exchange->rounds && cluster->ticks <= PATIENCE_TICKS + 1)
        return;
    if (working && cluster->warned)
        fputs("connected to Redis\n", stderr);
    if (!working && !cluster->warned) {
        warning("cut off from Redis (%s); this server enforces each limit alone until it is back",
                exchange->connection.fault);
        cluster->outages++;
    }
    cluster->warned = !working;
    if (cluster->losses_told == exchange->strict.losses || cluster->ticks < cluster->quiet_until)
        return;
    warning("Redis lacked spending under strict rules, which is being written back; unless it was "
            "restarted or has failed over, give it more memory");
    cluster->losses_told = exchange->strict.losses;
    cluster->quiet_until = cluster->ticks + LOSS_WARNING_TICKS;
}

static void update_status(const struct exchange *exchange)
{
    if (is_well(exchange))
        tell_status(exchange->view, XL_CLUSTER_CONNECTED, "");
    else if (!exchange_is_working(exchange))
        tell_status(exchange->view, XL_CLUSTER_CUT_OFF, exchange->connection.fault);
    else if (exchange->strict.overdue)
        tell_status(exchange->view, XL_CLUSTER_CUT_OFF, "Redis is slow to answer");
    else
        tell_status(exchange->view, XL_CLUSTER_RESTORING, recount_fault(&exchange->recount));
}

static void on_tick(evutil_socket_t fd, short events, void *argument)
{
    struct cluster *cluster = argument;
    struct exchange *exchange = &cluster->exchange;

    (void)fd;
    (void)events;
    cluster->ticks++;
    view_refresh(exchange->view);
    exchange_tick(exchange);
    inquiries_tick(&cluster->inquiries);
    update_status(exchange);
    tell_log(cluster);
}

void cluster_join(struct cluster *cluster)
{
    const struct exchange *exchange = &cluster->exchange;
    struct event_base *base = exchange->connection.base;

    update_status(exchange);
    while (exchange->view->limiter && (exchange->check != CHECK_DONE || !is_well(exchange)) &&
           exchange->connection.state != CONNECTION_DOWN && cluster->ticks < JOIN_TICKS &&
           !event_base_got_exit(base))
        event_base_loop(base, EVLOOP_ONCE);
    update_status(exchange);
}

enum result cluster_open(struct event_base *base, struct view *view,
                         const struct cluster_options *options, struct cluster **cluster)
{
    struct cluster *opened = allocate(1, sizeof(*opened));
    const enum result result = exchange_open(&opened->exchange, base, view, options);

    if (result != RESULT_OK) {
        exchange_close(&opened->exchange);
        free(opened);
        return result;
    }
    inquiries_open(&opened->inquiries, &opened->exchange);
    opened->timer = event_new(base, -1, EV_PERSIST, on_tick, opened);
    evtimer_add(opened->timer, &(struct timeval){.tv_usec = TICK_MS * 1000L});
    *cluster = opened;
    return RESULT_OK;
}

void cluster_close(struct cluster **cluster)
{
    if (!*cluster)
        return;

    struct exchange *exchange = &(*cluster)->exchange;

    event_free((*cluster)->timer);
    exchange_close(exchange);
    inquiries_close(&(*cluster)->inquiries);
    tell_status(exchange->view, XL_CLUSTER_NONE, "");
    free(*cluster);
    *cluster = NULL;
}

void cluster_ask(struct cluster *cluster, const struct ask *request, uint64_t rules,
                 struct strict_charge charge, strict_callback callback, void *argument)
{
    struct strict *strict = &cluster->exchange.strict;
    const struct xl_policy *compiled = cluster->exchange.view->snapshot.compiled;
    struct strict_key keys[XL_MAX_RULES];
    size_t count = 0;

    /* A client that was just unbanned must find its budget in Redis cleared. */
    exchange_hear_commands(&cluster->exchange);
    shares_follow(&strict->shares);
    for (uint64_t left = rules; left; left &= left - 1) {
        const uint8_t number = (uint8_t)__builtin_ctzll(left);

        if (strict->shares.fingerprints[number])
            keys[count++] =
                shares_key(&strict->shares, number, ask_subject(request, &compiled->rules[number]));
    }
    strict_ask(strict, keys, count, charge, callback, argument);
}

static void print_family(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP xdplimit_cluster_%s %s\n# TYPE xdplimit_cluster_%s %s\n", name, help, name,
            type);
}

static void print_metric(FILE *out, const char *name, uint64_t value, const char *help)
{
    print_family(out, name, strstr(name, "_total") ? "counter" : "gauge", help);
    fprintf(out, "xdplimit_cluster_%s %" PRIu64 "\n", name, value);
}

void cluster_print_metrics(const struct cluster *cluster, FILE *out)
{
    static const char *const outcomes[STRICT_OUTCOMES] = {
        [STRICT_UNKNOWN] = "alone",
        [STRICT_ADMITTED] = "admitted",
        [STRICT_REFUSED] = "refused",
    };
    const struct exchange *exchange = &cluster->exchange;

    print_metric(out, "connected", is_well(exchange),
                 "1 while Redis answers in time and is not known to lack any count.");
    print_metric(out, "outages_total", cluster->outages, "Times that Redis was lost.");
    print_metric(out, "rounds_total", exchange->rounds, "Exchanges with Redis.");
    print_metric(out, "updates_sent_total", exchange->spending.sent,
                 "Reports of what one key spent under one rule, sent to other servers.");
    print_metric(out, "updates_received_total", exchange->spending.received,
                 "Such reports from other servers.");
    print_metric(out, "updates_waiting", exchange->spending.waiting,
                 "Reports that the last round had no room for.");
    print_metric(out, "strict_restored_total", exchange->strict.restored,
                 "Spending under strict rules that was written back to Redis.");
    print_metric(out, "strict_losses_total", exchange->strict.losses,
                 "Times that a strict budget in Redis lacked what this server had admitted.");
    print_family(out, "strict_decisions_total", "counter",
                 "Requests under strict rules: decided by Redis, or by this server alone.");
    for (size_t i = 0; i < STRICT_OUTCOMES; i++)
        fprintf(out, "xdplimit_cluster_strict_decisions_total{outcome=\"%s\"} %" PRIu64 "\n",
                outcomes[i], exchange->strict.outcomes[i]);
}
