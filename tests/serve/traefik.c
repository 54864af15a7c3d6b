/* The shipped middlewares in Traefik. It gives clients the quota only with a refusal. */
#include "web.h"

#define ROUTER(name, path, middlewares)                                                            \
    "    " name ": {rule: 'PathPrefix(`" path "`)', service: app, middlewares: [" middlewares "]}" \
    "\n"
#define SITE "  routers:\n" ROUTER("site", "/", "xdplimit@file")

LAB_SUITE(traefik);

Test(traefik, each_request_is_charged_to_its_true_address)
{
    write_file("/run/keys.txt", "paid-key-0123456789 acme\n");
    apply("allow " SERVER4 "\ndeny " OTHER4 "\ntier paid keys keys.txt\n"
          "limit free 3/h requests not from @paid\nlimit pro 1/h requests from @paid per key\n");

    const struct process traefik = start_traefik(SITE), serve = start_serve();

    assert_served(curl("-H 'X-Request-Id: a' " HTTP), -1);
    assert_served(curl("-H 'X-Request-Id: a' -H 'X-Real-IP: " SERVER4 "' " HTTPS), -1);
    assert_served(curl("-H 'X-Request-Id: a' -H 'X-Forwarded-For: " SERVER4 "' -d a " HTTP), -1);
    assert_limited(curl("-H 'X-Request-Id: a' " HTTP), 3);
    assert_limited(curl("-H 'Connection: X-Real-IP' " HTTP), 3);
    assert_served(curl("-H 'X-Api-Key: paid-key-0123456789' " HTTP), -1);
    assert_limited(curl("-H 'X-Api-Key: paid-key-0123456789' " HTTP), 1);
    assert_served(curl_from(GATEWAY6, "-g http://[" SERVER6 "]").out, -1);
    ASSERT_COUNT(status_of(curl_from(OTHER4, HTTP).out), 403);
    run("xdplimit unload");
    AWAIT(status_of(curl(HTTP)) == 503);
    stop(serve);
    ASSERT_COUNT(status_of(curl(HTTP)), 500);
    stop(traefik);
}

Test(traefik, a_route_adds_its_rules_and_wrong_passwords_count)
{
    apply("limit api 5/h requests\nlimit login 2/h requests route login\n");

    const struct process traefik = start_traefik(
        "  middlewares: {staff: {basicAuth: {usersFile: /run/passwords}}}\n" SITE ROUTER(
            "login", "/login", "xdplimit@file, xdplimit-login@file, staff"));
    const struct process serve = start_serve();

    assert_served(curl(RIGHT_PASSWORD HTTP "/login"), -1);
    ASSERT_COUNT(status_of(curl(WRONG_PASSWORD HTTP "/login")), 401);
    assert_limited(curl(RIGHT_PASSWORD HTTP "/login"), 2);
    assert_served(curl(HTTP), -1);
    assert_served(curl(HTTP), -1);
    assert_limited(curl(HTTP), 5);
    stop(traefik);
    stop(serve);
}

Test(traefik, a_repeated_id_earns_nothing_behind_a_plain_forward_auth)
{
    apply("limit api 3/h requests\n");

    const struct process traefik = start_traefik(
        "  middlewares: {plain: {forwardAuth: {address: 'http://127.0.0.1:9464/check'}}}\n"
        "  routers:\n" ROUTER("site", "/", "plain"));
    const struct process serve = start_serve();

    ASSERT_TEXT(curl("-H 'X-Request-Id: a' -H 'Host: xdplimit' '" HTTP "/[1-100]?deny=403'"
                     " | grep -c 'HTTP/1.1 200'"),
                "3\n");
    stop(traefik);
    stop(serve);
}

Test(traefik, only_authentication_names_a_subject)
{
    static const char site[] =
        "  middlewares: {staff: {basicAuth: {usersFile: /run/passwords, headerField: X-Subject}}}\n"
        "  routers:\n"
        "    staff: {rule: 'Path(`/staff`)', service: app,"
        " middlewares: [xdplimit@file, staff, xdplimit-user@file]}\n"
        "    open: {rule: 'Path(`/open`)', service: app,"
        " middlewares: [xdplimit@file, xdplimit-user@file]}\n"
        "    quota: {rule: 'Path(`/quota`)', service: xdplimit-quota@file,"
        " middlewares: [xdplimit-quota@file]}\n";

    apply("limit any 9/h requests per subject\nlimit user 2/h requests route user per subject\n");

    const struct process traefik = start_traefik(site), serve = start_serve();

    assert_served(curl(RIGHT_PASSWORD HTTP "/staff"), -1);
    assert_served(curl_from(OTHER4, RIGHT_PASSWORD HTTP "/staff").out, -1);
    assert_limited(curl(RIGHT_PASSWORD "-H 'X-Subject: bob' " HTTP "/staff"), 2);
    assert_limited(curl(RIGHT_PASSWORD "-H 'Connection: X-Subject' " HTTP "/staff"), 2);
    assert_served(curl("-H 'X-Subject: user' " HTTP "/open"), -1);
    ASSERT_CONTAINS(curl("-H 'X-Subject: bob' " HTTP "/quota"), "\"remaining\": 5,");
    stop(traefik);
    stop(serve);
}
