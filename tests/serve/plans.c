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

#define AS_ANN FROM_CLIENT "X-Subject: ann@example.org\r\n"

static const char *usage(void)
{
    return run("xdplimit usage --state-dir /run/state | tr -s ' '");
}

static struct process reboot(struct process serve)
{
    stop(serve);
    run("xdplimit unload; xdplimit apply " POLICY_FILE);
    serve = start_serve();
    /* It puts the budgets back before it answers. */
    ASSERT_COUNT(status_of(get("/health", "")), 200);
    return serve;
}

Test(plans, a_subject_is_limited_explained_billed_and_pardoned_by_name)
{
    write_keys();
    apply(PAID_TIER "limit users 3/h requests per subject ban 1h after 2\n");

    struct process serve = start_serve();

    ASSERT_COUNT(remaining("/check", AS_ANN), 2);
    ASSERT_COUNT(remaining("/check", FROM_OTHER "x-subject: ann@example.org\r\n"), 1);
    ASSERT_COUNT(remaining("/check", FROM_CLIENT "X-Subject: \r\n"), 2);
    ASSERT_COUNT(remaining("/check?cost=3", FROM_CLIENT "X-Subject: Acme\r\n"), 0);
    ASSERT_COUNT(remaining("/check", FROM_CLIENT "X-Subject: =1+\xff\r\n"), 2);
    ASSERT_COUNT(remaining("/check", text(FROM_CLIENT "X-Subject: %s\r\n", repeated("x", 9000))),
                 2);
    ASSERT_CONTAINS(run("xdplimit top --json"), "\"ann@example.org\"");
    serve = reboot(serve);
    ASSERT_CONTAINS(run("xdplimit explain ann@example.org"), "ann@example.org has 1 of 3 left");
    ASSERT_CONTAINS(run("xdplimit explain --subject Acme"), "Acme has no room under rule users");
    ASSERT_CONTAINS(run("xdplimit explain Acme"), "counted by subject");
    ASSERT_LACKS(attempt("xdplimit explain " ACME_KEY " 2>&1").out, ACME_KEY);
    run("xdplimit credit ann@example.org users 1");
    ASSERT_COUNT(remaining("/check?cost=2", AS_ANN), 0);
    ASSERT_COUNT(status_of(get("/check", AS_ANN)) + status_of(get("/check", AS_ANN)), 2LL * 429);
    ASSERT_CONTAINS(run("xdplimit bans"), "ann@example.org");
    ASSERT_CONTAINS(run("xdplimit events"), "ann@example.org banned");
    run("xdplimit unban --subject ann@example.org; xdplimit unban --customer Acme");
    ASSERT_COUNT(remaining("/quota", AS_ANN), 4);
    ASSERT_COUNT(remaining("/quota", FROM_CLIENT "X-Subject: Acme\r\n"), 0);
    stop(serve);
    ASSERT_CONTAINS(usage(), "ann@example.org - users 3 2 4\n");
    ASSERT_CONTAINS(run("xdplimit usage --state-dir /run/state --csv"), ",'=1+?~");
    ASSERT_TEXT(run("xdplimit usage --state-dir /run/state --customer %s --json | jq -c "
                    "'[.usage[].units]'",
                    repeated("x", 9000)),
                "[1]\n");
}

Test(plans, a_customer_has_its_own_amount_and_keeps_its_spending_on_another_plan)
{
    static const char customers[] = "key,label,plan,quota\n" ACME_KEY ",Acme,%s\n" ODD_KEY
                                    ",Odd,pro,0\n" ROTATED_KEY ",Third,free,\n";

    avoid_midnight();
    write_file("/run/keys.txt", text(customers, "free,"));
    apply("tier free keys keys.txt where plan=free\n"
          "tier paid keys keys.txt where plan=pro amount pro=quota\n"
          "limit free 10/month requests from @free per customer budget plan\n"
          "limit pro 100/month requests from @paid per customer budget plan\n");

    struct process serve = start_serve();

    ASSERT_COUNT(status_of(get("/check", FROM_CLIENT "X-Api-Key: " ODD_KEY "\r\n")), 403);
    ASSERT_CONTAINS(run("xdplimit explain Odd"), "whose limit is 0");
    ASSERT_COUNT(remaining("/check?cost=10", AS_ACME), 0);
    run("xdplimit credit Acme plan 5");
    write_file("/run/keys.txt", text(customers, "pro,"));
    run("xdplimit apply " POLICY_FILE);
    ASSERT_COUNT(remaining("/check", AS_ACME), 94);
    write_file("/run/keys.txt", text(customers, "pro,2k"));
    ASSERT_CONTAINS(run("xdplimit apply " POLICY_FILE), "1 with other amounts");
    ASSERT_CONTAINS(get("/check?cost=89", AS_ACME), "\"pro\";q=2005;");
    serve = reboot(serve);
    ASSERT_CONTAINS(run("xdplimit explain Acme"), "Acme has 1,905 of 2,005 left");
    write_file("/run/keys.txt", text(customers, "free,2k"));
    run("xdplimit apply " POLICY_FILE);
    ASSERT_COUNT(status_of(get("/check", AS_ACME)), 429);
    stop(serve);
    ASSERT_CONTAINS(usage(), "Acme free free 1 1 10\nAcme paid pro 2 0 90\n");
}

