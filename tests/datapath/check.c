/* The daemon's decisions on requests: the real program, a private limiter and a set clock. */
#include "serve/check.h"

#include "e2e/harness/assertions.h"
#include "harness/translators.h"
#include "kernel/change/commit.h"
#include "kernel/state/counters.h"
#include "kernel/state/hand_bans.h"
#include "policy/grammar/file.h"
#include "policy/model/keys.h"
#include "serve/repeats.h"
#include "serve/schedule.h"
#include "support/privilege.h"
#include "util/memory.h"
#include "util/text.h"

#define CLIENT "192.0.2.7"
#define OTHER  "2001:db8::7"

/* A whole hour of UTC. */
#define START_MS 1800000000000ULL

static struct view view;
static struct checker checker;
static struct check last;
static char metered_lines[512]; /* of the last request */

static void note(void *argument __attribute__((unused)), struct metered metered, bool admitted)
{
    const size_t used = strlen(metered_lines);

    snprintf(metered_lines + used, sizeof(metered_lines) - used, "%s,%s,%s,%s;",
             metered.customer ? metered.customer : "-", metered.tier, metered.rule,
             admitted ? "admitted" : "refused");
}

static void at_ms(uint64_t ms)
{
    view.limiter->control->probe.now_ms = START_MS + ms;
}

static void open_checker(void)
{
    require_privilege();
    cr_assert(limiter_create_private(4096, &view.limiter) == RESULT_OK, "%s", error_message());
    checker = (struct checker){.view = &view, .meter = note};
    at_ms(0);
}

static void close_checker(void)
{
    view_close(&view);
}

TestSuite(check, .init = open_checker, .fini = close_checker);

static int compare_keys(const void *a, const void *b)
{
    return address_compare(((const struct api_key *)a)->digest,
                           ((const struct api_key *)b)->digest);
}

/* The "file" /N holds key-0 to key-(N-1), labelled customer-0 and so on. */
static enum result make_keys(void *state __attribute__((unused)), struct key_list *list)
{
    const size_t count = strtoul(list->path + 1, NULL, 10);

    for (size_t i = 0; i < count; i++) {
        char text[32];
        const size_t length = snprintf(text, sizeof(text), "key-%zu", i);
        struct api_key key = {.digest = key_digest(text, length)};

        snprintf(key.label, sizeof(key.label), "customer-%zu", i);
        APPEND(list->keys, list->count, key);
    }
    qsort(list->keys, list->count, sizeof(*list->keys), compare_keys);
    return RESULT_OK;
}

static void enforce(const char *text)
{
    AUTO_FCLOSE FILE *in = fmemopen((char *)text, strlen(text), "r");
    CLEANUP(policy_free) struct policy *policy = NULL;
    const struct policy_source source = {in, "policy", "/", .loader = {.load_keys = make_keys}};

    cr_assert(policy_read_stream(source, &(struct statement_context){0}, &policy) == RESULT_OK &&
                  policy_commit(view.limiter, policy) == RESULT_OK,
              "%s", error_message());
}

struct asking {
    const char *from; /* CLIENT */
    const char *key;
    const char *route;
    bool cannot_wait;
};

static struct request request_of(struct asking asking)
{
    struct request request = {.has_key = asking.key, .cannot_wait = asking.cannot_wait};

    if (prefix_parse(asking.from ? asking.from : CLIENT, &request.source) != RESULT_OK)
        cr_assert_fail("%s", error_message());
    if (asking.key)
        request.key = key_digest(asking.key, strlen(asking.key));
    text_copy(request.route, sizeof(request.route), asking.route ? asking.route : "");
    return request;
}

