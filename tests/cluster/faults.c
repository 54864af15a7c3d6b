/* Redis cut off, restarted, emptied or full of garbage; daemons restarted; clocks that differ. */
#include <signal.h>
#include <time.h>

#include "clients.h"
#include "cluster/message.h"

#define POLICY "limit dns 20/h udp port 53 shared\n"

FLEET_SUITE(faults);

/* Each call takes a new client, and sees both spending and a ban go from A to B. */
static void assert_sharing(void)
{
    static int number = 100;
    const char *client = text("203.0.113.%d", number++);

    await_connected(A, true);
    await_connected(B, true);
    await_news();
    ASSERT_COUNT(arrivals(A, client, 53, 12), 12);
    await_news();
    ASSERT_COUNT(arrivals(B, client, 53, 30), 8);
    on(A, text("xdplimit ban --shared %s 1h", client));
    AWAIT(is_shut_out(B, client));
}

Test(faults, a_server_that_is_cut_off_enforces_alone_and_catches_up_once)
{
    fleet_start(2, POLICY "limit brief 50/s udp port 54 shared\n"
                          "limit api 5/h requests shared strict\n");
    AWAIT(!strcmp(state_of(A), "connected"));
    ASSERT_COUNT(arrivals(A, CLIENT4, 53, 4), 4);
    await_news();
    partition(A, true);
    ASSERT_COUNT(arrivals(A, CLIENT4, 53, 5), 5);
    ASSERT_COUNT(arrivals(A, OTHER4, 53, 30), 20);
    ASSERT_COUNT(arrivals(A, OTHER4, 54, 50), 50);
    ASSERT_COUNT(served(A, CLIENT4, NULL, 9), 5);
    AWAIT(!strcmp(state_of(A), "disconnected"));
    ASSERT_CONTAINS(on(A, "xdplimit status"), "Redis does not answer");
    usleep(1100000);

    const long long sent = metric(A, "updates_sent_total");

    partition(A, false);
    await_news();
    ASSERT_COUNT(metric(A, "updates_sent_total") - sent, 2); /* the brief budget is long whole */
    ASSERT_COUNT(arrivals(B, CLIENT4, 53, 30), 11);
    ASSERT_COUNT(arrivals(B, OTHER4, 53, 30), 0);
    ASSERT_BETWEEN(metric(A, "outages_total"), 1, 2);
    fleet_stop();
}

Test(faults, a_daemon_that_starts_without_redis_says_so_and_answers)
{
    server_attach(A, POLICY "limit api 1/h requests shared strict\n");
    redis_signal(SIGSTOP);
    daemon_start(A, REDIS_URL);
    daemon_stop(A, SIGTERM);
    daemon_start(A, REDIS_URL);
    ASSERT_COUNT(served(A, CLIENT4, NULL, 2), 1);
    daemon_stop(A, SIGTERM);

    daemon_start(A, "unix:///run/none.sock");
    ASSERT_COUNT(metric(A, "connected"), 0);
    ASSERT_CONTAINS(on(A, "xdplimit status"), "No such file");
    fleet_stop();
}

Test(faults, a_restarted_daemon_counts_nothing_twice)
{
    fleet_start(2, POLICY);
    ASSERT_COUNT(arrivals(A, CLIENT4, 53, 3), 3);
    ASSERT_COUNT(arrivals(B, CLIENT4, 53, 2), 2);
    await_news();
    daemon_stop(B, SIGKILL);
    ASSERT_COUNT(arrivals(B, CLIENT4, 53, 4), 4);
    daemon_start(B, REDIS_URL);
    await_connected(B, true);
    await_news();
    partition(A, true);
    ASSERT_COUNT(arrivals(B, CLIENT4, 53, 30), 11);
    ASSERT_COUNT(arrivals(A, CLIENT4, 53, 30), 11);
    fleet_stop();
}

Test(faults, redis_may_restart_or_lose_keys_and_scripts)
{
    fleet_start(2, POLICY);
    on(A, "xdplimit ban --shared " OTHER4 " 1h");
    await_news();
    redis_kill();
    await_connected(A, false);
    await_connected(B, false);
    ASSERT_COUNT(arrivals(A, CLIENT4, 53, 30), 20);
    redis_start("");
    assert_sharing();
    ASSERT_COUNT(redis_do("HEXISTS " KEY_BANS " %s", OTHER4 " *"), 1);

    redis_do("FLUSHALL");
    redis_do("SCRIPT FLUSH");
    assert_sharing();
    fleet_stop();
}

Test(faults, a_redis_that_refuses_writes_is_reported)
{
    fleet_start(2, POLICY);
    redis_do("REPLICAOF " REDIS_ADDRESS " 1");
    await_connected(A, false);
    AWAIT(strstr(on(A, "xdplimit status"), "READONLY"));
    ASSERT_COUNT(arrivals(A, CLIENT4, 53, 12), 12);
    redis_do("REPLICAOF NO ONE");
    assert_sharing();
    ASSERT_COUNT(arrivals(B, CLIENT4, 53, 30), 8);
    fleet_stop();
}

