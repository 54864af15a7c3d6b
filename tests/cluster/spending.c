/* `shared`: one budget across servers. */
#include <signal.h>
#include <time.h>

#include "clients.h"
#include "cluster/message.h"
#include "cluster/names.h"

FLEET_SUITE(spending);

Test(spending, a_budget_follows_its_client)
{
    fleet_start(3, "limit sliding  20/h udp port 9000 shared\n"
                   "limit anchored 20/h udp port 9001 anchored shared\n"
                   "limit bucket   20/day udp port 9002 bucket shared\n"
                   "limit bytes    2kB/day udp port 9003 sliding shared\n"
                   "limit network  20/h udp port 9004 per /24,/48 shared\n"
                   "limit total    20/h udp port 9005 per total shared\n"
                   "limit sticky   20/h udp port 9006\n");
    for (uint16_t port = 9000; port <= 9006; port++)
        ASSERT_COUNT(arrivals(A, CLIENT4, port, 8), 8);
    ASSERT_COUNT(arrivals(A, CLIENT6, 9000, 15), 15);
    await_news();
    for (uint16_t port = 9000; port <= 9006; port++)
        ASSERT_COUNT(arrivals(B, CLIENT4, port, 7), 7);
    await_news();
    for (uint16_t port = 9000; port <= 9003; port++)
        ASSERT_COUNT(arrivals(C, CLIENT4, port, 30), 5);
    ASSERT_COUNT(arrivals(C, OTHER4, 9000, 30), 20);
    ASSERT_COUNT(arrivals(C, OTHER4, 9004, 30), 5);
    ASSERT_COUNT(arrivals(C, OTHER6, 9005, 30), 5);
    ASSERT_COUNT(arrivals(C, CLIENT4, 9006, 30), 20);
    ASSERT_COUNT(arrivals(C, "2001:db8:c000:7::99", 9000, 30), 5);
    await_news();
    for (uint16_t port = 9000; port <= 9005; port++)
        ASSERT_COUNT(arrivals(A, CLIENT4, port, 30), 0);
    ASSERT_TEXT(redis_lasting_keys(), "");
    fleet_stop();
}

Test(spending, requests_count_by_key_wherever_they_come_from)
{
    write_file("/run/keys.txt", "sk-0123456789abcdef Example\n");
    fleet_start(2, "tier paid keys keys.txt\nlimit api 10/h requests per key shared\n");
    ASSERT_COUNT(served(A, CLIENT4, "sk-0123456789abcdef", 6), 6);
    ASSERT_COUNT(served(A, CLIENT4, NULL, 3), 3);
    await_news();
    ASSERT_COUNT(served(B, OTHER4, "sk-0123456789abcdef", 10), 4);
    ASSERT_COUNT(served(B, CLIENT4, NULL, 10), 7);
    fleet_stop();
}

static double seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Paced by rounds, so that a slow machine delays the flood as much as the news of it. */
Test(spending, a_flood_on_all_servers_gets_one_limit_in_the_long_run)
{
    fleet_start(3, "limit window 30/s udp port 9000 shared\n"
                   "limit bucket 30/s udp port 9001 bucket shared\n"
                   "limit fixed  30/s udp port 9002 fixed shared\n");

    const double start = seconds_now();
    unsigned arrived[3] = {0};

    while (seconds_now() < start + 7) {
        for (enum server server = A; server < SERVERS; server++)
            for (size_t rule = 0; rule < ARRAY_SIZE(arrived); rule++)
                arrived[rule] += arrivals(server, CLIENT4, 9000 + rule, 32);
        await_rounds(2);
    }

    /* Two periods begun, and the two other servers' overshoot. Apart they would admit over 600. */
    const long long most = (long long)(30 * (seconds_now() - start + 2 + 2));

    for (size_t rule = 0; rule < ARRAY_SIZE(arrived); rule++)
        ASSERT_BETWEEN(arrived[rule], 100, most);
    fleet_stop();
}

static size_t read_entry(const redisReply *entry, struct spent items[MESSAGE_MOST_ITEMS])
{
    const redisReply *message = entry->element[1]->element[3];

    return message_read(message->str, message->len, items);
}