/* Like "429 0/2 reset 5 retry 5". */
static const char *last_reply(void)
{
    static const int statuses[] = {[REPLY_UNAVAILABLE] = 503,
                                   [REPLY_ADMITTED] = 200,
                                   [REPLY_LIMITED] = 429,
                                   [REPLY_FORBIDDEN] = 403};
    static char text[128];
    const struct reply *reply = &last.reply;
    int used = snprintf(text, sizeof(text), "%d", statuses[reply->kind]);

    if (reply->has_quota)
        used += snprintf(text + used, sizeof(text) - used, " %lu/%lu reset %lu", reply->remaining,
                         reply->limit, reply->reset_s);
    if (reply->retry_after_s)
        snprintf(text + used, sizeof(text) - used, " retry %lu", reply->retry_after_s);
    return last.strict_rules ? "provisional" : text;
}

static const char *ask_at(uint64_t ms, struct asking asking)
{
    at_ms(ms);
    *metered_lines = '\0';
    last.request = request_of(asking);
    check_begin(&checker, &last);
    return last_reply();
}

#define ASK(ms, ...) ask_at(ms, (struct asking){__VA_ARGS__})

static unsigned admitted_of(unsigned count, struct asking asking)
{
    unsigned admitted = 0;

    for (unsigned i = 0; i < count; i++) {
        ask_at(0, asking);
        admitted += last.reply.kind == REPLY_ADMITTED;
    }
    return admitted;
}

#define ADMITTED(count, ...) admitted_of(count, (struct asking){__VA_ARGS__})

static struct xl_stats totals(void)
{
    struct xl_stats stats;

    cr_assert(stats_read(view.limiter, &stats) == RESULT_OK);
    return stats;
}

Test(check, two_a_minute_sliding)
{
    enforce("limit api 2/min requests");
    ASSERT_TEXT(ASK(10000), "200 1/2 reset 60");
    ASSERT_TEXT(ASK(40000), "200 0/2 reset 60");
    ASSERT_TEXT(ASK(65000), "429 0/2 reset 5 retry 5");
    ASSERT_TEXT(ASK(65000, .from = OTHER), "200 1/2 reset 60");
    ASSERT_TEXT(ASK(69999), "429 0/2 reset 1 retry 1");
    ASSERT_TEXT(ASK(70000), "200 0/2 reset 60");
    ASSERT_TEXT(ASK(70000), "429 0/2 reset 30 retry 30");
}

Test(check, two_a_minute_fixed)
{
    enforce("limit api 2/min requests fixed");
    ASSERT_TEXT(ASK(10000), "200 1/2 reset 50");
    ASSERT_TEXT(ASK(40000), "200 0/2 reset 20");
    ASSERT_TEXT(ASK(54999), "429 0/2 reset 6 retry 6");
    ASSERT_TEXT(ASK(55000), "429 0/2 reset 5 retry 5");
    ASSERT_TEXT(ASK(60000), "200 1/2 reset 60");
}

Test(check, two_a_minute_anchored)
{
    enforce("limit api 2/min requests anchored");
    ASSERT_TEXT(ASK(10000), "200 1/2 reset 60");
    ASSERT_TEXT(ASK(40000), "200 0/2 reset 30");
    ASSERT_TEXT(ASK(65000), "429 0/2 reset 5 retry 5");
    ASSERT_TEXT(ASK(70000), "200 1/2 reset 60");
}

Test(check, two_a_minute_bucket)
{
    enforce("limit api 2/min requests bucket");
    ASSERT_TEXT(ASK(0), "200 1/2 reset 30");
    ASSERT_TEXT(ASK(0), "200 0/2 reset 60");
    ASSERT_TEXT(ASK(25000), "429 0/2 reset 5 retry 5");
    ASSERT_TEXT(ASK(30000), "200 0/2 reset 60");
}

Test(check, two_a_minute_leaky)
{
    enforce("limit api 2/min requests leaky queue 0");
    ASSERT_TEXT(ASK(0), "200 0/2 reset 30");
    ASSERT_TEXT(ASK(25000), "429 0/2 reset 5 retry 5");
    ASSERT_TEXT(ASK(30000), "200 0/2 reset 30");
}

