/* /check, and the daemon's life. */
#include "client.h"

#include <bpf/bpf.h>
#include <glob.h>
#include <signal.h>
#include <sys/mman.h>

#define KEY      "sk-live-4f9a1c77e0b2d6"
#define WITH_KEY "X-Api-Key: " KEY "\r\n"

LAB_SUITE(daemon);

static int check(const char *target, const char *headers)
{
    return status_of(get(target, headers));
}

Test(daemon, refuses_with_the_wait_and_keeps_quotas_over_a_restart)
{
    apply("limit api 2/h requests\ndeny " OTHER4 "\n");

    struct process serve = start_serve();
    const char *reply = get("/check", FROM_CLIENT);

    ASSERT_COUNT(status_of(reply), 200);
    ASSERT_CONTAINS(reply, "RateLimit-Limit: 2\r\nRateLimit-Remaining: 1\r\nRateLimit-Reset: 3600");
    ASSERT_LACKS(reply, "Retry-After");
    MUST(kill(serve.pid, SIGKILL) == 0);
    process_finish(serve);
    serve = start_serve();
    ASSERT_COUNT(check("/check", "x-real-ip: ::ffff:" CLIENT4 "\r\n"), 200);
    reply = get("/check", FROM_CLIENT);
    ASSERT_COUNT(status_of(reply), 429);
    ASSERT_BETWEEN(header_of(reply, "Retry-After"), 3400, 3600);
    reply = get("/check?&cost=1&deny=403", FROM_CLIENT);
    ASSERT_COUNT(status_of(reply), 403);
    ASSERT_BETWEEN(header_of(reply, "Retry-After"), 3400, 3600);
    reply = get("/check", FROM_OTHER);
    ASSERT_COUNT(status_of(reply), 403);
    ASSERT_LACKS(reply, "Retry-After");
    ASSERT_COUNT(check("/check", "X-Real-IP: " CLIENT6 "\r\n"), 200);
    ASSERT_COUNT(counter("rules.api.dropped.packets"), 2);
    stop(serve);
}

Test(daemon, a_refusal_under_no_rule_has_a_quota_of_0)
{
    apply("deny " OTHER4 "\n");
    run("xdplimit ban " CLIENT4 " 1h");

    const struct process serve = start_serve();
    const char *banned = get("/check", FROM_CLIENT);

    ASSERT_CONTAINS(banned, "RateLimit-Limit: 0\r\nRateLimit-Remaining: 0\r\n");
    ASSERT_BETWEEN(header_of(banned, "RateLimit-Reset"), 3400, 3600);
    ASSERT_CONTAINS(get("/check", FROM_OTHER),
                    "RateLimit-Limit: 0\r\nRateLimit-Remaining: 0\r\nRateLimit-Reset: 0\r\n");
    stop(serve);
}

Test(daemon, needs_one_valid_address)
{
    static const char *const bad[] = {
        "",
        "X-Real-IP:\r\n",
        "X-Real-IP: example.org\r\n",
        "X-Real-IP: 192.0.2.0/24\r\n",
        "X-Real-IP: 192.0.2.7:80\r\n",
        "X-Real-IP: 192.0.2.7, 192.0.2.8\r\n",
        "X-Real-IP: 192.0.2.7\r\nX-Real-IP: 192.0.2.8\r\n",
        "X-Forwarded-For: 192.0.2.7\r\n",
    };

    apply("limit api 1/h requests per total\n");

    const struct process serve = start_serve();

    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        cr_assert(check("/check", bad[i]) == 400, "%s", bad[i]);
    ASSERT_COUNT(metric("xdplimit_bad_checks_total"), ARRAY_SIZE(bad));
    ASSERT_COUNT(check("/checks", FROM_CLIENT), 404);
    ASSERT_COUNT(check("/check", "X-Real-IP:\t" CLIENT4 " \r\n"), 200);
    stop(serve);
}

