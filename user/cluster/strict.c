#include "cluster/strict.h"

#include <inttypes.h>
#include <string.h>

#include "kernel/state/credits.h"

enum {
    STRICT_TIMEOUT_US = 250000,
};

/* The script's reply says whether the cost fits, and then has these for each budget. */
enum {
    AT_REMAINING,
    AT_WAIT,
    AT_WHOLE_IN,
    AT_RESTORED,
    AT_FINDINGS,
    BUDGET_SIZE,
};

/* Lives until Redis answers or the connection ends, which may be long after its timeout. */
struct question {
    struct strict *strict;
    strict_callback callback; /* NULL once called */
    void *argument;
    struct event *timeout;
    uint64_t view_serial;
    uint64_t cost;
    size_t count;
    struct strict_key keys[];
};

static void conclude(struct question *question, struct strict_verdict verdict)
{
    const strict_callback callback = question->callback;

    question->callback = NULL;
    for (size_t i = 0; question->cost && i < question->count; i++)
        shares_release(&question->strict->shares, &question->keys[i], question->cost);
    question->strict->outcomes[verdict.outcome] += question->cost > 0;
    callback(&verdict, question->argument);
}

static void on_timeout(evutil_socket_t fd, short events, void *argument)
{
    struct question *question = argument;

    (void)fd;
    (void)events;
    question->strict->overdue++;
    conclude(question, (struct strict_verdict){.outcome = STRICT_UNKNOWN});
}

static uint64_t figure(const redisReply *reply, size_t budget, size_t at)
{
    return (uint64_t)reply->element[1 + budget * BUDGET_SIZE + at]->integer;
}

static void deliver(struct question *question, const redisReply *reply)
{
    struct strict_budget budgets[XL_MAX_RULES];
    struct strict_verdict verdict = {
        .outcome = reply->element[0]->integer ? STRICT_ADMITTED : STRICT_REFUSED,
        .remaining = UINT64_MAX,
        .budgets = budgets,
    };

    for (size_t i = 0; i < question->count; i++) {
        const uint8_t rule = question->keys[i].rule;
        const struct strict_budget budget = {figure(reply, i, AT_REMAINING),
                                             figure(reply, i, AT_WAIT),
                                             figure(reply, i, AT_WHOLE_IN)};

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
    conclude(question, verdict);
}

static void note_losses(const struct question *question, const redisReply *reply)
{
    for (size_t i = 0; i < question->count; i++) {
        question->strict->restored += figure(reply, i, AT_RESTORED);
        question->strict->losses += !!(figure(reply, i, AT_FINDINGS) & FOUND_LOST);
    }
}

/* After a change of policy it is left undone: Redis will say the same again. */
static void follow_up(const struct question *question, const redisReply *reply)
{
    struct strict *strict = question->strict;
    const struct view *view = strict->shares.view;

    if (!view->limiter || view->serial != question->view_serial)
        return;
    for (size_t i = 0; i < question->count; i++) {
        const struct strict_key *key = &question->keys[i];
        const unsigned findings = (unsigned)figure(reply, i, AT_FINDINGS);

        shares_settle(&strict->shares, key, findings, figure(reply, i, AT_WHOLE_IN));
        if (findings & (FOUND_MISSING | FOUND_LOST) && strict->doubt_count < MOST_DOUBTS)
            strict->doubts[strict->doubt_count++] = (struct spent){
                .fingerprint = strict->shares.fingerprints[key->rule], .subject = key->subject};
    }
}

static void on_reply(const redisReply *reply, void *argument)
{
    AUTO_FREE struct question *question = argument;
    const bool accepted = connection_accepts(question->strict->connection, reply,
                                             is_array(reply, 1 + question->count * BUDGET_SIZE) &&
                                                 holds_only(reply, 0, REDIS_REPLY_INTEGER));

    event_free(question->timeout);
    if (accepted)
        note_losses(question, reply);
    if (!question->callback)
        question->strict->overdue--;
    else if (accepted)
        deliver(question, reply);
    else
        conclude(question, (struct strict_verdict){.outcome = STRICT_UNKNOWN});
    if (accepted)
        follow_up(question, reply);
}

static struct query start_query(const struct strict *strict, const struct strict_key *keys,
                                size_t count)
{
    static const char *const kinds[] = {NAME_STRICT, NAME_SHARES};
    struct query query = connection_script(strict->connection, SCRIPT_STRICT, 2 * count);

    for (const struct strict_key *key = keys; key < keys + count; key++) {
        const struct xl_rule *rule = &strict->shares.view->snapshot.compiled->rules[key->rule];
        char subject[SUBJECT_NAME_SIZE] = "total";
        char name[sizeof(NAME_STRICT) + XL_NAME_SIZE + SENDER_SIZE + SUBJECT_NAME_SIZE];

        if (!rule->per_total)
            subject_name(key->subject, subject);
        for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
            snprintf(name, sizeof(name), "%s%s:%016" PRIx64 ":%s", kinds[i], rule->name,
                     strict->shares.fingerprints[key->rule], subject);
            connection_add_key(strict->connection, &query, name);
        }
    }
    query_add(&query, strict->shares.server);
    return query;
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
    const struct xl_limit *limit = &rule->limit;
    /* The burst as written: the kernel's may be larger, to make up for its coarse clock. */
    const uint64_t size = limit->algorithm == XL_BUCKET
                              ? view->snapshot.written->rules[rule->position].burst
                              : limit->amount;

    query_add(query, limit->period_ms == XL_MONTH_MS ? "month" : algorithms[limit->algorithm]);
    query_add_number(query, limit->amount);
    query_add_number(query, limit->period_ms);
    query_add_number(query, size + credit_of(view->limiter, rule, key->subject).amount);
}

