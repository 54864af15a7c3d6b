/* Shared bans, by rule and by hand. */
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>

#include "clients.h"
#include "cluster/names.h"

#define POLICY "limit ssh 3/h udp port 22 ban 1h shared\n"
#define THIRD4 "203.0.113.33"

FLEET_SUITE(bans);

static bool lists(enum server server, const char *subject)
{
    return strstr(on(server, "xdplimit bans"), subject);
}

Test(bans, by_a_rule_reach_all_and_an_unban_clears_budgets)
{
    fleet_start(3, "limit ssh 3/h udp port 22 ban 1h all shared\n"
                   "limit own 3/h udp port 23 ban 1h all\n");
    ASSERT_COUNT(arrivals(A, CLIENT4, 22, 5) + arrivals(A, CLIENT6, 22, 5), 6);
    ASSERT_COUNT(arrivals(A, OTHER4, 23, 5), 3);
    await_news();
    for (enum server server = B; server < SERVERS; server++) {
        cr_assert(is_shut_out(server, CLIENT4) && is_shut_out(server, CLIENT6));
        cr_assert_not(is_shut_out(server, OTHER4));
    }
    ASSERT_TEXT(redis_lasting_keys(), "");

    on(B, "xdplimit unban " CLIENT4);
    await_news();
    for (enum server server = A; server < SERVERS; server++) {
        ASSERT_COUNT(arrivals(server, CLIENT4, 22, 1), 1);
        cr_assert(is_shut_out(server, CLIENT6));
    }
    await_news();
    ASSERT_COUNT(arrivals(C, CLIENT4, 22, 1), 0);
    await_news();
    cr_assert(is_shut_out(A, CLIENT4), "a second ban must hold as the first did");
    fleet_stop();
}

Test(bans, an_unban_with_no_ban_clears_budgets_everywhere)
{
    fleet_start(2, "limit dns 5/h udp port 53 shared\n");
    ASSERT_COUNT(arrivals(A, CLIENT4, 53, 9), 5);
    await_news();
    on(B, "xdplimit unban 203.0.113.0/24");
    await_news();
    ASSERT_COUNT(arrivals(A, CLIENT4, 53, 9), 5);
    fleet_stop();
}

Test(bans, by_hand_reach_all_and_those_who_join_later)
{
    fleet_start(2, POLICY);
    on(A, "xdplimit ban --shared " CLIENT4 " 1h --reason 'bad logins'\n"
          "xdplimit ban --shared 2001:db8:c000::/48 forever; xdplimit ban " OTHER4 " 1h");
    ASSERT_COUNT(arrivals(A, THIRD4, 22, 5), 3);
    await_news();
    cr_assert(is_shut_out(B, CLIENT4) && is_shut_out(B, CLIENT6) && !is_shut_out(B, OTHER4));
    ASSERT_CONTAINS(on(B, "xdplimit bans"), "bad logins");
    ASSERT_TEXT(redis_lasting_keys(), KEY_ENDLESS " ");

    redis_do("DEL " KEY_LOG);
    server_attach(C, POLICY);
    daemon_start(C, REDIS_URL);
    AWAIT(is_shut_out(C, CLIENT4) && is_shut_out(C, CLIENT6));
    ASSERT_COUNT(arrivals(C, THIRD4, 22, 1), 0);
    cr_assert_not(is_shut_out(C, THIRD4), "a rule's ban covers what the rule matches");

    on(C, "xdplimit unban 2001:db8:c000::/48");
    await_news();
    cr_assert(!is_shut_out(A, CLIENT6) && !is_shut_out(B, CLIENT6) && is_shut_out(B, CLIENT4));
    ASSERT_TEXT(redis_lasting_keys(), "");
    fleet_stop();
}

Test(bans, are_restored_after_a_loss_but_lifted_ones_are_not)
{
    fleet_start(3, POLICY);
    on(A, "xdplimit ban --shared " CLIENT4 " forever; xdplimit ban --shared " OTHER4 " 1h");
    ASSERT_COUNT(arrivals(A, THIRD4, 22, 5), 3);
    await_news();
    partition(C, true);
    on(A, "xdplimit unban " CLIENT4 "; xdplimit unban " THIRD4);
    await_news();

    /* The server that missed the unbans is the first to refill Redis. */
    partition(A, true);
    partition(B, true);
    redis_do("FLUSHALL");
    partition(C, false);
    AWAIT(redis_do("HEXISTS " KEY_ENDLESS " %s", CLIENT4 " *"));
    partition(A, false);
    partition(B, false);
    AWAIT(!is_shut_out(C, CLIENT4) && !lists(C, THIRD4));
    await_news();
    for (enum server server = A; server < SERVERS; server++)
        cr_assert(!is_shut_out(server, CLIENT4) && !lists(server, THIRD4) &&
                  is_shut_out(server, OTHER4));

    redis_do("FLUSHALL");
    AWAIT(redis_do("HEXISTS " KEY_BANS " %s", OTHER4 " *"));
    ASSERT_TEXT(redis_lasting_keys(), "");
    fleet_stop();
}

