#include "cluster/strict.h"

#include <inttypes.h>

#include "kernel/load/clock.h"
#include "kernel/state/credits.h"
#include "util/uptime.h"

/*
 * One call of strict.lua. It takes all the questions of one turn of the event loop, and names each
 * of their budgets once, which spares Redis most of its work under load.
 */

struct question {
    strict_callback callback;
    void *argument;
    uint64_t cost; /* what it adds, and what is held of it meanwhile */
    uint64_t refund;
    bool is_settlement;
    bool may_wait; /* for other servers to write back what Redis has lost */
    size_t first_use;
    size_t count;
};

/* Zero to begin. All its questions are under one policy. */
struct strict_call {
    struct strict_key *keys;
    size_t key_count;
    struct question *questions;
    size_t question_count;
    size_t *uses; /* the questions' keys in a row, by their places in `keys` */
    size_t use_count;
    struct query names;
    struct query limits;
};

struct call_finding {
    uint64_t whole_in_ms;
    uint64_t restored;
    unsigned findings; /* enum finding */
};

enum {
    FIGURES = 3,            /* in the reply, for each key and for each use of one */
    LONGEST_DELAY_MS = 400, /* DOUBT_MS in strict.lua */
};

static void add_names(struct query *query, const struct redis_connection *connection,
                      const struct shares *shares, const struct strict_key *key)
{
    const struct xl_rule *rule = &shares->view->snapshot.compiled->rules[key->rule];
    char subject[SUBJECT_NAME_SIZE] = "total";
    char name[sizeof(NAME_STRICT) + XL_NAME_SIZE + SENDER_SIZE + SUBJECT_NAME_SIZE];

    _Static_assert(sizeof(NAME_STRICT) == sizeof(NAME_SHARES), "one takes the other's place");
    if (!rule->per_total)
        subject_name(key->subject, subject);
    snprintf(name, sizeof(name), NAME_STRICT "%s:%016" PRIx64 ":%s", rule->budget,
             shares->fingerprints[key->rule], subject);
    connection_add_key(connection, query, name);
    __builtin_memcpy(name, NAME_SHARES, sizeof(NAME_SHARES) - 1);
    connection_add_key(connection, query, name);
}

static void add_limit(struct query *query, const struct view *view, const struct strict_key *key)
{
    static const char *const algorithms[] = {
        [XL_SLIDING] = "sliding",
        [XL_FIXED] = "fixed",
        [XL_ANCHORED] = "anchored",
        [XL_BUCKET] = "bucket",
    };
    const struct xl_rule *rule = &view->snapshot.compiled->rules[key->rule];
    const struct xl_limit limit = subject_limit(rule, key->subject);
    /* The burst as written: the kernel's may be larger, to make up for its coarse clock. */
    const uint64_t size =
        rule->has_burst ? view->snapshot.written->rules[rule->position].burst : limit.amount;

    query_add(query, limit.period_ms == XL_MONTH_MS ? "month" : algorithms[limit.algorithm]);
    query_add_number(query, limit.amount ?: 1);
    query_add_number(query, limit.period_ms);
    query_add_number(query, size + credit_of(view->limiter, rule, key->subject).amount);
}

/* A call names each budget once, and so cannot take one under another limit than it has. */
static bool call_can_take(const struct strict_call *call, const struct strict_key *keys,
                          size_t count)
{
    for (const struct strict_key *key = keys; key < keys + count; key++)
        for (const struct strict_key *held = call->keys;
             key->subject.has_amount && held < call->keys + call->key_count; held++)
            if (!strict_key_compare(key, held) &&
                (key->rule != held->rule || key->subject.amount != held->subject.amount))
                return false;
    return true;
}

static void call_add(struct strict_call *call, const struct redis_connection *connection,
                     const struct shares *shares, const struct strict_key *keys,
                     struct question question)
{
    question.first_use = call->use_count;
    APPEND(call->questions, call->question_count, question);
    for (const struct strict_key *key = keys; key < keys + question.count; key++) {
        size_t place = 0;

        while (place < call->key_count && strict_key_compare(key, &call->keys[place]))
            place++;
        APPEND(call->uses, call->use_count, place);
        if (place < call->key_count)
            continue;
        APPEND(call->keys, call->key_count, *key);
        add_names(&call->names, connection, shares, key);
        add_limit(&call->limits, shares->view, key);
        shares_claim(shares, key, &call->limits);
    }
}