static void flood_with_abusers(unsigned forged)
{
    static struct spent items[MESSAGE_MOST_ITEMS];
    size_t abusers = 0;

    /* The flood may be larger than that guard's burst, and all of it is to be counted. */
    fleet_start(2, "limit dns 100/h udp port 53 shared\nguard newcomers off\n");
    ASSERT_COUNT(redis_do("EXISTS " KEY_LOG), 0);
    /* Not frozen: that might be halfway through a survey, whose round would then see only part. */
    daemon_stop(A, SIGTERM);
    ASSERT_COUNT(arrivals_from_many(A, 53, forged), forged);
    for (int host = 1; host <= 20; host++)
        ASSERT_COUNT(arrivals(A, text("203.0.113.%d", host), 53, 60), 60);
    daemon_start(A, REDIS_URL);
    AWAIT(redis_do("XLEN " KEY_LOG) > 0);

    AUTO_REPLY redisReply *log = redis_ask("XRANGE " KEY_LOG " - + COUNT 1");

    ASSERT_COUNT(read_entry(log->element[0], items), MESSAGE_MOST_ITEMS);
    for (size_t i = 0; i < MESSAGE_MOST_ITEMS; i++)
        abusers += items[i].amount == 60;
    ASSERT_COUNT(abusers, 20);

    AWAIT(metric(B, "updates_received_total") >= forged + 20);
    await_news();
    ASSERT_COUNT(metric(A, "updates_sent_total"), forged + 20);
    ASSERT_COUNT(arrivals(B, "203.0.113.7", 53, 100), 40);
    ASSERT_COUNT(arrivals(B, "100.64.1.1", 53, 100), 99);
    fleet_stop();
}

Test(spending, a_forged_flood_is_capped_and_abusers_go_first)
{
    flood_with_abusers(3 * MESSAGE_MOST_ITEMS);
}

Test(spending, abusers_go_first_among_more_sources_than_a_round_looks_at)
{
    flood_with_abusers(10 * MESSAGE_MOST_ITEMS);
}

Test(spending, policies_that_differ_do_no_harm)
{
    fleet_start(1, "limit period 20/h udp port 9000 shared\n"
                   "limit unit   20/h udp port 9001 shared\n"
                   "limit mine   20/h udp port 9002 shared\n"
                   "limit opted  20/h udp port 9003 shared\n"
                   "limit amount 20/h udp port 9004 shared\n"
                   "limit small  500/2s udp port 9005 shared\n");
    server_attach(B, "limit small  5/2s udp port 9005 shared\n"
                     "limit amount 30/h udp port 9004 shared\n"
                     "limit opted  20/h udp port 9003\n"
                     "limit theirs 20/h udp port 9002 shared\n"
                     "limit unit   2kB/h udp port 9001 sliding shared\n"
                     "limit period 20/day udp port 9000 shared\n");
    daemon_start(B, REDIS_URL);
    await_connected(B, true);
    for (uint16_t port = 9000; port <= 9004; port++)
        ASSERT_COUNT(arrivals(A, CLIENT4, port, 20), 20);
    ASSERT_COUNT(arrivals(A, CLIENT4, 9005, 400), 400);
    await_news();
    for (uint16_t port = 9000; port <= 9003; port++)
        ASSERT_COUNT(arrivals(B, CLIENT4, port, 30), 20);
    ASSERT_COUNT(arrivals(B, CLIENT4, 9004, 30), 10);
    /* What was within A's limit leaves B no debt. */
    sleep(2);
    ASSERT_COUNT(arrivals(B, CLIENT4, 9005, 5), 5);
    fleet_stop();
}

Test(spending, the_daemon_follows_a_new_policy_and_a_new_limiter)
{
    fleet_start(2, "limit first 20/h udp port 9000 shared\n");
    on(A, "xdplimit ban --shared " OTHER4 " 1h; xdplimit limit next 20/h udp port 9001 shared");
    on(B, "xdplimit unload");
    server_attach(B, "limit next 20/h udp port 9001 shared\n");
    AWAIT(is_shut_out(B, OTHER4));
    ASSERT_COUNT(arrivals(B, CLIENT4, 9001, 12), 12);
    await_news();
    ASSERT_COUNT(arrivals(A, CLIENT4, 9001, 30), 8);
    fleet_stop();
}