Test(bans, changes_made_while_no_daemon_runs_are_not_lost)
{
    fleet_start(2, POLICY);
    on(A, "xdplimit ban --shared " CLIENT4 " 1h; xdplimit ban --shared " CLIENT6 " 1h\n"
          "xdplimit ban --shared " OTHER6 " 1h");
    await_news();
    daemon_stop(A, SIGKILL);
    on(A, "xdplimit unban " CLIENT4 "; xdplimit ban --shared " OTHER4 " 1h");
    on(B, "xdplimit unban " CLIENT6);
    ASSERT_COUNT(arrivals(A, THIRD4, 22, 5), 3);
    await_news();
    daemon_start(A, REDIS_URL);
    AWAIT(!is_shut_out(B, CLIENT4) && is_shut_out(B, OTHER4) && lists(B, THIRD4));
    AWAIT(!is_shut_out(A, CLIENT6));
    cr_assert_not(is_shut_out(A, CLIENT4));

    /* With all else gone, the kernel still knows. */
    fleet_stop();
    redis_do("FLUSHALL");
    daemon_start(B, REDIS_URL);
    server_attach(C, POLICY);
    daemon_start(C, REDIS_URL);
    AWAIT(is_shut_out(C, OTHER6) && lists(C, THIRD4));
    cr_assert_not(is_shut_out(C, CLIENT4));
    fleet_stop();
}

Test(bans, spare_each_servers_lifelines_and_its_own_longer_bans)
{
    fleet_start(2, POLICY);
    on(B, "xdplimit ban " CLIENT4 " forever");
    on(A, "xdplimit ban --shared 10.0.1.1 1h; xdplimit ban --shared " OTHER4 " 1h\n"
          "xdplimit ban --shared " CLIENT4 " 1h");
    await_news();
    cr_assert(is_shut_out(B, OTHER4) && !is_shut_out(B, "10.0.1.1"));
    on(A, "xdplimit unban " CLIENT4);
    await_news();
    cr_assert(is_shut_out(B, CLIENT4));
    ASSERT_CONTAINS(daemon_stop(B, SIGTERM).err, "10.0.1.1 covers the gateway");
    fleet_stop();
}

Test(bans, on_an_api_key_are_shared_and_lifted)
{
    static const char key[] = "sk-0123456789abcdef";

    write_file("/run/keys.txt", text("%s Example\n", key));
    fleet_start(2,
                "tier paid keys keys.txt\nlimit api 3/h requests per key ban 1h shared strict\n");
    ASSERT_COUNT(served(A, CLIENT4, key, 4), 3);
    await_news();
    cr_assert(lists(B, "Example"));
    ASSERT_COUNT(served(B, OTHER4, key, 1), 0);
    on(B, "xdplimit unban --customer Example");
    ASSERT_COUNT(served(B, OTHER4, key, 1), 1);
    await_news();
    ASSERT_COUNT(served(A, CLIENT4, key, 2), 2);
    fleet_stop();
}

Test(bans, wait_for_the_lock_while_all_else_goes_on)
{
    fleet_start(2, POLICY "limit api 5/h requests\n");

    AUTO_CLOSE const int folder = open("/sys/fs/bpf/s1", O_RDONLY | O_CLOEXEC);

    MUST(flock(folder, LOCK_EX) == 0);
    on(A, "xdplimit ban --shared " CLIENT4 " 1h");
    ASSERT_COUNT(arrivals(A, THIRD4, 22, 5), 3);
    await_news();
    ASSERT_COUNT(served(B, OTHER4, NULL, 1), 1);
    cr_assert(lists(B, THIRD4) && !is_shut_out(B, CLIENT4));
    MUST(flock(folder, LOCK_UN) == 0);
    AWAIT(is_shut_out(B, CLIENT4));
    fleet_stop();
}

Test(bans, come_and_go_by_the_thousand)
{
    fleet_start(2, POLICY);
    on(A, "for n in $(seq 5000); do echo 100.64.$((n / 256)).$((n % 256)); done |\n"
          "xdplimit ban --shared - 1h");
    AWAIT(arrivals_from_many(B, 7, 5001) == 1);
    on(B, "xdplimit unban 100.64.0.0/16");
    AWAIT(arrivals_from_many(A, 7, 5001) == 5001);
    fleet_stop();
}
