/* Customers, costs, methods and /quota, at the daemon itself. */
#include "plans.h"

LAB_SUITE(plans);

static const char *body_of(const char *reply)
{
    return strstr(reply, "\r\n\r\n") + 4;
}

static long long remaining(const char *target, const char *headers)
{
    return header_of(get(target, headers), "RateLimit-Remaining");
}

Test(plans, a_cost_is_charged_whole_or_not_at_all)
{
    apply("limit small 10/h requests\nlimit large 100/day requests\n");

    const struct process serve = start_serve();

    ASSERT_COUNT(remaining("/check?cost=7", FROM_CLIENT), 3);

    const char *refusal = get("/check?cost=4", FROM_CLIENT);

    ASSERT_COUNT(status_of(refusal), 429);
    ASSERT_COUNT(header_of(refusal, "RateLimit-Remaining"), 3);
    ASSERT_BETWEEN(header_of(refusal, "Retry-After"), 3400, 3600);
    ASSERT_CONTAINS(refusal, "\"large\";r=93;");
    ASSERT_COUNT(header_of(get("/check?cost=11", FROM_CLIENT), "Retry-After"), 365L * 24 * 3600);
    ASSERT_COUNT(remaining("/check?cost=0", FROM_CLIENT), 3);
    ASSERT_COUNT(status_of(get("/check?cost=3", FROM_CLIENT)), 200);
    ASSERT_COUNT(status_of(get("/check?cost=0", FROM_CLIENT)), 429);
    stop(serve);
    ASSERT_CONTAINS(run("xdplimit usage --state-dir /run/state | tr -s ' '"),
                    "large 2 0 10\n(no key) - small 2 2 10\n");
}

Test(plans, a_bad_parameter_charges_nothing)
{
    static const char *const queries[] = {
        "cost",     "cost=",    "cost=-1",       "cost=1.5",        "cost=+1",
        "cost=1e3", "cost=0x1", "cost=1&cost=1", "cost=1000000001", "cost=18446744073709551617",
        "Cost=1",   "costs=1",  "deny=4030",     "cost=1&x"};

    apply("limit api 1/h requests\n");

    const struct process serve = start_serve();

    for (size_t i = 0; i < ARRAY_SIZE(queries); i++)
        cr_assert(status_of(get(text("/check?%s", queries[i]), FROM_CLIENT)) == 400, "%s",
                  queries[i]);
    ASSERT_COUNT(metric("xdplimit_bad_checks_total"), ARRAY_SIZE(queries));
    ASSERT_COUNT(status_of(get("/check?", FROM_CLIENT)), 200);
    stop(serve);
}

Test(plans, a_costly_request_takes_as_many_turns_in_a_queue)
{
    apply("limit api 10/s requests leaky queue 20\n");

    const struct process serve = start_serve();
    const long long start_ms = now_ms();

    ASSERT_COUNT(status_of(get("/check?cost=8", FROM_CLIENT)), 200);
    ASSERT_COUNT(status_of(get("/check", FROM_CLIENT)), 200);
    cr_assert(now_ms() - start_ms + CLOCK_SLACK_MS >= 800);
    stop(serve);
}

Test(plans, a_bearer_token_is_a_key_only_if_it_is_listed_and_alone)
{
    write_keys();
    apply(PAID_TIER "limit free 100/h requests not from @paid\n"
                    "limit pro 10/h requests from @paid per customer\n");

    const struct process serve = start_serve();
    const char *known = get("/check", FROM_OTHER "authorization: bearer  " ROTATED_KEY "\r\n");
    const char *unknown = get("/check", FROM_CLIENT "Authorization: Bearer a-users-jwt\r\n");

    ASSERT_CONTAINS(known, "X-Customer: Acme\r\nX-Tier: paid\r\n");
    ASSERT_COUNT(remaining("/check", AS_ACME "Authorization: Bearer " ODD_KEY "\r\n"), 8);
    ASSERT_COUNT(header_of(unknown, "RateLimit-Remaining"), 99);
    ASSERT_LACKS(unknown, "X-");
    ASSERT_COUNT(remaining("/check", FROM_CLIENT "Authorization: Basic " ACME_KEY "\r\n"), 98);
    ASSERT_COUNT(remaining("/check", FROM_CLIENT "Authorization: Bearer\r\n"), 97);
    ASSERT_COUNT(
        remaining("/check", FROM_CLIENT "X-Api-Key: x\r\nAuthorization: Bearer " ACME_KEY "\r\n"),
        96);
    stop(serve);
    ASSERT_COUNT(attempt("grep -rqe a-users-jwt -e sk- /run/state").status, 1);
}