Test(daemon, the_route_is_the_first_decoded_segment)
{
    static const char *const admin[] = {"admin",       "ADMIN",   "admin/",        "/admin",
                                        "admin/users", "%61dmin", "admin%2Fusers", "admin?cost=1"};
    static const char *const others[] = {"",
                                         "admins",
                                         "users/admin",
                                         "%2561dmin",
                                         "%",
                                         "%00",
                                         "admin-and-then-a-name-longer-than-any-route"};

    apply("limit shut 0/s requests route admin\n");

    const struct process serve = start_serve();

    for (size_t i = 0; i < ARRAY_SIZE(admin); i++)
        cr_assert(check(text("/check/%s", admin[i]), FROM_CLIENT) == 403, "%s", admin[i]);
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        cr_assert(check(text("/check/%s", others[i]), FROM_CLIENT) == 200, "%s", others[i]);
    ASSERT_LACKS(get("/check", FROM_CLIENT), "RateLimit");
    stop(serve);
}

Test(daemon, follows_loading_changes_and_unloading)
{
    const struct process serve = start_serve();

    ASSERT_COUNT(check("/check", FROM_CLIENT), 503);
    ASSERT_COUNT(check("/health", ""), 503);
    ASSERT_COUNT(metric("xdplimit_loaded"), 0);
    apply("limit dns 9/s udp port 53\n");
    ASSERT_COUNT(check("/health", ""), 200);
    ASSERT_COUNT(check("/check", FROM_CLIENT), 200);
    run("xdplimit limit api 1/h requests");
    ASSERT_COUNT(check("/check", FROM_CLIENT), 200);
    ASSERT_COUNT(check("/check", FROM_CLIENT), 429);

    /* Stopped, it never sees the gap. */
    MUST(kill(serve.pid, SIGSTOP) == 0);
    run("xdplimit unload");
    apply("limit other 1/h requests\n");
    MUST(kill(serve.pid, SIGCONT) == 0);
    ASSERT_COUNT(check("/check", FROM_CLIENT), 200);
    ASSERT_COUNT(check("/check", FROM_CLIENT), 429);
    run("xdplimit unload");
    AWAIT(check("/check", FROM_CLIENT) == 503);
    assert_no_trace();
    stop(serve);
}

Test(daemon, a_repeated_id_earns_nothing_by_default)
{
    apply("limit api 3/h requests\n");

    const struct process serve = start_serve();

    for (int i = 0; i < 5; i++)
        ASSERT_COUNT(check("/check", FROM_CLIENT "X-Request-Id: a\r\n"), i < 3 ? 200 : 429);
    ASSERT_COUNT(check("/check?deny=403", FROM_CLIENT "X-Request-Id: a\r\n"), 403);
    stop(serve);
}

Test(daemon, check_route_charges_only_the_rules_of_its_route)
{
    apply("limit api 1/h requests\nlimit login 1/h requests route login\n");

    const struct process serve = start_serve();

    ASSERT_COUNT(check("/check-route/login", FROM_CLIENT), 200);
    ASSERT_COUNT(check("/check-route/login", FROM_CLIENT), 429);
    ASSERT_COUNT(check("/check", FROM_CLIENT), 200);
    ASSERT_COUNT(check("/check-route/other", FROM_CLIENT), 200);
    ASSERT_COUNT(check("/check-route", FROM_CLIENT), 200);
    ASSERT_COUNT(counter("requests.admitted"), 2);
    stop(serve);
}