Test(plans, a_key_in_several_files_has_the_greatest_of_its_amounts)
{
    write_file("/run/a.txt", ACME_KEY " Acme\n");
    write_file("/run/b.txt", "key,label,quota\n" ACME_KEY ",Acme,20\n");
    write_file("/run/c.txt", "key,label,quota\n" ACME_KEY ",Acme,50\n");
    write_file("/run/d.txt", "key,label,quota\n" ACME_KEY ",Acme,30\n");
    apply("tier paid keys a.txt\ntier paid keys b.txt amount pro=quota\n"
          "limit pro 10/h requests from @paid per customer\n");

    const struct process serve = start_serve();

    ASSERT_COUNT(remaining("/check", AS_ACME), 19);
    run("xdplimit tier team keys /run/c.txt amount pro=quota");
    run("xdplimit tier trial keys /run/d.txt amount pro=quota");
    ASSERT_COUNT(remaining("/check", AS_ACME), 48);
    ASSERT_CONTAINS(run("xdplimit explain Acme"), "Acme has 48 of 50 left");
    stop(serve);
}

Test(plans, a_settled_cost_counts_past_the_limit_and_is_billed)
{
    static const char *const bad[] = {"", "?cost=", "?cost=--1", "?cost=1.5", "?cost=-1000000001"};

    write_keys();
    apply(PAID_TIER
          "limit pro 100/day requests per customer\nlimit chat 9/h requests route chat\n");

    struct process serve = start_serve();

    ASSERT_COUNT(remaining("/check?cost=50", AS_ACME), 50);
    ASSERT_COUNT(status_of(post("/settle?cost=-20", AS_ACME)), 200);
    ASSERT_COUNT(remaining("/check/chat", AS_ACME), 8);
    ASSERT_COUNT(status_of(post("/settle/chat?cost=199", AS_ACME)), 200);
    ASSERT_COUNT(status_of(post("/settle?cost=0", AS_ACME)), 200);
    ASSERT_COUNT(status_of(get("/settle?cost=1", AS_ACME)), 405);
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        ASSERT_COUNT(status_of(post(text("/settle%s", bad[i]), AS_ACME)), 400);
    ASSERT_COUNT(counter("requests.admitted"), 2);
    serve = reboot(serve);
    ASSERT_COUNT(status_of(get("/check", AS_ACME)), 429);
    run("xdplimit credit Acme pro 140");
    ASSERT_COUNT(remaining("/quota", AS_ACME), 10);
    stop(serve);
    ASSERT_CONTAINS(usage(), "Acme paid chat 1 0 200\nAcme paid pro 2 1 230\n");
}

Test(plans, a_credit_with_an_id_is_given_once)
{
    write_keys();
    apply(PAID_TIER "limit pro 100/day requests per customer\n");

    struct process serve = start_serve();

    /* By its first answer, the daemon has told commands of its state folder. */
    ASSERT_COUNT(remaining("/quota", AS_ACME), 100);
    run("for i in 1 2 3 4; do xdplimit credit Acme pro 50 --id \"pay'1\" & done; wait");
    serve = reboot(serve);
    ASSERT_COUNT(remaining("/quota", AS_ACME), 150);
    ASSERT_CONTAINS(run("xdplimit credit Acme pro 50 --id \"pay'1\""), "given before");
    ASSERT_CONTAINS(attempt("xdplimit credit Acme pro 60 --id \"pay'1\"").err, "another credit");
    ASSERT_COUNT(attempt("xdplimit credit Acme pro 60 --id ''").status, 2);
    ASSERT_COUNT(json_integer_at(run("xdplimit credit Acme pro 7 --id pay2 --json"), "total"), 57);
    ASSERT_COUNT(remaining("/quota", AS_ACME), 157);
    stop(serve);
    ASSERT_TEXT(run("xdplimit usage --state-dir /run/state --json | jq -c '[.credits[].id]'"),
                "[\"pay'1\",\"pay2\"]\n");
}