/* Takes the words out of the call. */
static struct query call_query(struct strict_call *call, const struct redis_connection *connection,
                               const char *server)
{
    struct query query = connection_script(connection, SCRIPT_STRICT, call->names.count + 1);

    query_take(&query, &call->names);
    connection_add_key(connection, &query, NAME_BANS);
    query_add(&query, server);
    query_take(&query, &call->limits);
    for (size_t i = 0; i < call->question_count; i++) {
        const struct question *question = &call->questions[i];

        query_add_number(&query, question->cost + question->refund);
        if (question->is_settlement)
            query_add(&query, question->refund ? "-" : "+");
        else
            query_add(&query, question->may_wait ? "1" : "0");
        query_add_number(&query, question->count);
        for (size_t use = 0; use < question->count; use++)
            query_add_number(&query, call->uses[question->first_use + use] + 1);
    }
    return query;
}

/* Another call, which forgets what was spent. */
static struct query call_clearing(const struct redis_connection *connection,
                                  const struct shares *shares, const struct strict_key *keys,
                                  size_t count)
{
    struct query query = connection_script(connection, SCRIPT_STRICT, 2 * count);

    for (size_t i = 0; i < count; i++)
        add_names(&query, connection, shares, &keys[i]);
    query_add(&query, shares->server);
    query_add(&query, "clear");
    return query;
}

static bool call_is_answered(const struct strict_call *call, const redisReply *reply)
{
    return is_array(reply, call->question_count + FIGURES * (call->use_count + call->key_count)) &&
           holds_only(reply, 0, REDIS_REPLY_INTEGER);
}

static redisReply *const *answer_to(const struct strict_call *call, const redisReply *reply,
                                    size_t question)
{
    return reply->element + question + FIGURES * call->questions[question].first_use;
}

/* How long a question is put off by such a reply, or 0 if that has its verdict. */
static uint64_t call_delay_ms(const struct strict_call *call, const redisReply *reply,
                              size_t question)
{
    const long long outcome = answer_to(call, reply, question)[0]->integer;

    return outcome > 1 && call->questions[question].may_wait
               ? xl_min((uint64_t)outcome - 1, LONGEST_DELAY_MS)
               : 0;
}

/* From such a reply: the verdict on a question, and what was found of a key. */
static struct strict_verdict call_verdict(const struct strict_call *call, const redisReply *reply,
                                          size_t question,
                                          struct strict_budget budgets[XL_MAX_RULES])
{
    const struct question *asked = &call->questions[question];
    redisReply *const *at = answer_to(call, reply, question);
    struct strict_verdict verdict = {
        .outcome = (*at++)->integer ? STRICT_ADMITTED : STRICT_REFUSED,
        .remaining = UINT64_MAX,
        .budgets = budgets,
    };

    for (size_t use = 0; use < asked->count; use++, at += FIGURES) {
        const uint8_t rule = call->keys[call->uses[asked->first_use + use]].rule;
        const struct strict_budget budget = {at[0]->integer, at[1]->integer, at[2]->integer};

        budgets[rule] = budget;
        verdict.rules |= 1ULL << rule;
        verdict.wait_ms = xl_max(verdict.wait_ms, budget.wait_ms);
        if (budget.remaining < verdict.remaining) {
            verdict.rule = rule;
            verdict.remaining = budget.remaining;
            verdict.whole_in_ms = budget.whole_in_ms;
        }
    }
    verdict.whole_in_ms = xl_max(verdict.whole_in_ms, verdict.wait_ms);
    return verdict;
}

static struct call_finding call_finding(const struct strict_call *call, const redisReply *reply,
                                        size_t key)
{
    redisReply *const *at =
        reply->element + call->question_count + FIGURES * (call->use_count + key);

    return (struct call_finding){at[0]->integer, at[1]->integer, (unsigned)at[2]->integer};
}

