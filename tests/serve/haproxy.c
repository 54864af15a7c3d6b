/* The shipped script and example in HAProxy, in a chroot and as its own user. */
#include "plans.h"
#include "web.h"

#include <signal.h>

#define FORGED "-H 'X-Customer: Rich' -H 'x_customer: Rich' -H 'X-Tier: gold' "
#define CLOSED "s/admitted unchecked/admitted/\n"

LAB_SUITE(haproxy);

/* SIGUSR1 lets it finish, and nothing of the script's may hold it up. Returns its log. */
static const char *stop_haproxy(struct process haproxy)
{
    MUST(kill(haproxy.pid, SIGUSR1) == 0);

    const struct outcome outcome = process_finish(haproxy);

    ASSERT_COUNT(outcome.status, 0);
    ASSERT_LACKS(outcome.err, "Lua");
    return outcome.err;
}

Test(haproxy, routes_costs_methods_and_denials)
{
    apply("deny " OTHER4 "\nlimit api 15/h requests not method OPTIONS\n"
          "limit login 1/h requests route login\n");

    const struct process serve = start_serve(), haproxy = start_haproxy("");
    const char *first = curl("-H 'X-Real-IP: " OTHER4 "' " HTTP);

    assert_served(first, 14);
    ASSERT_CONTAINS(first, "ratelimit: \"api\";r=14;");
    assert_served(curl("-X OPTIONS " HTTP), -1);
    assert_served(curl("-d a=b " HTTP "/export"), 4);
    assert_served(curl(HTTP "/login"), 0);
    assert_limited(curl(HTTP "/%6cogin"), 1);
    ASSERT_COUNT(status_of(curl(HTTP "/export")), 429);
    ASSERT_COUNT(status_of(curl_from(OTHER4, HTTP).out), 403);
    ASSERT_COUNT(header_of(curl(HTTP "/own-quota?left=1"), "RateLimit-Limit"), 77);
    ASSERT_COUNT(header_of(curl(HTTP "/own-quota?left=50"), "RateLimit-Limit"), 15);
    stop_haproxy(haproxy);
    stop(serve);
}

Test(haproxy, the_backend_learns_the_customer_from_the_daemon_alone)
{
    write_keys();
    apply(PAID_TIER "limit pro 2/h requests from @paid per customer\n");

    const struct process serve = start_serve(), haproxy = start_haproxy("");

    ASSERT_CONTAINS(curl(FORGED HTTP "/who"), "site [] []");
    ASSERT_CONTAINS(curl(FORGED "-H 'X-Api-Key: " ODD_KEY "' " HTTP "/who"),
                    "site [" ODD_LABEL "] [paid]");
    assert_served(curl("-H 'X-Api-Key: " ACME_KEY "' " HTTP), 1);

    const char *served = curl("-H 'Authorization: bearer  " ROTATED_KEY "' " HTTP);
    const char *refused = curl("-H 'X-Api-Key: " ACME_KEY "' " HTTP);

    assert_served(served, 0);
    assert_limited(refused, 2);
    ASSERT_LACKS(served, "Acme");
    ASSERT_LACKS(refused, "Acme");
    stop(serve);
    ASSERT_CONTAINS(curl(FORGED HTTP "/who"), "site [] []");
    stop_haproxy(haproxy);
}

Test(haproxy, no_value_gets_a_request_past_unjudged)
{
    apply("limit api 1/h requests\n");

    const struct process serve = start_serve(),
                         haproxy = start_haproxy("s/int(10) if.*/url_param(cost),url_dec/\n"
                                                 "s/str(login) if.*/url_param(route),url_dec/\n");

    assert_served(curl(HTTP), 0);
    assert_limited(curl(text("-H 'X-Api-Key: %s' " HTTP, repeated("%&", 6000))), 1);
    assert_limited(curl("-H 'X-Api-Key: a&address=" OTHER4 "' " HTTP), 1);
    assert_limited(curl(HTTP "/?route=a%0D%0Aaddress=" OTHER4 "%26cost=0"), 1);
    assert_limited(curl(text("-u '%s:' " HTTP "/login", repeated("&", 6000))), 1);
    ASSERT_COUNT(status_of(curl(HTTP "/?cost=many")), 400);
    stop_haproxy(haproxy);
    stop(serve);
}

Test(haproxy, concurrent_requests_get_exactly_the_limit)
{
    apply("limit api 300/h requests\n");

    const struct process serve = start_serve(),
                         haproxy = start_haproxy("s/^global/&\\n nbthread 4/");

    ASSERT_TEXT(curl("-Z --parallel-immediate '" HTTP "/[1-500]' | grep -c 'HTTP/1.1 200'"),
                "300\n");
    ASSERT_COUNT(counter("requests.refused"), 200);
    stop_haproxy(haproxy);
    stop(serve);
}