Test(daemon, a_trusted_id_is_free_and_unmetered_when_repeated)
{
    apply("limit api 2/h requests\n");

    const struct process serve = start_server("exec " SERVE " --trust-request-id", SERVE_PORT);

    for (int i = 0; i < 3; i++)
        ASSERT_COUNT(
            header_of(get("/check", FROM_CLIENT "X-Request-Id: a\r\n"), "RateLimit-Remaining"), 1);
    ASSERT_COUNT(check("/check", FROM_OTHER "X-Request-Id: a\r\n"), 200);
    ASSERT_COUNT(check("/check", FROM_CLIENT "X-Request-Id:\r\n"), 200);
    ASSERT_COUNT(check("/check", FROM_CLIENT "X-Request-Id:\r\n"), 429);
    ASSERT_COUNT(check("/check", FROM_CLIENT "X-Request-Id: b\r\n"), 429);
    ASSERT_COUNT(check("/check?deny=403", FROM_CLIENT "X-Request-Id: b\r\n"), 403);
    AWAIT(check("/check", FROM_CLIENT "X-Request-Id: a\r\n") == 429);
    ASSERT_COUNT(counter("requests.admitted"), 3);
    ASSERT_COUNT(counter("requests.refused"), 3);
    stop(serve);
    ASSERT_TEXT(run("xdplimit usage --csv --state-dir /run/state |"
                    "(read -r _; a=0 r=0; while IFS=, read -r _ _ _ _ _ x y _; do "
                    "a=$((a + x)) r=$((r + ${y%%%%[!0-9]*})); done; echo $a $r)"),
                "3 3\n");
}

/* False for a map that is not a mappable array. Closes `fd`. */
static bool array_holds(int fd, const char *bytes)
{
    AUTO_CLOSE const int map = fd;
    struct bpf_map_info info = {0};
    uint32_t info_size = sizeof(info);

    MUST(bpf_obj_get_info_by_fd(map, &info, &info_size) == 0);
    if (!(info.map_flags & BPF_F_MMAPABLE))
        return false;

    const size_t size = (size_t)info.value_size * info.max_entries;
    void *content = mmap(NULL, size, PROT_READ, MAP_SHARED, map, 0);

    MUST(content != MAP_FAILED);

    const bool found = memmem(content, size, bytes, strlen(bytes));

    munmap(content, size);
    return found;
}

static bool banks_hold(const char *pin, const char *bytes)
{
    AUTO_CLOSE const int banks = bpf_obj_get(pin);
    bool found = false;

    for (uint32_t bank = 0, id = 0; bank < 2; bank++)
        if (bpf_map_lookup_elem(banks, &bank, &id) == 0)
            found |= array_holds(bpf_map_get_fd_by_id(id), bytes);
    return found;
}

/* The ledger, the events and the stored policy, among others. */
static bool maps_hold(const char *bytes)
{
    CLEANUP(globfree) glob_t pins = {0};
    bool found = false;

    MUST(glob(PIN_DIR "/*", 0, NULL, &pins) == 0);
    for (size_t i = 0; i < pins.gl_pathc; i++)
        found |= array_holds(bpf_obj_get(pins.gl_pathv[i]), bytes);
    return found || banks_hold(PIN_DIR "/documents", bytes) || banks_hold(PIN_DIR "/lists", bytes);
}

Test(daemon, a_key_earns_its_tier_and_shows_nowhere)
{
    write_file("/run/keys.txt", KEY " acme\n");
    apply("tier paid keys keys.txt\nlimit free 1/h requests not from @paid\n"
          "limit pro 2/h requests from @paid per key ban 1h\n");
    run("rm /run/keys.txt");

    const struct process serve = start_serve();

    ASSERT_COUNT(check("/check", FROM_CLIENT "X-Api-Key: " KEY "x\r\n"), 200);
    ASSERT_COUNT(check("/check", FROM_CLIENT "X-Api-Key: " KEY "y\r\n"), 429);
    ASSERT_COUNT(check("/check", FROM_CLIENT WITH_KEY), 200);
    ASSERT_COUNT(check("/check", FROM_OTHER WITH_KEY), 200);
    ASSERT_COUNT(check("/check", FROM_OTHER WITH_KEY), 429);
    ASSERT_LACKS(get("/check", WITH_KEY), KEY);
    ASSERT_LACKS(get("/metrics", ""), KEY);

    const struct outcome outcome = stop(serve);
    const char *reports = run("for c in show bans top events stats; do xdplimit $c; done;"
                              "xdplimit usage --csv --state-dir /run/state");

    ASSERT_CONTAINS(reports, ",acme,paid,pro,");
    ASSERT_LACKS(text("%s%s%s", reports, outcome.out, outcome.err), KEY);
    cr_assert(maps_hold("acme") && !maps_hold("sk-live-"));
    ASSERT_COUNT(attempt("grep -rq acme /run/state").status, 0);
    ASSERT_COUNT(attempt("grep -rq " KEY " /run/state").status, 1);
}

