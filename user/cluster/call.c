#include "cluster/call.h"

#include <inttypes.h>

#include "kernel/state/credits.h"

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

bool call_can_take(const struct strict_call *call, const struct strict_key *keys, size_t count)
{
    for (const struct strict_key *key = keys; key < keys + count; key++)
        for (const struct strict_key *held = call->keys;
             key->subject.has_amount && held < call->keys + call->key_count; held++)
            if (!strict_key_compare(key, held) &&
                (key->rule != held->rule || key->subject.amount != held->subject.amount))
                return false;
    return true;
}

void call_add(struct strict_call *call, const struct redis_connection *connection,
              const struct shares *shares, const struct strict_key *keys, struct question question)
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

struct query call_query(struct strict_call *call, const struct redis_connection *connection,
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

struct query call_clearing(const struct redis_connection *connection, const struct shares *shares,
                           const struct strict_key *keys, size_t count)
{
    struct query query = connection_script(connection, SCRIPT_STRICT, 2 * count);

    for (size_t i = 0; i < count; i++)
        add_names(&query, connection, shares, &keys[i]);
    query_add(&query, shares->server);
    query_add(&query, "clear");
    return query;
}

bool call_is_answered(const struct strict_call *call, const redisReply *reply)
{
    return is_array(reply, call->question_count + FIGURES * (call->use_count + call->key_count)) &&
           holds_only(reply, 0, REDIS_REPLY_INTEGER);
}

static redisReply *const *answer_to(const struct strict_call *call, const redisReply *reply,
                                    size_t question)
{
    return reply->element + question + FIGURES * call->questions[question].first_use;
}

uint64_t call_delay_ms(const struct strict_call *call, const redisReply *reply, size_t question)
{
    const long long outcome = answer_to(call, reply, question)[0]->integer;

    return outcome > 1 && call->questions[question].may_wait
               ? xl_min((uint64_t)outcome - 1, LONGEST_DELAY_MS)
               : 0;
}

struct strict_verdict call_verdict(const struct strict_call *call, const redisReply *reply,
                                   size_t question, struct strict_budget budgets[XL_MAX_RULES])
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

struct call_finding call_finding(const struct strict_call *call, const redisReply *reply,
                                 size_t key)
{
    redisReply *const *at =
        reply->element + call->question_count + FIGURES * (call->use_count + key);

    return (struct call_finding){at[0]->integer, at[1]->integer, (unsigned)at[2]->integer};
}

void call_free(struct strict_call *call)
{
    free(call->keys);
    free(call->questions);
    free(call->uses);
    query_free(&call->names);
    query_free(&call->limits);
}
