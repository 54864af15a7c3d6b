#include "cluster/inquiry.h"

#include <unistd.h>

#include "cluster/exchange.h"
#include "kernel/compile/compiled.h"
#include "kernel/state/cluster.h"

enum {
    INQUIRY_MS = 1000,
    POLL_US = 1000,
};

/* The mailbox's first word is a deadline << STAGE_BITS | a stage. Past its deadline, it is free. */
enum stage {
    STAGE_RESERVED,
    STAGE_ASKED,
    STAGE_TAKEN,
    STAGE_ANSWERED,
    STAGE_BITS = 2,
};

struct mailbox {
    uint64_t word;
    struct inquiry inquiry;
};

_Static_assert(sizeof(struct mailbox) <= sizeof(((struct xl_control *)NULL)->cluster_mailbox),
               "the control block has room");

static uint64_t word_in(const struct mailbox *mailbox)
{
    return __atomic_load_n(&mailbox->word, __ATOMIC_ACQUIRE);
}

static bool turn(struct mailbox *mailbox, uint64_t from, uint64_t to)
{
    return __atomic_compare_exchange_n(&mailbox->word, &from, to, false, __ATOMIC_ACQ_REL,
                                       __ATOMIC_RELAXED);
}

static bool reserve(struct mailbox *mailbox, uint64_t ticket, uint64_t now_ms)
{
    const uint64_t word = word_in(mailbox);

    return word >> STAGE_BITS < now_ms && turn(mailbox, word, ticket | STAGE_RESERVED);
}

static bool wait_more(const struct limiter *limiter, uint64_t ticket)
{
    usleep(POLL_US);
    return limiter_now_ms(limiter) < ticket >> STAGE_BITS;
}

bool inquiry_ask(const struct limiter *limiter, const struct xl_rule *rule, struct subject subject,
                 struct budget *budget)
{
    const enum xl_cluster_state state = cluster_status(limiter).state;
    const uint64_t ticket = (limiter_now_ms(limiter) + INQUIRY_MS) << STAGE_BITS;
    struct mailbox *mailbox = cluster_mailbox(limiter);

    if (state == XL_CLUSTER_NONE || state == XL_CLUSTER_CUT_OFF)
        return false;
    while (!reserve(mailbox, ticket, limiter_now_ms(limiter)))
        if (!wait_more(limiter, ticket))
            return false;
    mailbox->inquiry = (struct inquiry){ticket, subject, .ledger_id = rule->ledger_id};
    turn(mailbox, ticket | STAGE_RESERVED, ticket | STAGE_ASKED);
    while (word_in(mailbox) != (ticket | STAGE_ANSWERED))
        if (!wait_more(limiter, ticket))
            return false;

    const struct inquiry answer = mailbox->inquiry;

    if (!turn(mailbox, ticket | STAGE_ANSWERED, 0) || !answer.is_known)
        return false;
    budget->remaining = answer.remaining;
    budget->wait_ms = answer.wait_ms;
    budget->whole_in_ms = answer.whole_in_ms;
    budget->usage.spent = xl_excess(budget->limit, answer.remaining);
    budget->tracked |= answer.whole_in_ms > 0;
    return true;
}

/* For `serve`. It fills in the rest of what it has taken. */
static bool inquiry_take(const struct limiter *limiter, struct inquiry *inquiry)
{
    struct mailbox *mailbox = cluster_mailbox(limiter);
    const uint64_t ticket = word_in(mailbox) >> STAGE_BITS << STAGE_BITS;

    if (!turn(mailbox, ticket | STAGE_ASKED, ticket | STAGE_TAKEN))
        return false;
    *inquiry = mailbox->inquiry;
    return true;
}

static void inquiry_answer(const struct limiter *limiter, const struct inquiry *inquiry)
{
    struct mailbox *mailbox = cluster_mailbox(limiter);

    if (word_in(mailbox) != (inquiry->ticket | STAGE_TAKEN))
        return;
    mailbox->inquiry = *inquiry;
    turn(mailbox, inquiry->ticket | STAGE_TAKEN, inquiry->ticket | STAGE_ANSWERED);
}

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
