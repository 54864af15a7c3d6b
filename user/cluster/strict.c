#include "cluster/strict.h"

#include <inttypes.h>

#include "cluster/names.h"

enum {
    STRICT_TIMEOUT_US = 250000,
};

/* The script's reply. */
enum {
    AT_ADMITTED,
    AT_KEY,
    AT_REMAINING,
    AT_WAIT,
    AT_WHOLE_IN,
    REPLY_SIZE,
};

/* Lives until Redis answers or the connection ends, which may be long after its timeout. */
struct question {
    struct strict *strict;
    strict_callback callback; /* NULL once called */
    void *argument;
    struct event *timeout;
    uint8_t numbers[XL_MAX_RULES];
    size_t count;
};

static void conclude(struct question *question, struct strict_verdict verdict)
{
    const strict_callback callback = question->callback;

    question->callback = NULL;
    question->strict->outcomes[verdict.outcome]++;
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

static bool is_verdict(const struct question *question, const redisReply *reply)
{
    return is_array(reply, REPLY_SIZE) && holds_only(reply, 0, REDIS_REPLY_INTEGER) &&
           (uint64_t)reply->element[AT_KEY]->integer - 1 < question->count;
}

static void on_reply(redisAsyncContext *context, void *answer, void *argument)
{
    AUTO_FREE struct question *question = argument;
    const redisReply *reply = answer;
    struct strict_verdict verdict = {.outcome = STRICT_UNKNOWN};

    (void)context;
    event_free(question->timeout);
    if (connection_accepts(question->strict->connection, reply, is_verdict(question, reply)))
        verdict = (struct strict_verdict){
            .outcome = reply->element[AT_ADMITTED]->integer ? STRICT_ADMITTED : STRICT_REFUSED,
            .rule = question->numbers[reply->element[AT_KEY]->integer - 1],
            .remaining = (uint64_t)reply->element[AT_REMAINING]->integer,
            .wait_ms = (uint64_t)reply->element[AT_WAIT]->integer,
            .whole_in_ms = (uint64_t)reply->element[AT_WHOLE_IN]->integer,
        };
    if (question->callback)
        conclude(question, verdict);
    else
        question->strict->overdue--;
}

static void add_key(struct query *query, const struct xl_rule *rule, struct subject subject)
{
    char name[SUBJECT_NAME_SIZE];
    AUTO_FREE char *key =
        format_text(KEY_STRICT "%s:%016" PRIx64 ":%s", rule->name, rule_fingerprint(rule),
                    rule->per_total ? "total" : subject_name(subject, name));

    query_add(query, key);
}

/* The burst as written: the kernel's may be larger, to make up for its coarse clock. */
static void add_limit(struct query *query, const struct view *view, const struct xl_rule *rule)
{
    static const char *const algorithms[] = {
        [XL_SLIDING] = "sliding",
        [XL_FIXED] = "fixed",
        [XL_ANCHORED] = "anchored",
        [XL_BUCKET] = "bucket",
    };

    query_add(query, algorithms[rule->limit.algorithm]);
    query_add_number(query, rule->limit.amount);
    query_add_number(query, rule->limit.period_ms);
    query_add_number(query, view->snapshot.written->rules[rule->position].burst);
}

static bool send_question(struct question *question, const struct view *view,
                          const struct xl_ask *request)
{
    struct redis_connection *connection = question->strict->connection;
    const struct xl_rule *rules = view->snapshot.compiled->rules;
    const struct prefix source = {request->source, request->family, family_bits(request->family)};
    AUTO_QUERY struct query query = connection_script(connection, SCRIPT_STRICT, question->count);

    for (size_t i = 0; i < question->count; i++) {
        const struct xl_rule *rule = &rules[question->numbers[i]];

        add_key(&query, rule,
                subject_under(rule, source, request->has_key ? &request->api_key : NULL));
    }
    for (size_t i = 0; i < question->count; i++)
        add_limit(&query, view, &rules[question->numbers[i]]);
    return connection_send(connection, &query, on_reply, question);
}

void strict_ask(struct strict *strict, const struct view *view, const struct xl_ask *request,
                uint64_t rules, strict_callback callback, void *argument)
{
    struct question *question = allocate(1, sizeof(*question));

    *question = (struct question){.strict = strict, .callback = callback, .argument = argument};
    for (uint8_t number = 0; number < view->snapshot.compiled->rule_count; number++)
        if (rules >> number & 1)
            question->numbers[question->count++] = number;
    if (strict->overdue || !question->count || !send_question(question, view, request)) {
        conclude(question, (struct strict_verdict){.outcome = STRICT_UNKNOWN});
        free(question);
        return;
    }
    /* The loop's idea of the time is that of its last wake, which may be long past. */
    event_base_update_cache_time(strict->connection->base);
    question->timeout = evtimer_new(strict->connection->base, on_timeout, question);
    evtimer_add(question->timeout, &(struct timeval){.tv_usec = STRICT_TIMEOUT_US});
}

void strict_forget(struct strict *strict, const struct view *view, struct subject subject)
{
    const struct xl_policy *compiled = view->snapshot.compiled;
    AUTO_QUERY struct query query = {0};

    query_add(&query, "UNLINK");
    for (const struct xl_rule *rule = compiled->rules;
         rule < compiled->rules + compiled->rule_count; rule++)
        if (rule->sharing == XL_SHARED_STRICT && rule_counts(rule, subject))
            add_key(&query, rule, subject);
    if (query.count > 1)
        connection_send(strict->connection, &query, NULL, NULL);
}