static bool send_question(struct question *question)
{
    const struct strict *strict = question->strict;
    AUTO_QUERY struct query query = start_query(strict, question->keys, question->count);

    query_add_number(&query, question->cost);
    for (size_t i = 0; i < question->count; i++) {
        add_limit(&query, strict->shares.view, &question->keys[i]);
        shares_claim(&strict->shares, &question->keys[i], &query);
    }
    return connection_send(strict->connection, &query, on_reply, question);
}

void strict_ask(struct strict *strict, const struct strict_key *keys, size_t count, uint64_t cost,
                strict_callback callback, void *argument)
{
    struct question *question = allocate(1, sizeof(*question) + count * sizeof(*keys));

    *question = (struct question){strict, callback, argument, NULL, strict->shares.view_serial,
                                  cost,   count};
    memcpy(question->keys, keys, count * sizeof(*keys));
    for (size_t i = 0; cost && i < count; i++)
        shares_hold(&strict->shares, &keys[i], cost);
    if (strict->overdue || !strict->connection->is_proven || !count || !send_question(question)) {
        for (size_t i = 0; cost && i < count; i++)
            shares_note_alone(&strict->shares, &keys[i], cost);
        conclude(question, (struct strict_verdict){.outcome = STRICT_UNKNOWN});
        free(question);
        return;
    }
    /* The loop's idea of the time is that of its last wake, which may be long past. */
    event_base_update_cache_time(strict->connection->base);
    question->timeout = evtimer_new(strict->connection->base, on_timeout, question);
    evtimer_add(question->timeout, &(struct timeval){.tv_usec = STRICT_TIMEOUT_US});
}

void strict_forget(struct strict *strict, struct subject subject)
{
    const struct xl_policy *compiled = strict->shares.view->snapshot.compiled;
    struct strict_key keys[XL_MAX_RULES];
    size_t count = 0;

    shares_follow(&strict->shares);
    for (uint8_t number = 0; number < compiled->rule_count; number++)
        if (strict->shares.fingerprints[number] && rule_counts(&compiled->rules[number], subject))
            keys[count++] = shares_key(&strict->shares, number, subject);
    if (!count)
        return;

    AUTO_QUERY struct query query = start_query(strict, keys, count);

    query_add(&query, "clear");
    connection_send(strict->connection, &query, NULL, NULL);
}