static void call_free(struct strict_call *call)
{
    free(call->keys);
    free(call->questions);
    free(call->uses);
    query_free(&call->names);
    query_free(&call->limits);
}

enum {
    STRICT_TIMEOUT_US = 250000,
    RETRY_WAIT_MS = 20,   /* how long a request waits for a connection that it has asked for */
    RETRY_PAUSE_MS = 100, /* requests ask for one at most this often */
    MOST_USES = 64,       /* a call with as many takes no further question */
};

/* Lives until Redis answers or the connection ends, which may be long after its timeout. */
struct batch {
    struct strict *strict;
    struct strict_call call;
    struct event *timeout;
    uint64_t view_serial;
    uint64_t sent_ms;
    bool is_overdue;
};

/* A question that waits for a connection, or for other servers to write their shares back. */
struct postponed {
    LIST_ENTRY(postponed) link;
    struct strict *strict;
    struct event *timer;
    uint64_t view_serial;
    struct question question;
    struct strict_key keys[];
};

static void ask(struct strict *strict, const struct strict_key *keys, struct question question);

static void give(struct strict *strict, const struct question *question,
                 struct strict_verdict verdict)
{
    strict->outcomes[verdict.outcome] += question->cost || question->refund;
    question->callback(&verdict, question->argument);
}

static void resume(evutil_socket_t fd, short events, void *argument)
{
    AUTO_FREE struct postponed *postponed = argument;
    struct strict *strict = postponed->strict;
    const struct view *view = strict->shares.view;

    (void)fd;
    (void)events;
    LIST_REMOVE(postponed, link);
    event_free(postponed->timer);
    for (size_t i = 0; i < postponed->question.count; i++)
        shares_release(&strict->shares, &postponed->keys[i], postponed->question.cost);
    if (view->limiter && view->serial == postponed->view_serial)
        ask(strict, postponed->keys, postponed->question);
    else
        give(strict, &postponed->question, (struct strict_verdict){.outcome = STRICT_UNKNOWN});
}

/* Its cost must be held. */
static void postpone(struct strict *strict, const struct strict_key *keys, struct question question,
                     uint64_t view_serial, uint64_t delay_ms)
{
    struct postponed *postponed = allocate(1, sizeof(*postponed) + question.count * sizeof(*keys));
    const struct timeval delay = timeval_of_ms(delay_ms);

    *postponed = (struct postponed){
        .strict = strict,
        .timer = evtimer_new(strict->connection->base, resume, postponed),
        .view_serial = view_serial,
        .question = question,
    };
    for (size_t i = 0; i < question.count; i++)
        postponed->keys[i] = keys[i];
    LIST_INSERT_HEAD(&strict->postponed, postponed, link);
    evtimer_add(postponed->timer, &delay);
}

static void await_shares(const struct batch *batch, struct question question, uint64_t delay_ms)
{
    struct strict_key keys[XL_MAX_RULES];

    for (size_t use = 0; use < question.count; use++)
        keys[use] = batch->call.keys[batch->call.uses[question.first_use + use]];
    question.may_wait = false;
    postpone(batch->strict, keys, question, batch->view_serial, delay_ms);
}

/* `reply` is NULL if Redis has not decided. */
static void conclude(const struct batch *batch, const redisReply *reply)
{
    const struct strict_call *call = &batch->call;
    struct strict *strict = batch->strict;

    for (size_t i = 0; i < call->question_count; i++) {
        const struct question *question = &call->questions[i];
        const uint64_t delay_ms = reply ? call_delay_ms(call, reply, i) : 0;
        struct strict_budget budgets[XL_MAX_RULES];

        if (delay_ms) {
            await_shares(batch, *question, delay_ms);
            continue;
        }
        for (size_t use = 0; question->cost && use < question->count; use++)
            shares_release(&strict->shares, &call->keys[call->uses[question->first_use + use]],
                           question->cost);
        give(strict, question,
             reply ? call_verdict(call, reply, i, budgets)
                   : (struct strict_verdict){.outcome = STRICT_UNKNOWN});
    }
}