Test(haproxy, a_request_after_a_pause_is_charged_once)
{
    apply("limit api 9/h requests\n");

    const struct process serve = start_serve(),
                         haproxy = start_haproxy("s/^global/&\\n nbthread 1/");

    assert_served(curl(HTTP), 8);
    AWAIT(!*run("ss -Htn state established dport = :%d", SERVE_PORT));
    assert_served(curl(HTTP), 7);
    usleep(1050000);
    assert_served(curl(HTTP), 6);
    stop_haproxy(haproxy);
    stop(serve);
}

Test(haproxy, a_queue_holds_its_requests_and_no_others)
{
    apply("limit api 1/5s requests leaky queue 1\n");

    const struct process serve = start_serve(), haproxy = start_haproxy(CLOSED);
    const long long start_ms = now_ms();

    ASSERT_COUNT(status_of(curl(HTTP)), 200);

    const struct process held = start_curl(CLIENT4, HTTP);

    AWAIT(metric(WAITING) == 1);
    ASSERT_COUNT(status_of(curl(HTTP)), 429);
    ASSERT_COUNT(status_of(curl_from(OTHER4, HTTP).out), 200);
    ASSERT_COUNT(status_of(process_finish(held).out), 200);
    cr_assert(now_ms() - start_ms + CLOCK_SLACK_MS >= 5000);
    stop_haproxy(haproxy);
    stop(serve);
}

Test(haproxy, the_site_outlives_a_daemon_that_ends_or_hangs)
{
    const struct process haproxy = start_haproxy("");

    assert_served(curl(HTTP), -1);
    apply("limit api 2/h requests\n");

    struct process serve = start_serve();

    assert_served(curl(HTTP), 1);
    stop(serve);
    serve = start_serve();
    assert_served(curl(HTTP), 0);
    MUST(kill(serve.pid, SIGSTOP) == 0);

    const long long start_ms = now_ms();

    ASSERT_TEXT(curl("'" HTTP "/[1-100]' | grep -c 'HTTP/1.1 200'"), "100\n");
    ASSERT_BETWEEN(now_ms() - start_ms, 900, 10000);
    MUST(kill(serve.pid, SIGCONT) == 0);
    AWAIT(status_of(curl(HTTP)) == 429);
    ASSERT_CONTAINS(stop_haproxy(haproxy), "serve at 127.0.0.1:9464 cannot be reached");
    stop(serve);
}

Test(haproxy, fails_closed_if_told_and_finds_a_daemon_elsewhere)
{
    const struct process haproxy = start_haproxy(CLOSED "s/#setenv/setenv/; s/:9464/:9000/");

    ASSERT_COUNT(status_of(curl(HTTP)), 503);

    const struct process serve = start_server("exec " SERVE " --listen 127.0.0.1:9000", 9000);

    ASSERT_COUNT(status_of(curl(HTTP)), 503);
    apply("limit api 2/h requests\n");
    assert_served(curl(HTTP), 1);
    stop_haproxy(haproxy);
    stop(serve);
}

Test(haproxy, counts_per_subject_and_believes_no_header)
{
    apply("limit login 2/h requests route login per subject\n");

    const struct process serve = start_serve(), haproxy = start_haproxy("");

    assert_served(curl("-u ann:a " HTTP "/login"), 1);
    assert_served(curl_from(OTHER4, "-u ann:b " HTTP "/login").out, 0);
    assert_limited(curl("-u ann:c -H 'X-Subject: bob' " HTTP "/login"), 2);
    assert_served(curl("-u bob:a " HTTP "/login"), 1);
    assert_served(curl("-H 'X-Subject: ann' " HTTP "/login"), 1);
    stop_haproxy(haproxy);
    stop(serve);
}

Test(haproxy, settles_what_the_backend_tells)
{
    apply("limit api 100/h requests\n");

    const struct process serve = start_serve(), haproxy = start_haproxy("");

    assert_served(curl(HTTP "/work?tokens=30"), 99);
    assert_served(curl(HTTP "/export/work?tokens=4"), 60);
    assert_served(curl(HTTP "/work?tokens=many"), 65);
    assert_served(curl(HTTP "/work?tokens=500"), 64);
    ASSERT_COUNT(status_of(curl(HTTP)), 429);
    ASSERT_CONTAINS(stop_haproxy(haproxy), "txn.xdplimit_settle is not a whole number");
    stop(serve);
}
