/* The daemon's handle on the cluster: its clock, and what it tells operators. */
#include "cluster/cluster.h"

#include <inttypes.h>
#include <string.h>

#include "cluster/exchange.h"
#include "kernel/state/cluster.h"
#include "util/text.h"

enum {
    JOIN_TICKS = 3, /* one to resolve the host, one to connect, and one for the first rounds */
};

struct cluster {
    struct exchange exchange;
    struct event *timer;
    uint64_t ticks;
    bool warned;
    uint64_t outages;
};

static bool is_well(const struct exchange *exchange)
{
    return exchange_is_working(exchange) && !exchange->strict.overdue;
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
}

static void update_status(const struct exchange *exchange)
{
    if (is_well(exchange))
        tell_status(exchange->view, XL_CLUSTER_CONNECTED, "");
    else if (exchange_is_working(exchange))
        tell_status(exchange->view, XL_CLUSTER_CUT_OFF, "Redis is slow to answer");
    else
        tell_status(exchange->view, XL_CLUSTER_CUT_OFF, exchange->connection.fault);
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
    update_status(exchange);
    tell_log(cluster);
}

void cluster_join(struct cluster *cluster)
{
    const struct exchange *exchange = &cluster->exchange;
    struct event_base *base = exchange->connection.base;

    update_status(exchange);
    while (exchange->view->limiter && exchange->check != CHECK_DONE &&
           exchange->connection.state != CONNECTION_DOWN && cluster->ticks < JOIN_TICKS &&
           !event_base_got_exit(base))
        event_base_loop(base, EVLOOP_ONCE);
    update_status(exchange);
}

enum result cluster_open(struct event_base *base, struct view *view, const char *url,
                         struct cluster **cluster)
{
    struct cluster *opened = allocate(1, sizeof(*opened));
    struct exchange *exchange = &opened->exchange;
    const enum result result = connection_open(&exchange->connection, base, url);

    if (result != RESULT_OK) {
        connection_close(&exchange->connection);
        free(opened);
        return result;
    }
    exchange->view = view;
    exchange->strict.connection = &exchange->connection;
    exchange->local = (struct local_bans){&exchange->book, &exchange->strict, .view = view};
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
    connection_close(&exchange->connection);
    tell_status(exchange->view, XL_CLUSTER_NONE, "");
    book_free(&exchange->book);
    free(*cluster);
    *cluster = NULL;
}

void cluster_ask(struct cluster *cluster, const struct xl_ask *request, uint64_t rules,
                 strict_callback callback, void *argument)
{
    /* A client that was just unbanned must find its budget in Redis cleared. */
    exchange_hear_commands(&cluster->exchange);
    strict_ask(&cluster->exchange.strict, cluster->exchange.view, request, rules, callback,
               argument);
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
                 "1 while Redis answers in time, 0 while this server enforces alone.");
    print_metric(out, "outages_total", cluster->outages, "Times that Redis was lost.");
    print_metric(out, "rounds_total", exchange->rounds, "Exchanges with Redis.");
    print_metric(out, "updates_sent_total", exchange->spending.sent,
                 "Reports of what one key spent under one rule, sent to other servers.");
    print_metric(out, "updates_received_total", exchange->spending.received,
                 "Such reports from other servers.");
    print_metric(out, "updates_waiting", exchange->spending.waiting,
                 "Reports that the last round had no room for.");
    print_family(out, "strict_decisions_total", "counter",
                 "Requests under strict rules: decided by Redis, or by this server alone.");
    for (size_t i = 0; i < STRICT_OUTCOMES; i++)
        fprintf(out, "xdplimit_cluster_strict_decisions_total{outcome=\"%s\"} %" PRIu64 "\n",
                outcomes[i], exchange->strict.outcomes[i]);
}
