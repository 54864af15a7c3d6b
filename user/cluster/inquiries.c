#include "cluster/inquiries.h"

#include "kernel/compile/compile.h"

enum {
    QUICK_POLL_US = 2000,
    QUICK_POLLS = 25,
};

static void poll_soon(struct inquiries *inquiries)
{
    inquiries->quick_polls--;
    evtimer_add(inquiries->timer, &(struct timeval){.tv_usec = QUICK_POLL_US});
}

static void on_verdict(const struct strict_verdict *verdict, void *argument)
{
    struct inquiries *inquiries = argument;
    struct inquiry *inquiry = &inquiries->taken;
    const struct limiter *limiter = inquiries->exchange->view->limiter;

    inquiry->is_known = verdict->outcome != STRICT_UNKNOWN;
    inquiry->remaining = verdict->remaining;
    inquiry->wait_ms = verdict->wait_ms;
    inquiry->whole_in_ms = verdict->whole_in_ms;
    if (limiter)
        inquiry_answer(limiter, inquiry);
    inquiries->is_waiting = false;
    inquiries->quick_polls = QUICK_POLLS;
    poll_soon(inquiries);
}

static void ask(struct inquiries *inquiries)
{
    struct strict *strict = &inquiries->exchange->strict;
    const struct xl_policy *compiled = inquiries->exchange->view->snapshot.compiled;
    const struct xl_rule *rule = rule_with_ledger_id(compiled, inquiries->taken.ledger_id);
    const uint8_t number = rule && rule_bit(compiled, rule) ? (uint8_t)(rule - compiled->rules) : 0;

    exchange_hear_commands(inquiries->exchange);
    shares_follow(&strict->shares);

    const struct strict_key key = shares_key(&strict->shares, number, inquiries->taken.subject);
    const bool is_strict =
        key.ledger_id == inquiries->taken.ledger_id && strict->shares.fingerprints[number];

    inquiries->is_waiting = true;
    strict_ask(strict, &key, is_strict, (struct strict_charge){0}, on_verdict, inquiries);
}

void inquiries_tick(struct inquiries *inquiries)
{
    struct view *view = inquiries->exchange->view;

    if (inquiries->is_waiting || !view_refresh(view))
        return;
    if (inquiry_take(view->limiter, &inquiries->taken))
        ask(inquiries);
    else if (inquiries->quick_polls)
        poll_soon(inquiries);
}

static void on_timer(evutil_socket_t fd, short events, void *inquiries)
{
    (void)fd;
    (void)events;
    inquiries_tick(inquiries);
}

void inquiries_open(struct inquiries *inquiries, struct exchange *exchange)
{
    inquiries->exchange = exchange;
    inquiries->timer = evtimer_new(exchange->connection.base, on_timer, inquiries);
}

void inquiries_close(struct inquiries *inquiries)
{
    event_free(inquiries->timer);
}