Test(daemon, that_is_told_to_stop_answers_the_requests_on_their_way)
{
    apply("limit api 9/h requests\n");

    const struct process serve = start_serve();
    AUTO_CLOSE const int fd = dial();

    MUST(send_text(fd, "GET /check HTTP/1.1\r\n"));
    AWAIT(metric("xdplimit_http_connections") == 2);
    MUST(kill(serve.pid, SIGTERM) == 0);
    usleep(50000);
    send_text(fd, FROM_CLIENT "\r\n");
    ASSERT_COUNT(status_of(read_reply(fd)), 200);
    ASSERT_COUNT(process_finish(serve).status, 0);
    ASSERT_CONTAINS(run("xdplimit usage --state-dir /run/state | tr -s ' '"), "api 1 0 1\n");
}

Test(daemon, listens_on_ipv6_and_explains_bad_addresses)
{
    static const char *const bad[] = {
        "9464",           ":9464", "::1:9464", "127.0.0.1", "127.0.0.1:65536",
        "127.0.0.1:http", "[]:1",  "[::1]"};
    const struct process serve = start_server("exec " SERVE " --listen [::]:9464", SERVE_PORT);

    ASSERT_CONTAINS(run("curl -sg http://[::1]:9464/metrics"), "xdplimit_loaded 0");
    assert_refused(1, "stop what is using it", SERVE);
    assert_refused(1, "an address of this host", SERVE " --listen 192.0.2.1:1");
    assert_refused(2, "BPF file system", SERVE " --pin-dir /run/pins");
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        const struct outcome outcome = attempt(SERVE " --listen '%s'", bad[i]);

        cr_assert(outcome.status == 2 && strstr(outcome.err, "HOST:PORT"), "%s", bad[i]);
    }
    ASSERT_TEXT(stop(serve).out, "listening on [::]:9464\n");
}

Test(daemon, hides_the_redis_password)
{
    static const char *const commands[] = {
        "exec " SERVE " --redis redis://:hunter2@127.0.0.1:1",
        "XDPLIMIT_REDIS_URL=redis://:hunter2@127.0.0.1:1 exec " SERVE,
    };

    const struct outcome misplaced = attempt(SERVE " redis://:hunter2@127.0.0.1:1");

    ASSERT_COUNT(misplaced.status, 2);
    ASSERT_LACKS(misplaced.err, "hunter2");
    apply("limit api 1/h requests shared strict\n");
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        const struct process serve = start_server(commands[i], SERVE_PORT);
        const char *from = text("X-Real-IP: 192.0.2.%zu\r\n", i);
        AUTO_FCLOSE FILE *shown = fopen(text("/proc/%d/cmdline", serve.pid), "r");
        char arguments[512];

        ASSERT_COUNT(check("/check", from), 200);
        ASSERT_COUNT(check("/check", from), 429);
        ASSERT_COUNT(metric("xdplimit_cluster_connected"), 0);
        ASSERT_COUNT(metric("xdplimit_shared_rules_in_step"), 0);
        MUST(shown);

        const size_t size = fread(arguments, 1, sizeof(arguments), shown);

        cr_assert(memmem(arguments, size, "serve", 5) && !memmem(arguments, size, "hunter2", 7));

        const char *reports = text("%s%s", get("/metrics", ""), run("xdplimit status"));
        const struct outcome outcome = stop(serve);

        ASSERT_LACKS(text("%s%s%s", reports, outcome.out, outcome.err), "hunter2");
    }
}
