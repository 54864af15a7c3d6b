/* A fleet of release 0.1.1, upgraded one server at a time. */
#include <signal.h>

#include "clients.h"
#include "support/skip.h"

#define KEY "first-key-0123456789"
#define POLICY                                                                                     \
    "tier paid keys /run/keys.txt\n"                                                               \
    "limit dns 20/h udp port 53 shared\n"                                                          \
    "limit ssh 2/h udp port 22 ban 1h all shared\n"                                                \
    "limit sliding  90/day requests route sliding per key shared strict\n"                         \
    "limit fixed    90/31day requests route fixed fixed shared strict\n"                           \
    "limit anchored 90/day requests route anchored anchored per total shared strict\n"             \
    "limit bucket   90/day requests route bucket bucket burst 90 shared strict\n"

static const char *const routes[] = {"sliding", "fixed", "anchored", "bucket"};
static const char *old;

FLEET_SUITE(upgrade);

static void start_old_fleet(void)
{
    cr_assert(getenv("RELEASES"), "set RELEASES, or run 'make test-cluster'");
    old = text("%s/0.1.1/xdplimit", getenv("RELEASES"));
    if (access(old, X_OK))
        SKIP("release 0.1.1 cannot be built without this repository's history");
    write_file("/run/keys.txt", KEY " Acme\n");
    write_file(POLICY_FILE, POLICY);
    for (enum server server = A; server < SERVERS; server++) {
        on(server, text("%s attach eth0 --sources 32768 --policy " POLICY_FILE, old));
        daemon_start_as(old, server, REDIS_URL);
    }
    await_all_connected(SERVERS);
}

static void upgrade(enum server server)
{
    daemon_stop(server, SIGTERM);
    on(server, "xdplimit upgrade");
    daemon_start(server, REDIS_URL);
    await_connected(server, true);
}

static void spend(enum server server, unsigned count)
{
    for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
        ASSERT_COUNT(served_at(server, text("/%s", routes[i]), CLIENT6, KEY, count), count);
}

static void assert_left(enum server server, long long left)
{
    await_news();
    for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
        AWAIT(left_at(server, routes[i], CLIENT6, KEY) == left);
}

Test(upgrade, old_and_new_servers_keep_one_count)
{
    start_old_fleet();
    spend(A, 10);
    spend(B, 10);
    spend(C, 10);
    upgrade(A);
    assert_left(A, 60);
    spend(B, 5);
    spend(A, 5);
    spend(C, 5);
    assert_left(A, 45);

    ASSERT_COUNT(arrivals(A, CLIENT4, 53, 5) + arrivals(B, CLIENT4, 53, 6), 11);
    await_news();
    ASSERT_COUNT(arrivals(C, CLIENT4, 53, 4), 4);
    await_news();
    ASSERT_COUNT(arrivals(A, CLIENT4, 53, 30), 5);
    on(A, "xdplimit ban --shared 203.0.113.100 1h; xdplimit credit Acme sliding 1 --state-dir "
          "/run/state0");
    on(B, text("%s ban --shared 203.0.113.101 1h", old));
    AWAIT(is_shut_out(B, "203.0.113.100") && is_shut_out(A, "203.0.113.101"));
    ASSERT_COUNT(metric(B, "outages_total"), 0);

    upgrade(B);
    upgrade(C);
    ASSERT_COUNT(served_at(C, "/sliding", CLIENT6, KEY, 1), 1);
    assert_left(C, 45);

    /* What they admitted before the upgrade is theirs to write back. */
    redis_do("FLUSHALL");
    assert_left(B, 45);
    fleet_stop();
}

Test(upgrade, a_new_server_honours_all_that_the_old_left_in_redis)
{
    start_old_fleet();
    spend(A, 30);
    on(A, text("%s ban --shared " OTHER4 " forever; %s ban --shared 203.0.113.100 1h", old, old));
    arrivals(A, "203.0.113.101", 22, 5);
    ASSERT_COUNT(arrivals(A, CLIENT4, 53, 12), 12);
    await_news();
    fleet_stop();
    on(C, "xdplimit unload");
    server_attach(C, POLICY);
    daemon_start(C, REDIS_URL);
    await_connected(C, true);
    await_news();
    ASSERT_COUNT(arrivals(C, CLIENT4, 53, 30), 8);
    AWAIT(is_shut_out(C, OTHER4) && is_shut_out(C, "203.0.113.100") &&
          is_shut_out(C, "203.0.113.101"));
    assert_left(C, 60);
    partition(C, true);
    spend(C, 5);
    partition(C, false);
    assert_left(C, 55);
    fleet_stop();
}