Test(check, a_burst_above_the_rate_is_the_limit_shown)
{
    enforce("limit api 1/s requests bucket burst 10");
    ASSERT_TEXT(ASK(0), "200 9/10 reset 1");
}

Test(check, not_from_takes_keys_and_addresses_out_of_from)
{
    enforce("tier paid keys /10\n"
            "tier paid 198.51.100.9\n"
            "limit free 0/h requests from 198.51.100.0/24 not from @paid\n");
    ASSERT_COUNT(ADMITTED(1, .from = "198.51.100.1"), 0);
    ASSERT_COUNT(ADMITTED(1, .from = "198.51.100.1", .key = "key-1"), 1);
    ASSERT_COUNT(ADMITTED(1, .from = "198.51.100.9"), 1);
}

Test(check, free_calls_beside_a_paid_tier)
{
    enforce("tier paid keys /100000\n"
            "tier paid 198.51.100.0/24\n"
            "limit free 1000/h requests fixed not from @paid\n"
            "limit pro 1500/h requests fixed from @paid per key\n");
    ASSERT_COUNT(ADMITTED(1010, .from = CLIENT), 1000);
    ASSERT_TEXT(ASK(0, .key = "key-100000"), "429 0/1000 reset 3600 retry 3600");
    ASSERT_TEXT(metered_lines, "-,,free,refused;");
    ASSERT_COUNT(
        ADMITTED(700, .key = "key-99999") + ADMITTED(900, .key = "key-99999", .from = OTHER), 1500);
    ASSERT_TEXT(metered_lines, "customer-99999,paid,pro,refused;");
    ASSERT_TEXT(ASK(0, .key = "key-0"), "200 1499/1500 reset 3600");

    /* In the tier by its address, a client gains nothing by inventing keys. */
    ASSERT_TEXT(ASK(0, .from = "198.51.100.9", .key = "a"), "200 1499/1500 reset 3600");
    ASSERT_TEXT(ASK(0, .from = "198.51.100.9", .key = "b"), "200 1498/1500 reset 3600");
    ASSERT_TEXT(metered_lines, "-,paid,pro,admitted;");
}

Test(check, a_new_tier_holds_from_the_next_request)
{
    ASSERT_TEXT(ASK(0), "200");
    ASSERT_TEXT(metered_lines, "-,,,admitted;");
    enforce("tier basic keys /3\ntier paid keys /1\n"
            "limit free 1/h requests not from @paid\nlimit pro 9/h requests from @paid per key\n");
    ASSERT_COUNT(ADMITTED(3, .key = "key-1"), 1);
    ASSERT_TEXT(metered_lines, "customer-1,basic,free,refused;");
    enforce("tier basic keys /3\ntier paid keys /2\n"
            "limit pro 9/h requests from @paid per key\nlimit free 1/h requests not from @paid\n");
    ASSERT_TEXT(ASK(0, .key = "key-1"), "200 8/9 reset 3600");
    ASSERT_TEXT(metered_lines, "customer-1,paid,pro,admitted;");
    ASSERT_TEXT(ASK(0), "429 0/1 reset 3600 retry 3600");
}

Test(check, routes)
{
    enforce("tier staff keys /1\nlimit all 10/min requests\nlimit login 1/h requests route Login\n"
            "limit admin 0/s requests route admin not from @staff\n");
    ASSERT_TEXT(ASK(0, .route = "login"), "200 0/1 reset 3600");
    ASSERT_TEXT(metered_lines, "-,,all,admitted;-,,login,admitted;");
    ASSERT_TEXT(ASK(0, .route = "login"), "429 0/1 reset 3600 retry 3600");
    ASSERT_TEXT(ASK(0, .route = "logi"), "200 8/10 reset 60");
    ASSERT_TEXT(ASK(0, .route = "admin"), "403 0/0 reset 0");
    ASSERT_TEXT(metered_lines, "-,,admin,refused;");
    ASSERT_TEXT(ASK(0, .route = "admin", .key = "key-0"), "200 7/10 reset 60");

    /* Waiting would not open it. */
    ASSERT_COUNT(ADMITTED(9, .from = CLIENT), 7);
    ASSERT_TEXT(ASK(0, .route = "admin"), "403 0/0 reset 0");
}