Test(plans, the_tier_is_the_one_that_a_rule_took_the_request_by)
{
    write_keys();
    apply("tier basic keys keys.txt\n" PAID_TIER "tier office " OTHER4 "\n"
          "limit all 9/h requests\nlimit staff 9/h requests from @office\n"
          "limit pro 1/h requests from @paid per key route pro\n");

    const struct process serve = start_serve();

    ASSERT_CONTAINS(get("/check", AS_ACME), "X-Tier: basic\r\n");
    ASSERT_CONTAINS(get("/check/pro", AS_ACME), "X-Tier: paid\r\n");
    ASSERT_LACKS(get("/check/pro", AS_ACME), "X-");
    ASSERT_CONTAINS(get("/check-route/other", AS_ACME), "X-Customer: Acme\r\n");
    ASSERT_CONTAINS(get("/check", FROM_OTHER), "t=3600\r\nX-Tier: office\r\n");
    stop(serve);
}

Test(plans, methods_and_lists_of_routes_choose_the_rules)
{
    apply("limit writes 9/h requests not method GET,HEAD\n"
          "limit posts 9/h requests method POST route a,b\nlimit rest 9/h requests not route a\n");

    const struct process serve = start_serve();

    ASSERT_LACKS(get("/check/a", FROM_CLIENT "X-Forwarded-Method: HEAD\r\n"), "RateLimit");
    ASSERT_CONTAINS(get("/check/a", FROM_CLIENT), "Policy: \"writes\";q=9;w=3600\r\n");
    ASSERT_CONTAINS(get("/check-route/b", FROM_CLIENT "X-Forwarded-Method: post\r\n"),
                    "Policy: \"posts\";q=9;w=3600\r\n");
    ASSERT_CONTAINS(get("/check/c", FROM_CLIENT "X-Forwarded-Method: GET\r\n"),
                    "Policy: \"rest\";q=9;w=3600\r\n");
    stop(serve);
}

Test(plans, quota_tells_a_spent_customer_of_the_month_and_charges_nothing)
{
    avoid_midnight();
    write_keys();
    apply(PAID_TIER "limit pro 3/month requests from @paid per customer ban 1h after 2\n"
                    "limit export 5/500ms requests route export\n");

    const struct process serve = start_serve();
    const char *start = "date -u +%Y-%m-01";
    const long end_s = strtol(run("date -ud \"$(%s) + 1 month\" +%%s", start), NULL, 10);
    const long start_s = strtol(run("date -ud $(%s) +%%s", start), NULL, 10);
    const char *fresh = get("/quota", AS_ACME);

    ASSERT_CONTAINS(fresh, "Content-Type: application/json\r\n");
    ASSERT_CONTAINS(fresh, text("RateLimit-Policy: \"pro\";q=3;w=%ld\r\n", end_s - start_s));
    ASSERT_CONTAINS(fresh, "{\"customer\": \"Acme\", \"rules\": [{\"name\": \"pro\", \"limit\": 3, "
                           "\"remaining\": 3, \"reset_seconds\": ");
    ASSERT_BETWEEN(strtol(strrchr(fresh, ' '), NULL, 10) + time(NULL), end_s - 1, end_s + 60);
    ASSERT_COUNT(remaining("/check?cost=3", AS_ACME), 0);
    for (int i = 0; i < 4; i++) {
        const char *spent = get("/quota", AS_ACME);

        ASSERT_COUNT(status_of(spent), 200);
        ASSERT_CONTAINS(spent, "\"remaining\": 0,");
    }
    ASSERT_TEXT(body_of(get("/quota", FROM_CLIENT)), "{\"customer\": null, \"rules\": []}\n");
    ASSERT_CONTAINS(get("/quota/export", FROM_CLIENT), "Policy: \"export\";q=5\r\n");
    ASSERT_CONTAINS(get("/quota", FROM_CLIENT "X-Api-Key: " ODD_KEY "\r\n"),
                    "Müller \\\"{host}\\\" $uri");
    ASSERT_COUNT(status_of(get("/quota", "")), 400);
    ASSERT_COUNT(counter("requests.admitted") + counter("requests.refused"), 1);
    ASSERT_LACKS(run("xdplimit bans"), "Acme");
    stop(serve);
}

Test(plans, the_fields_hold_every_rule_that_a_policy_can_have)
{
    const char *policy = "";

    for (int i = 0; i < 64; i++)
        policy = text("%slimit r%030d 1G/day requests\n", policy, i);
    apply(policy);

    const struct process serve = start_serve();
    const char *reply = get("/check", FROM_CLIENT);

    for (int i = 0; i < 64; i++) {
        ASSERT_CONTAINS(reply, text("\"r%030d\";q=1000000000;w=86400", i));
        ASSERT_CONTAINS(reply, text("\"r%030d\";r=999999999;t=86400", i));
    }
    stop(serve);
}