static void on_timeout(evutil_socket_t fd, short events, void *argument)
{
    struct batch *batch = argument;

    (void)fd;
    (void)events;
    batch->is_overdue = true;
    batch->strict->overdue++;
    conclude(batch, NULL);
}

static void note_losses(const struct batch *batch, const redisReply *reply)
{
    for (size_t i = 0; i < batch->call.key_count; i++) {
        const struct call_finding found = call_finding(&batch->call, reply, i);

        batch->strict->restored += found.restored;
        batch->strict->losses += !!(found.findings & FOUND_LOST);
    }
}

/* After a change of policy it is left undone: Redis will say the same again. */
static void follow_up(const struct batch *batch, const redisReply *reply)
{
    struct strict *strict = batch->strict;
    const struct view *view = strict->shares.view;
    const uint64_t age_ms = clock_jiffies_ms() - batch->sent_ms;

    if (!view->limiter || view->serial != batch->view_serial)
        return;
    for (size_t i = 0; i < batch->call.key_count; i++) {
        const struct strict_key *key = &batch->call.keys[i];
        const struct call_finding found = call_finding(&batch->call, reply, i);

        shares_settle(&strict->shares, key, found.findings, found.whole_in_ms, age_ms);
        if (found.findings & (FOUND_MISSING | FOUND_LOST) && strict->doubt_count < MOST_DOUBTS)
            strict->doubts[strict->doubt_count++] =
                (struct spent){.fingerprint = strict->shares.fingerprints[key->rule],
                               .limit = key->subject.amount,
                               .subject = key->subject};
    }
}

static void on_reply(const redisReply *reply, void *argument)
{
    AUTO_FREE struct batch *batch = argument;
    const bool accepted = connection_accepts(batch->strict->connection, reply,
                                             call_is_answered(&batch->call, reply)) &&
                          reply;

    event_free(batch->timeout);
    if (accepted)
        note_losses(batch, reply);
    if (batch->is_overdue)
        batch->strict->overdue--;
    else
        conclude(batch, accepted ? reply : NULL);
    if (accepted)
        follow_up(batch, reply);
    call_free(&batch->call);
}

/* If the connection has ended, the batch stays open until the loop's turn is over. */
static bool send_batch(struct strict *strict)
{
    struct batch *batch = strict->open;

    if (!batch)
        return true;

    AUTO_QUERY struct query query =
        call_query(&batch->call, strict->connection, strict->shares.server);

    if (!connection_send(strict->connection, &query, on_reply, batch))
        return false;
    strict->open = NULL;
    batch->sent_ms = clock_jiffies_ms();
    /* The loop's idea of the time is that of its last wake, which may be long past. */
    event_base_update_cache_time(strict->connection->base);
    evtimer_add(batch->timeout, &(struct timeval){.tv_usec = STRICT_TIMEOUT_US});
    return true;
}

static void end_turn(evutil_socket_t fd, short events, void *argument)
{
    struct strict *strict = argument;
    struct batch *batch = strict->open;

    (void)fd;
    (void)events;
    if (send_batch(strict))
        return;
    strict->open = NULL;
    on_reply(NULL, batch);
}

static bool open_batch(struct strict *strict, const struct strict_key *keys, size_t count)
{
    const struct batch *open = strict->open;

    if (open && open->view_serial == strict->shares.view_serial &&
        open->call.use_count < MOST_USES && call_can_take(&open->call, keys, count))
        return true;
    if (!send_batch(strict))
        return false;
    strict->open = allocate(1, sizeof(*strict->open));
    *strict->open = (struct batch){
        .strict = strict,
        .timeout = evtimer_new(strict->connection->base, on_timeout, strict->open),
        .view_serial = strict->shares.view_serial,
    };
    event_active(strict->turn_end, EV_TIMEOUT, 0);
    return true;
}