Test(check, the_wait_is_for_every_rule)
{
    enforce("limit burst 1/s requests\nlimit net 2/h requests per /24,/48\n"
            "limit trial 1/day requests observe\nlimit packets 0/s\n");
    ASSERT_TEXT(ASK(0), "200 0/1 reset 1");
    ASSERT_TEXT(ASK(500), "429 0/1 reset 1 retry 1");
    ASSERT_TEXT(ASK(1000), "200 0/2 reset 3600");
    ASSERT_TEXT(ASK(1500), "429 0/2 reset 3599 retry 3599");
    ASSERT_TEXT(metered_lines, "-,,burst,refused;");
    ASSERT_TEXT(ASK(3600000), "200 0/2 reset 3600");
}

Test(check, the_wait_is_for_bans_too)
{
    enforce("limit login 1/min requests route login ban 10min all after 2");
    ASSERT_TEXT(ASK(0, .route = "login"), "200 0/1 reset 60");
    ASSERT_TEXT(ASK(0, .route = "login"), "429 0/1 reset 60 retry 60");
    ASSERT_TEXT(ASK(0, .route = "login"), "429 0/1 reset 600 retry 600");
    ASSERT_TEXT(ASK(100000, .route = "login"), "429 0/1 reset 500 retry 500");
    ASSERT_TEXT(ASK(100000), "429 0/0 reset 500 retry 500");
    ASSERT_TEXT(metered_lines, "-,,login,refused;");
    ASSERT_TEXT(ASK(600000, .route = "login"), "200 0/1 reset 60");
}

static void ban(const char *prefix, uint64_t end_ms)
{
    struct hand_ban item = {.terms.end_ms = end_ms};

    cr_assert(prefix_parse(prefix, &item.prefix) == RESULT_OK &&
              hand_bans_put(view.limiter, &(struct hand_bans){&item, 1}) == RESULT_OK);
}

Test(check, lists_and_bans_by_hand)
{
    enforce("allow 198.51.100.1\ndeny 198.51.100.0/24\nlimit api 1/min requests\n");
    ASSERT_COUNT(ADMITTED(3, .from = "198.51.100.1"), 3);
    ASSERT_TEXT(ASK(0, .from = "198.51.100.2"), "403 0/0 reset 0");
    ASSERT_TEXT(metered_lines, "-,,,refused;");
    ASSERT_TEXT(ASK(0), "200 0/1 reset 60");
    ban(CLIENT, START_MS + 10000);
    ASSERT_TEXT(ASK(0), "429 0/1 reset 60 retry 60");
    ban("192.0.2.0/24", START_MS + 90000);
    ASSERT_TEXT(ASK(0), "429 0/1 reset 90 retry 90");
    ban("2001:db8::/64", XL_FOREVER);
    ASK(0, .from = OTHER);
    ASSERT_COUNT(last.reply.retry_after_s, RETRY_AFTER_FOREVER_S);
}

Test(check, a_client_behind_a_translator_is_its_ipv4_address)
{
    for (size_t i = 0; i < ARRAY_SIZE(translations); i++) {
        const struct translation *nat = &translations[i];
        AUTO_FREE char *policy = format_text("%s\nlimit api%zu 3/h requests", nat->statement, i);

        enforce(policy);
        ASSERT_TEXT(ASK(0, .from = TRANSLATED_CLIENT), "200 2/3 reset 3600");
        ASSERT_TEXT(ASK(0, .from = nat->client), "200 1/3 reset 3600");
        ASSERT_COUNT(ADMITTED(4, .from = nat->client), 1);
        ASSERT_COUNT(ADMITTED(4, .from = nat->neighbour), 3);
    }
}

