#include "cluster/inquiry.h"

#include <unistd.h>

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

bool inquiry_take(const struct limiter *limiter, struct inquiry *inquiry)
{
    struct mailbox *mailbox = cluster_mailbox(limiter);
    const uint64_t ticket = word_in(mailbox) >> STAGE_BITS << STAGE_BITS;

    if (!turn(mailbox, ticket | STAGE_ASKED, ticket | STAGE_TAKEN))
        return false;
    *inquiry = mailbox->inquiry;
    return true;
}

void inquiry_answer(const struct limiter *limiter, const struct inquiry *inquiry)
{
    struct mailbox *mailbox = cluster_mailbox(limiter);

    if (word_in(mailbox) != (inquiry->ticket | STAGE_TAKEN))
        return;
    mailbox->inquiry = *inquiry;
    turn(mailbox, inquiry->ticket | STAGE_TAKEN, inquiry->ticket | STAGE_ANSWERED);
}
