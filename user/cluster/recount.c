#include "cluster/recount.h"

#include "cluster/spending.h"
#include "kernel/compile/compiled.h"
#include "util/uptime.h"

enum {
    PAUSE_MS = 5, /* between urgent calls, which leaves Redis time for requests */

    /* In one call: about 100 a second. An evicted budget with no request waits for its turn. */
    ROUTINE_BUDGETS = 10,

    /* The work of one step, in empty slots. */
    ROUTINE_EFFORT = 1 << 17,
    URGENT_EFFORT = 1 << 20,
    ENTRY_EFFORT = 32,
};

struct selection {
    struct strict_key keys[MOST_RECOUNTED];
    size_t count;
};

static void step_after(const struct recount *recount, uint64_t pause_ms)
{
    const struct timeval pause = timeval_of_ms(pause_ms);

    evtimer_add(recount->timer, &pause);
}

static void begin_pass(struct recount *recount, enum recount_pass pass)
{
    recount->pass = pass;
    recount->next_slot = 0;
    recount->losses = recount->strict->losses;
    recount->has_missed = false;
    if (pass == PASS_UNSENT)
        recount->decided_alone = recount->strict->outcomes[STRICT_UNKNOWN];
}

/* Redis may go on evicting, so a pass that found a loss is followed by another. */
static void end_pass(struct recount *recount)
{
    const bool is_clean = recount->losses == recount->strict->losses && !recount->has_missed;

    if (!is_clean || (recount->pass == PASS_UNSENT && recount->is_unverified)) {
        begin_pass(recount, PASS_URGENT);
        return;
    }
    recount->has_lost = recount->is_unverified = false;
    if (recount->pass == PASS_URGENT)
        shares_end_inheritance(&recount->strict->shares);
    begin_pass(recount, PASS_ROUTINE);
}

static void consider(const struct shares *shares, uint32_t slot, struct selection *chosen)
{
    const struct limiter *limiter = shares->view->limiter;
    const struct xl_policy *compiled = shares->view->snapshot.compiled;
    const struct xl_entry *entry = ledger_entry(limiter, slot);
    const struct xl_rule *rule = rule_with_ledger_id(compiled, entry->owner >> XL_KEY_ID_SHIFT);

    if (!rule || !(rule_bit(compiled, rule) & shares->kept) || entry->owner & XL_KEY_STRIKES ||
        (entry->owner & XL_KEY_KIND_MASK) == XL_KEY_CREDIT)
        return;

    const struct strict_key key =
        shares_key(shares, (uint8_t)(rule - compiled->rules), subject_of_entry(rule, entry));

    if (ledger_budget(limiter, rule, key.subject, limiter_now_ms(limiter)).whole_in_ms ||
        *ledger_unsent(limiter, slot))
        chosen->keys[chosen->count++] = key;
}

/* The totals, and then the tables of requests, which lie side by side. */
static uint32_t slot_from(const struct recount *recount, uint32_t slot)
{
    const struct limiter *limiter = recount->strict->shares.view->limiter;
    const uint32_t end = ledger_slot_count(limiter);

    if (slot < XL_TOTAL_SLOTS)
        return slot;
    slot = xl_max(slot, ledger_slots(limiter, XL_TABLE_REQUESTS).first ?: end);
    return recount->pass == PASS_UNSENT ? next_unsent(limiter, (struct slots){slot, end}) : slot;
}

static bool is_at_end(const struct recount *recount)
{
    return recount->next_slot >= ledger_slot_count(recount->strict->shares.view->limiter);
}

static void gather(struct recount *recount, struct selection *chosen)
{
    const struct shares *shares = &recount->strict->shares;
    const struct limiter *limiter = shares->view->limiter;
    const uint32_t end = ledger_slot_count(limiter);
    const bool is_routine = recount->pass == PASS_ROUTINE;
    const size_t most = is_routine ? ROUTINE_BUDGETS : MOST_RECOUNTED;
    const size_t most_effort = is_routine ? ROUTINE_EFFORT : URGENT_EFFORT;
    uint32_t slot = recount->next_slot;

    for (size_t effort = 0; slot < end && chosen->count < most && effort < most_effort; effort++) {
        if (slot < XL_TOTAL_SLOTS || ledger_is_used(limiter, slot)) {
            consider(shares, slot, chosen);
            effort += ENTRY_EFFORT;
        }
        if (++slot == XL_TOTAL_SLOTS || recount->pass == PASS_UNSENT)
            slot = slot_from(recount, slot);
    }
    recount->next_slot = slot;
}

