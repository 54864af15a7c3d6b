/* Ways to reach Redis, and keeping its password to ourselves. */
#include <signal.h>

#include "clients.h"

#define POLICY "limit dns 20/h udp port 53 shared\n"
#define SECRET "hunter2"

FLEET_SUITE(access);

static void add_documented_user(void)
{
    const char *line = run("sed -n '/^ACL SETUSER/s/PASSWORD/" SECRET "/p' docs/clusters.md");

    /* Only Redis 6.2 would take the subcommand away again. */
    ASSERT_CONTAINS(line, "+cluster|slots");
    ASSERT_LACKS(strstr(line, "+cluster|slots"), "-@");
    ASSERT_TEXT(run("redis-cli -s " REDIS_SOCKET " <<'END'\n%sEND", line), "OK\n");
}

static const char *as_documented_user(const char *command)
{
    return run("REDISCLI_AUTH=" SECRET " redis-cli -s " REDIS_SOCKET " --user limiter %s 2>&1",
               command);
}

Test(access, the_documented_user_may_ask_for_the_slots_and_do_nothing_dangerous)
{
    add_documented_user();
    ASSERT_CONTAINS(as_documented_user("CLUSTER SLOTS"), "cluster support disabled");
    ASSERT_CONTAINS(as_documented_user("CLUSTER RESET"), "NOPERM");
    ASSERT_CONTAINS(as_documented_user("FLUSHALL"), "NOPERM");
    ASSERT_CONTAINS(as_documented_user("GET other"), "NOPERM");
}

Test(access, by_name_address_and_socket_with_a_login_and_a_database)
{
    static const char *const urls[SERVERS] = {
        "redis://:" SECRET "%40%2F@redis.test/3",
        "redis://limiter:" SECRET "@[fd00:1::1]:6379/3",
        "unix://:" SECRET "%40%2f@" REDIS_SOCKET "?db=3",
    };

    add_documented_user();
    redis_do("CONFIG SET requirepass " SECRET "@/");
    for (enum server server = A; server < SERVERS; server++) {
        server_attach(server, POLICY "limit api 5/h requests shared strict\n");
        daemon_start(server, urls[server]);
    }
    for (enum server server = A; server < SERVERS; server++)
        await_connected(server, true);
    ASSERT_COUNT(arrivals(A, CLIENT4, 53, 5) + arrivals(B, CLIENT4, 53, 6), 11);
    ASSERT_COUNT(served(B, CLIENT4, NULL, 1), 1);
    on(B, "xdplimit ban --shared " OTHER4 " forever");
    await_news();
    ASSERT_COUNT(arrivals(C, CLIENT4, 53, 30), 9);
    AWAIT(is_shut_out(C, OTHER4));
    ASSERT_COUNT(metric(B, "outages_total"), 0);
    ASSERT_COUNT(redis_do("DBSIZE"), 0);
    redis_do("SELECT 3");
    ASSERT_COUNT(redis_do("EXISTS " KEY_BANS), 1);
    fleet_stop();
}

Test(access, a_failure_is_named_and_the_password_is_not)
{
    static const char *const cases[][2] = {
        {"redis://:" SECRET "@" REDIS_ADDRESS, "refuses the user or the password"},
        {"redis://" REDIS_ADDRESS, "NOAUTH"},
        {"redis://:right@" REDIS_ADDRESS "/99", "out of range"},
        {"redis://:" SECRET "@" REDIS_ADDRESS ":1", "Connection refused"},
        {"redis://:" SECRET "@nowhere.test", "not known"},
        {"unix://:" SECRET "@/run/none.sock", "No such file"},
    };

    redis_do("CONFIG SET requirepass right");
    server_attach(A, POLICY);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        daemon_start(A, cases[i][0]);
        AWAIT(metric(A, "outages_total") && strstr(on(A, "xdplimit status"), cases[i][1]));
        ASSERT_LACKS(on(A, "xdplimit status; xdplimit status --json; xdplimit events"), SECRET);
        ASSERT_LACKS(http_finish(http_begin(A, "/metrics", "")), SECRET);

        const struct outcome outcome = daemon_stop(A, SIGTERM);

        ASSERT_CONTAINS(outcome.err, "cut off from Redis");
        ASSERT_LACKS(text("%s%s", outcome.out, outcome.err), SECRET);
    }

    const struct outcome refused = attempt("xdplimit serve --redis redis://:" SECRET "/x@host");

    ASSERT_COUNT(refused.status, 2);
    ASSERT_LACKS(refused.err, SECRET);
}

Test(access, a_silent_name_server_holds_up_no_request)
{
    AUTO_CLOSE const int name_server = udp_open(ON_SERVER(REDIS_ADDRESS, 53));

    write_file("/etc/nsswitch.conf", "hosts: dns\n");
    write_file("/etc/resolv.conf", "nameserver " REDIS_ADDRESS "\noptions timeout:30 attempts:5\n");
    server_attach(A, "limit api 5/h requests shared strict\n");
    daemon_start(A, "redis://redis.test");
    AWAIT(udp_drain(name_server));
    ASSERT_COUNT(served(A, CLIENT4, NULL, 9), 5);
    AWAIT(strstr(on(A, "xdplimit status"), "the name server is silent"));
    fleet_stop();
}
