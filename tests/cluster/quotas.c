/* Months, customers, costs and credits, under both kinds of sharing. */
#include <signal.h>

#include "clients.h"

#define OLD_KEY   "acme-old-0123456789"
#define NEW_KEY   "acme-new-0123456789"
#define OTHER_KEY "bolt-key-0123456789"

#define TEST_BOTH_KINDS(name)                                                                      \
    static void name(const char *policy);                                                          \
    Test(quotas, name##_shared)                                                                    \
    {                                                                                              \
        name(start("shared"));                                                                     \
        fleet_stop();                                                                              \
    }                                                                                              \
    Test(quotas, name##_strict)                                                                    \
    {                                                                                              \
        name(start("shared strict"));                                                              \
        fleet_stop();                                                                              \
    }                                                                                              \
    static void name(const char *policy)

FLEET_SUITE(quotas);

static const char *start(const char *sharing)
{
    const char *policy = text("tier paid keys /run/keys.txt\n"
                              "limit pro 100/month requests from @paid per customer %1$s\n"
                              "limit day 500/day requests from @paid per key %1$s\n",
                              sharing);

    write_file("/run/keys.txt",
               "key,label\n" OLD_KEY ",Acme\n" NEW_KEY ",Acme\n" OTHER_KEY ",Bolt\n");
    fleet_start(SERVERS, policy);
    return policy;
}

static bool pays(enum server server, const char *key, unsigned cost)
{
    return served_at(server, text("?cost=%u", cost), CLIENT4, key, 1);
}

static const char *quota_at(enum server server, const char *key)
{
    const char *headers = text("X-Real-IP: " CLIENT4 "\r\nX-Api-Key: %s\r\n", key);

    return strstr(http_finish(http_begin(server, "/quota", headers)), "\r\n\r\n");
}

static bool all_have(long long limit, long long remaining)
{
    for (enum server server = A; server < SERVERS; server++) {
        const char *quota = quota_at(server, NEW_KEY);

        if (json_integer_at(quota, "rules.pro.limit") != limit ||
            json_integer_at(quota, "rules.pro.remaining") != remaining)
            return false;
    }
    return true;
}

static void assert_all_have(long long limit, long long remaining)
{
    AWAIT(all_have(limit, remaining));
    await_news();
    AWAIT(all_have(limit, remaining));
}

TEST_BOTH_KINDS(a_customer_pays_whole_costs_from_one_budget)
{
    (void)policy;
    cr_assert(pays(A, OLD_KEY, 60) && pays(B, NEW_KEY, 30));
    assert_all_have(100, 10);
    cr_assert(!pays(C, NEW_KEY, 11) && pays(C, NEW_KEY, 0) && pays(C, OTHER_KEY, 100));
    assert_all_have(100, 10);

    const char *last = http_finish(check_at(C, "?cost=10", CLIENT4, NEW_KEY));

    ASSERT_CONTAINS(last, " 200 ");
    ASSERT_CONTAINS(last, "\"pro\";r=0;");
    ASSERT_CONTAINS(last, "\"day\";r=460;");
    ASSERT_BETWEEN(header_of(last, "RateLimit-Reset"), 1, 31LL * 86400);
    assert_all_have(100, 0);
    cr_assert(!pays(A, OLD_KEY, 1) && !pays(A, OLD_KEY, 0));
}

TEST_BOTH_KINDS(credits_add_up_on_all_servers_and_last)
{
    cr_assert(pays(A, OLD_KEY, 100));
    partition(B, true);
    on(A, "xdplimit credit Acme pro 20 --state-dir /run/state0");
    on(B, "xdplimit credit Acme pro 30 --state-dir /run/state1");
    partition(B, false);
    assert_all_have(150, 50);
    cr_assert(pays(C, NEW_KEY, 40) && !pays(C, OTHER_KEY, 101));
    assert_all_have(150, 10);

    redis_do("FLUSHALL");
    server_reboot(A, SIGTERM, policy);
    server_reboot(C, SIGTERM, policy);
    assert_all_have(150, 10);

    /* Given while no daemon runs there. */
    daemon_stop(C, SIGTERM);
    on(C, "xdplimit credit Acme pro 5 --state-dir /run/state2");
    daemon_start(C, REDIS_URL);
    assert_all_have(155, 15);
    cr_assert(!pays(B, NEW_KEY, 16) && pays(B, NEW_KEY, 15));
    ASSERT_TEXT(redis_lasting_keys(), "");
}

TEST_BOTH_KINDS(a_reboot_counts_nothing_twice)
{
    cr_assert(pays(A, OLD_KEY, 10) && pays(B, OLD_KEY, 20));
    assert_all_have(100, 70);
    daemon_stop(A, SIGTERM);
    on(A, "xdplimit unload");
    server_attach(A, policy);
    await_news();
    cr_assert(pays(B, OLD_KEY, 5));
    daemon_start(A, REDIS_URL);
    assert_all_have(100, 65);
}

TEST_BOTH_KINDS(unban_clears_a_customer_everywhere)
{
    cr_assert(pays(A, OLD_KEY, 60) && pays(B, NEW_KEY, 40) && pays(A, OTHER_KEY, 100));
    assert_all_have(100, 0);
    on(C, "xdplimit unban --customer Acme");
    cr_assert(pays(C, NEW_KEY, 7));
    assert_all_have(100, 93);
    cr_assert(!pays(B, OTHER_KEY, 1));
    server_reboot(A, SIGTERM, policy);
    redis_do("FLUSHALL");
    assert_all_have(100, 93);
}

TEST_BOTH_KINDS(a_slip_in_the_rule_gives_nothing_away)
{
    static const char *const slips[SERVERS] = {
        "xdplimit remove limit pro",
        "xdplimit remove limit pro; xdplimit limit plan 100/month requests per customer shared",
        "xdplimit limit pro 100/month requests from @paid shared strict",
    };

    cr_assert(pays(A, OLD_KEY, 60) && pays(B, NEW_KEY, 30) && pays(C, NEW_KEY, 5));
    on(A, "xdplimit credit Acme pro 20");
    assert_all_have(120, 25);
    for (enum server server = A; server < SERVERS; server++)
        ASSERT_CONTAINS(on(server, slips[server]), "the spending of 1 customer waits");
    redis_do("FLUSHALL");
    server_reboot(B, SIGKILL, "limit other 5/s requests\n");
    write_file(POLICY_FILE, policy);
    for (enum server server = A; server < SERVERS; server++) {
        on(server, "xdplimit apply " POLICY_FILE);
        cr_assert(!pays(server, NEW_KEY, 116));
    }
    assert_all_have(120, 25);
    cr_assert(!pays(C, NEW_KEY, 26) && pays(C, NEW_KEY, 25));
    assert_all_have(120, 0);
}

static void await_left_at(enum server server, long long remaining)
{
    AWAIT(json_integer_at(quota_at(server, NEW_KEY), "rules.pro.remaining") == remaining);
}

/* What it has stored is then only a round or two newer than the unban, which is still in the log.
 */
TEST_BOTH_KINDS(a_reboot_just_after_an_unban_keeps_what_was_spent_since)
{
    cr_assert(pays(A, OLD_KEY, 100));
    assert_all_have(100, 0);
    on(A, "xdplimit unban --customer Acme");
    cr_assert(pays(A, NEW_KEY, 7));
    await_left_at(B, 93);
    server_reboot(B, SIGTERM, policy);
    assert_all_have(100, 93);
}

Test(quotas, a_reboot_misses_nothing_that_was_logged_just_after_the_last_write)
{
    const char *policy = start("shared");

    cr_assert(pays(A, OLD_KEY, 10));
    await_left_at(B, 90);
    daemon_signal(B, SIGTERM);
    cr_assert(pays(A, OLD_KEY, 5));
    server_reboot(B, 0, policy);
    assert_all_have(100, 85);
    fleet_stop();
}

Test(quotas, an_unban_that_is_logged_again_clears_nothing_at_a_restarted_daemon)
{
    start("shared");
    cr_assert(pays(A, OLD_KEY, 100));
    assert_all_have(100, 0);
    on(A, "xdplimit unban --customer Acme");
    cr_assert(pays(A, NEW_KEY, 7));
    await_left_at(B, 93);
    daemon_stop(B, SIGTERM);
    daemon_start(B, REDIS_URL);
    await_rounds(3);
    redis_do("FLUSHALL");
    assert_all_have(100, 93);
    fleet_stop();
}

/* A long table of bans takes it many rounds to read, and its own changes to them wait for that. */
Test(quotas, an_unban_made_while_cut_off_goes_out_before_what_was_spent_since)
{
    start("shared");
    cr_assert(pays(A, OLD_KEY, 100));
    assert_all_have(100, 0);
    partition(A, true);
    on(A, "xdplimit unban --customer Acme");
    cr_assert(pays(A, NEW_KEY, 7));
    redis_do(
        "EVAL %s 1 " KEY_BANS,
        "local ends = (redis.call('TIME')[1] + 3600) .. '000' "
        "for i = 1, 100000 do redis.call('HSET', KEYS[1], 'x' .. i, '1 ' .. ends .. ' x') end");
    partition(A, false);
    assert_all_have(100, 93);
    fleet_stop();
}

Test(quotas, a_server_that_missed_an_unban_does_not_bring_the_spending_back)
{
    start("shared strict");
    cr_assert(pays(A, OLD_KEY, 100));
    daemon_stop(A, SIGTERM);
    on(B, "xdplimit unban --customer Acme");
    cr_assert(pays(B, NEW_KEY, 7));
    await_news();
    redis_do("DEL " KEY_LOG);
    daemon_start(A, REDIS_URL);
    assert_all_have(100, 93);
    cr_assert(pays(A, OLD_KEY, 3));
    redis_do("FLUSHALL");
    assert_all_have(100, 90);
    fleet_stop();
}

/* It reads the table of bans, which has the unban too, before it has read so far in the log. */
Test(quotas, a_daemon_that_catches_up_on_a_long_log_heeds_an_unban)
{
    start("shared");
    cr_assert(pays(A, OLD_KEY, 100));
    await_news();
    daemon_stop(A, SIGTERM);
    for (int entry = 0; entry < 100; entry++)
        redis_do("XADD " KEY_LOG " * from nobody spent nothing");
    on(B, "xdplimit unban --customer Acme");
    cr_assert(pays(B, NEW_KEY, 7));
    await_news();
    daemon_start(A, REDIS_URL);
    assert_all_have(100, 93);
    fleet_stop();
}

Test(quotas, an_unban_holds_against_shares_that_redis_had_lost)
{
    start("shared strict");
    cr_assert(pays(A, OLD_KEY, 60));
    daemon_stop(A, SIGTERM);
    redis_do("FLUSHALL");
    await_news();
    on(B, "xdplimit unban --customer Acme");
    cr_assert(pays(B, NEW_KEY, 7));
    await_news();
    redis_do("DEL " KEY_LOG);
    daemon_start(A, REDIS_URL);
    await_news();
    assert_all_have(100, 93);
    fleet_stop();
}

Test(quotas, explain_tells_what_redis_holds)
{
    start("shared strict");
    cr_assert(pays(A, OLD_KEY, 60));
    AWAIT(strstr(on(C, "xdplimit explain Acme"), " 40 of 100 left"));
    cr_assert(pays(B, OLD_KEY, 40));
    AWAIT(strstr(on(C, "xdplimit explain Acme"), " 0 of 100 left"));
    partition(C, true);
    ASSERT_CONTAINS(on(C, "xdplimit explain Acme"), "this server");
    fleet_stop();
}