Test(check, an_observing_policy_refuses_and_delays_nothing)
{
    enforce("observe\ndeny " OTHER "\nlimit api 1/s requests leaky queue 1\n"
            "limit shut 0/s requests route admin\n");
    for (int i = 0; i < 4; i++) {
        ASSERT_COUNT(ADMITTED(1, .from = CLIENT), 1);
        cr_assert(!last.queued && !last.reply.retry_after_s);
    }
    ASSERT_TEXT(metered_lines, "-,,api,admitted;");
    ASSERT_COUNT(ADMITTED(1, .from = OTHER) + ADMITTED(1, .route = "admin"), 2);
}

static uint64_t release_us(uint64_t ms)
{
    ASK(ms);
    cr_assert(last.queued, "at %lu ms: %s", ms, last_reply());
    return last.release_us - START_MS * 1000;
}

Test(check, a_queue_releases_evenly_however_requests_come)
{
    enforce("limit api 3/s requests leaky queue 3");
    ASSERT_COUNT(release_us(0), 0);
    ASSERT_COUNT(release_us(0), 333333);
    ASSERT_COUNT(release_us(7), 666666);
    ASSERT_COUNT(release_us(300), 1000000);
    ASSERT_TEXT(ASK(333), "429 0/4 reset 1 retry 1");
    cr_assert(!last.queued);
    ASSERT_COUNT(release_us(334), 1333333);
    ASSERT_COUNT(release_us(1500), 1666666);
    ASSERT_COUNT(release_us(5000), 5000000);
}

Test(check, the_slower_of_two_queues_decides)
{
    enforce("limit fast 10/s requests leaky queue 9\n"
            "limit slow 2/s requests leaky queue 9 per total\n");
    ASSERT_COUNT(release_us(0), 0);
    ASSERT_COUNT(release_us(0), 500000);
}

Test(check, a_request_that_cannot_wait_is_refused_uncharged)
{
    const struct asking hurried = {.cannot_wait = true};

    enforce("limit api 1/s requests leaky queue 3");
    ASSERT_TEXT(ask_at(0, hurried), "200 3/4 reset 1");
    ASSERT_TEXT(ask_at(0, hurried), "429 0/4 reset 1 retry 1");
    ASSERT_TEXT(metered_lines, "-,,api,refused;");
    ASSERT_COUNT(release_us(0), 1000000);
    ASSERT_COUNT(totals().requests_admitted, 2);
    ASSERT_COUNT(totals().requests_refused, 1);
}

static const char *redis_says(enum strict_outcome outcome, uint64_t remaining, uint64_t wait_ms)
{
    const uint8_t rule = __builtin_ctzll(last.strict_rules);
    struct strict_budget budgets[XL_MAX_RULES] = {0};

    budgets[rule] = (struct strict_budget){remaining, wait_ms, 9000};
    check_resume(&checker, &last,
                 (struct strict_verdict){.outcome = outcome,
                                         .rule = rule,
                                         .remaining = remaining,
                                         .wait_ms = wait_ms,
                                         .whole_in_ms = 9000,
                                         .rules = outcome == STRICT_UNKNOWN ? 0 : 1ULL << rule,
                                         .budgets = budgets});
    return last_reply();
}

Test(check, redis_has_the_last_word_under_strict_rules)
{
    checker.has_cluster = true;
    enforce("limit here 4/h requests\nlimit pro 10/min requests shared strict\n");
    ASSERT_TEXT(ASK(0), "provisional");
    ASSERT_TEXT(metered_lines, "");
    ASSERT_TEXT(redis_says(STRICT_ADMITTED, 1, 0), "200 1/10 reset 9");
    ASSERT_TEXT(metered_lines, "-,,here,admitted;-,,pro,admitted;");
    ASSERT_TEXT(ASK(0), "provisional");
    ASSERT_TEXT(redis_says(STRICT_REFUSED, 0, 4001), "429 0/10 reset 5 retry 5");
    ASSERT_TEXT(metered_lines, "-,,pro,refused;");
    ASSERT_TEXT(ASK(0), "provisional");
    ASSERT_TEXT(redis_says(STRICT_UNKNOWN, 0, 0), "200 2/4 reset 3600");
    ASSERT_COUNT(totals().requests_admitted, 2);
    ASSERT_COUNT(totals().requests_refused, 1);
}