static void ask(struct strict *strict, const struct strict_key *keys, struct question question)
{
    if (strict->overdue || !strict->connection->is_proven || !question.count ||
        !open_batch(strict, keys, question.count)) {
        for (size_t i = 0; (question.cost || question.refund) && i < question.count; i++)
            shares_note_alone(&strict->shares, &keys[i],
                              (int64_t)(question.cost - question.refund));
        give(strict, &question, (struct strict_verdict){.outcome = STRICT_UNKNOWN});
        return;
    }
    for (size_t i = 0; question.cost && i < question.count; i++)
        shares_hold(&strict->shares, &keys[i], question.cost);
    call_add(&strict->open->call, strict->connection, &strict->shares, keys, question);
}

static void on_retry(evutil_socket_t fd, short events, void *connection)
{
    (void)fd;
    (void)events;
    connection_retry(connection);
}

/* Redis may be back before the next attempt is due. Returns how long to wait for an early one. */
static uint64_t retry_early(struct strict *strict)
{
    if (strict->connection->is_proven || strict->is_closing)
        return 0;

    const uint64_t now_ms = clock_jiffies_ms();

    if (strict->connection->state == CONNECTION_DOWN &&
        now_ms >= strict->retried_ms + RETRY_PAUSE_MS) {
        strict->retried_ms = now_ms;
        event_active(strict->retry, EV_TIMEOUT, 0);
    }
    return xl_excess(strict->retried_ms + RETRY_WAIT_MS, now_ms);
}

/* The servers that admitted it must not go on refusing by their own count. */
static void pass_on_refund(struct strict *strict, const struct strict_key *key, uint32_t amount)
{
    if (amount && strict->doubt_count < MOST_DOUBTS)
        strict->doubts[strict->doubt_count++] =
            (struct spent){.fingerprint = REFUND_OF(strict->shares.fingerprints[key->rule]),
                           .subject = key->subject,
                           .amount = amount};
}

void strict_ask(struct strict *strict, const struct strict_key *keys, size_t count,
                struct strict_charge charge, strict_callback callback, void *argument)
{
    const uint64_t cost = charge.amount > 0 ? charge.amount : 0;
    const struct question question = {callback,
                                      argument,
                                      cost,
                                      cost - charge.amount,
                                      charge.is_settlement,
                                      .may_wait = cost && !charge.is_settlement,
                                      .count = count};
    const uint64_t delay_ms = cost && count ? retry_early(strict) : 0;

    for (size_t i = 0; i < count; i++)
        pass_on_refund(strict, &keys[i], charge.unreturned);
    if (!delay_ms) {
        ask(strict, keys, question);
        return;
    }
    for (size_t i = 0; i < count; i++)
        shares_hold(&strict->shares, &keys[i], cost);
    postpone(strict, keys, question, strict->shares.view_serial, delay_ms);
}

void strict_forget(struct strict *strict, struct subject subject)
{
    const struct xl_policy *compiled = strict->shares.view->snapshot.compiled;
    struct strict_key keys[XL_MAX_RULES];
    size_t count = 0;

    shares_follow(&strict->shares);
    for (uint8_t number = 0; number < compiled->rule_count; number++)
        if (strict->shares.fingerprints[number] &&
            rule_holds_budget(compiled, &compiled->rules[number]) &&
            rule_counts(&compiled->rules[number], subject))
            keys[count++] = shares_key(&strict->shares, number, subject);
    if (!count)
        return;

    AUTO_QUERY struct query query = call_clearing(strict->connection, &strict->shares, keys, count);

    send_batch(strict);
    connection_send(strict->connection, &query, NULL, NULL);
}

void strict_open(struct strict *strict, struct redis_connection *connection, struct shares shares)
{
    strict->connection = connection;
    strict->shares = shares;
    strict->turn_end = evtimer_new(connection->base, end_turn, strict);
    strict->retry = evtimer_new(connection->base, on_retry, connection);
}

void strict_close(struct strict *strict)
{
    strict->is_closing = true;
    event_free(strict->retry);
    end_turn(-1, 0, strict);
    for (struct postponed *next = LIST_FIRST(&strict->postponed), *postponed; (postponed = next);) {
        next = LIST_NEXT(postponed, link);
        resume(-1, 0, postponed);
    }
    event_free(strict->turn_end);
}