Test(faults, redis_may_keep_any_time)
{
    const char *library = getenv("SKEW_LIBRARY");

    cr_assert(library, "set SKEW_LIBRARY, or run 'make test-cluster'");
    fleet_start(2, POLICY);
    for (int hours = 5; hours >= -5; hours -= 10) {
        redis_kill();
        await_connected(A, false);
        await_connected(B, false);
        redis_start(text("LD_PRELOAD=%s SKEW_SECONDS=%d", library, hours * 3600));

        AUTO_REPLY redisReply *now = redis_ask("TIME");

        ASSERT_BETWEEN(strtoll(now->element[0]->str, NULL, 10) - time(NULL) - hours * 3600LL, -60,
                       60);
        assert_sharing();
    }
    on(B, "xdplimit unban 203.0.113.100; xdplimit ban --shared " CLIENT4 " 5s");
    AWAIT(!is_shut_out(A, "203.0.113.100"));
    AWAIT(!is_shut_out(A, CLIENT4));
    cr_assert(is_shut_out(A, "203.0.113.101"));
    fleet_stop();
}

Test(faults, wrong_types_under_our_keys_heal)
{
    fleet_start(2, POLICY);
    on(A, "xdplimit ban --shared " CLIENT4 " forever; xdplimit ban --shared " OTHER4 " 1h");
    await_news();
    redis_do("MSET " KEY_LOG " a " KEY_BANS " b " KEY_ENDLESS " c");
    await_news();
    assert_sharing();
    ASSERT_COUNT(redis_do("HEXISTS " KEY_BANS " %s", OTHER4 " *"), 1);
    redis_do("DEL " KEY_ENDLESS);
    AWAIT(redis_do("HEXISTS " KEY_ENDLESS " %s", CLIENT4 " *"));
    ASSERT_TEXT(redis_lasting_keys(), KEY_ENDLESS " ");
    fleet_stop();
}

Test(faults, garbage_in_our_keys_is_harmless)
{
    static const char *const pairs[][2] = {
        {"", ""},
        {"from", "nobody"},
        {CLIENT4, "5 0 banned x"},
        {CLIENT4 " *", "banned"},
        {CLIENT4 " *", "5 -1 banned x"},
        {CLIENT4 " *", "99999999999999 0 banned x"},
        {CLIENT4 " no/rule", "5 0 banned x"},
        {CLIENT4 "/99 *", "5 0 banned x"},
        {"key:00 dns", "5 0 banned x"},
        {"key:000102030405060708090a0b0c0d0e0f *", "5 0 banned x"},
        {"0.0.0.0/0 *", "5 0 banned x"},
    };

    fleet_start(2, POLICY);
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        redis_do("XADD " KEY_LOG " * %s %s", pairs[i][0], pairs[i][1]);
        redis_do("XADD " KEY_LOG " * from x spent %s", pairs[i][1]);
        redis_do("HSET " KEY_BANS " %s %s", pairs[i][0], pairs[i][1]);
    }
    redis_do("EVAL %s 1 " KEY_BANS, "for n = 1, 20000 do redis.call('HSET', KEYS[1], n, n) end");
    redis_do("HSET " KEY_BANS " epoch nonsense");
    redis_do("HSET " KEY_ENDLESS " epoch nonsense");
    assert_sharing();
    redis_do("XADD " KEY_LOG " 18446744073709551615-18446744073709551615 a b");
    assert_sharing();
    cr_assert(!is_shut_out(A, CLIENT4) && !is_shut_out(B, CLIENT4));
    ASSERT_COUNT(metric(A, "outages_total") + metric(B, "outages_total"), 0);
    fleet_stop();
}

Test(faults, an_absurd_amount_costs_one_period_more)
{
    static struct spent items[MESSAGE_MOST_ITEMS];
    AUTO_FREE char *forged = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&forged, &size);

    fleet_start(1, POLICY "limit api 20/h requests anchored shared\n");
    ASSERT_COUNT(served(A, CLIENT4, NULL, 1), 1);
    AWAIT(redis_do("XLEN " KEY_LOG));

    AUTO_REPLY redisReply *log = redis_ask("XRANGE " KEY_LOG " - +");
    const redisReply *message = log->element[0]->element[1]->element[3];

    ASSERT_COUNT(message_read(message->str, message->len, items), 1);
    items[0].amount = UINT32_MAX;
    message_write(items, 1, out);
    fclose(out);
    for (int i = 0; i < 3; i++)
        redis_do("XADD " KEY_LOG " * from x spent %b", forged, size);
    await_news();

    const char *wait = strstr(http_finish(check_begin(A, CLIENT4, NULL)), "Retry-After:");

    cr_assert(wait);
    ASSERT_BETWEEN(strtoll(strchr(wait, ' '), NULL, 10), 7000, 7201);
    fleet_stop();
}