Test(check, a_verdict_finds_its_rule_in_a_changed_policy)
{
    checker.has_cluster = true;
    enforce("limit pro 10/min requests shared strict\n");
    ASSERT_TEXT(ASK(0), "provisional");
    enforce("limit new 99/min requests\nlimit pro 10/min requests shared strict\n");
    ASSERT_TEXT(redis_says(STRICT_REFUSED, 0, 2000), "429 0/10 reset 2 retry 2");
    ASSERT_TEXT(metered_lines, "-,,pro,refused;");
    ASSERT_TEXT(ASK(0), "provisional");
    enforce("limit new 99/min requests\n");
    ASSERT_TEXT(redis_says(STRICT_REFUSED, 0, 2000), "200 98/99 reset 60");
}

Test(check, without_redis_a_strict_rule_is_local)
{
    enforce("limit pro 2/min requests shared strict\n");
    ASSERT_COUNT(ADMITTED(3, .from = CLIENT), 2);
}

static struct fingerprint print_of(const struct repeats *repeats, unsigned id, struct asking asking)
{
    const struct request request = request_of(asking);
    char text[16];

    snprintf(text, sizeof(text), "%u", id);
    return fingerprint_of(repeats, &request, text);
}

Test(check_repeats, are_of_one_client_key_and_route_and_end)
{
    CLEANUP(repeats_free) struct repeats *repeats = repeats_new();
    const struct asking plain = {0}, others[] = {{.from = OTHER}, {.key = "k"}, {.route = "r"}};

    repeats_add(repeats, print_of(repeats, 0, plain))->end_ms = 5000;
    cr_assert(repeats_find(repeats, print_of(repeats, 0, plain), 4999));
    cr_assert(!repeats_find(repeats, print_of(repeats, 0, plain), 5000));
    cr_assert(!repeats_find(repeats, print_of(repeats, 1, plain), 0));
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        cr_assert(!repeats_find(repeats, print_of(repeats, 0, others[i]), 0));
}

Test(check_repeats, forget_only_the_oldest)
{
    CLEANUP(repeats_free) struct repeats *repeats = repeats_new();
    unsigned found = 0;

    for (uint64_t i = 0; i < REPEATS_KEPT + 10; i++)
        repeats_add(repeats, (struct fingerprint){{i / 3, i}})->end_ms = 1;
    for (uint64_t i = 10; i < REPEATS_KEPT + 10; i++)
        found += repeats_find(repeats, (struct fingerprint){{i / 3, i}}, 0) != NULL;
    ASSERT_COUNT(found, REPEATS_KEPT);
    cr_assert(!repeats_find(repeats, (struct fingerprint){{3, 9}}, 0));
}

Test(check_schedule, goes_by_time_then_arrival)
{
    CLEANUP(schedule_free) struct schedule schedule = {0};
    uint64_t due[500];

    for (size_t i = 0; i < ARRAY_SIZE(due); i++) {
        due[i] = 1 + i * 7919 % 37;
        schedule_add(&schedule, due[i], &due[i]);
    }
    cr_assert(!schedule_take(&schedule, 0));
    for (uint64_t now = 1; now <= 37; now++)
        for (size_t i = 0; i < ARRAY_SIZE(due); i++)
            if (due[i] == now)
                cr_assert(schedule_take(&schedule, now) == &due[i]);
    ASSERT_COUNT(schedule.count, 0);
}