static void gather_wanted(struct recount *recount, struct selection *chosen)
{
    const struct xl_policy *compiled = recount->strict->shares.view->snapshot.compiled;

    while (recount->wanted_count && chosen->count < MOST_RECOUNTED) {
        const struct strict_key key = recount->wanted[--recount->wanted_count];

        if (recount->strict->shares.kept >> key.rule & 1 &&
            compiled->rules[key.rule].ledger_id == key.ledger_id)
            chosen->keys[chosen->count++] = key;
    }
}

static bool has_new_loss(const struct recount *recount)
{
    return recount->losses != recount->strict->losses;
}

static bool has_decided_alone(const struct recount *recount)
{
    return recount->decided_alone != recount->strict->outcomes[STRICT_UNKNOWN];
}

static void on_answer(const struct strict_verdict *verdict, void *argument)
{
    struct recount *recount = argument;

    recount->is_waiting = false;
    if (verdict->outcome == STRICT_UNKNOWN) {
        recount->has_missed = true;
        return;
    }
    recount->is_unverified &= recount->pass != PASS_URGENT;
    if (recount->pass != PASS_ROUTINE || recount->wanted_count || has_new_loss(recount))
        step_after(recount, PAUSE_MS);
}

void recount_step(struct recount *recount)
{
    struct strict *strict = recount->strict;
    struct selection chosen = {.count = 0};

    if (!strict->shares.view->limiter)
        return;
    shares_follow(&strict->shares);
    if (recount->edition != strict->shares.edition)
        recount_restart(recount);
    recount->edition = strict->shares.edition;
    if (!strict->shares.kept) {
        recount->has_lost = recount->is_unverified = false;
        begin_pass(recount, PASS_ROUTINE);
    }
    if (recount->is_waiting || !strict->shares.kept || !strict->connection->is_proven ||
        strict->overdue)
        return;
    recount->has_lost |= has_new_loss(recount);
    if (recount->pass == PASS_ROUTINE && has_new_loss(recount))
        begin_pass(recount, PASS_URGENT);
    else if (recount->pass == PASS_ROUTINE && has_decided_alone(recount))
        begin_pass(recount, PASS_UNSENT);
    else if (is_at_end(recount))
        end_pass(recount);
    gather_wanted(recount, &chosen);
    if (!chosen.count)
        gather(recount, &chosen);
    recount->is_waiting = chosen.count;
    if (chosen.count)
        strict_ask(strict, chosen.keys, chosen.count, (struct strict_charge){0}, on_answer,
                   recount);
    else if (recount->pass != PASS_ROUTINE)
        step_after(recount, 0);
}

static void on_timer(evutil_socket_t fd, short events, void *recount)
{
    (void)fd;
    (void)events;
    recount_step(recount);
}

void recount_restart(struct recount *recount)
{
    begin_pass(recount, PASS_UNSENT);
    recount->is_unverified = true;
    step_after(recount, 0);
}

void recount_hear(struct recount *recount, const struct spent *items, size_t count)
{
    struct shares *shares = &recount->strict->shares;
    const struct view *view = shares->view;

    if (!view->limiter)
        return;
    shares_follow(shares);
    for (uint64_t left = shares->kept; left; left &= left - 1) {
        const uint8_t number = (uint8_t)__builtin_ctzll(left);
        const struct xl_rule *rule = &view->snapshot.compiled->rules[number];

        for (const struct spent *item = items;
             rule_holds_budget(view->snapshot.compiled, rule) && item < items + count; item++)
            if (item->fingerprint == shares->fingerprints[number] && !item->amount &&
                recount->wanted_count < MOST_DOUBTS &&
                (rule->per_total || rule_counts(rule, item->subject)) &&
                ledger_find_budget(view->limiter, rule, item->subject, false) != XL_NO_SLOT)
                recount->wanted[recount->wanted_count++] =
                    shares_key(shares, number,
                               subject_with_amount(item->subject, rule->varies ? item->limit : 0));
    }
    if (recount->wanted_count)
        step_after(recount, 0);
}

const char *recount_fault(const struct recount *recount)
{
    if (!recount->strict->shares.kept)
        return NULL;
    if (recount->has_lost || has_new_loss(recount))
        return "Redis has lost some";
    return recount->is_unverified || recount->pass == PASS_UNSENT || has_decided_alone(recount)
               ? "Redis may lack some"
               : NULL;
}

void recount_open(struct recount *recount, struct strict *strict)
{
    recount->strict = strict;
    recount->timer = evtimer_new(strict->connection->base, on_timer, recount);
}

void recount_close(struct recount *recount)
{
    event_free(recount->timer);
}
