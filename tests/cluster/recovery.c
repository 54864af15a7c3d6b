/* Whatever Redis loses of strict budgets comes back, once. */
#include <signal.h>
#include <time.h>

#include "clients.h"

/* One for each algorithm, on a route of its name. None gives anything back while a test runs. */
#define POLICY                                                                                     \
    "limit sliding  90/day   requests route sliding shared strict\n"                               \
    "limit month    90/month requests route month shared strict\n"                                 \
    "limit anchored 90/day   requests route anchored anchored shared strict\n"                     \
    "limit bucket   90/day   requests route bucket bucket burst 90 shared strict\n"                \
    "limit total    90/day   requests route total per total shared strict\n"

static const char *const routes[] = {"sliding", "month", "anchored", "bucket", "total"};

FLEET_SUITE(recovery);

static void spend(enum server server, unsigned count)
{
    for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
        ASSERT_COUNT(served_at(server, text("/%s", routes[i]), CLIENT4, NULL, count), count);
}

static bool has_left(enum server server, long long left)
{
    bool agrees = true;

    for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
        agrees &= left_at(server, routes[i], CLIENT4, NULL) == left;
    return agrees;
}

/* It must also stay so, while the servers go on claiming. */
static void assert_left(int servers, long long left)
{
    AWAIT(has_left(servers - 1, left));
    await_all_connected(servers);
    await_news();
    for (int server = A; server < servers; server++)
        AWAIT(has_left(server, left));
}

static void restart_redis(int servers)
{
    redis_kill();
    for (int server = A; server < servers; server++)
        await_connected(server, false);
    redis_start("");
}

static long long keys_like(const char *pattern)
{
    AUTO_REPLY redisReply *keys = redis_ask("KEYS %s", pattern);

    return (long long)keys->elements;
}

static void evict(const char *pattern)
{
    cr_assert(redis_do("EVAL %s 0 %s",
                       "return redis.call('DEL', unpack(redis.call('KEYS', ARGV[1])))", pattern));
}

Test(recovery, after_redis_restarts_and_a_server_reboots)
{
    fleet_start(3, POLICY);
    spend(A, 30);
    spend(B, 20);
    restart_redis(3);
    server_reboot(A, SIGTERM, POLICY);
    assert_left(3, 40);

    /* This time Redis still has its share. */
    server_reboot(B, SIGTERM, POLICY);
    assert_left(3, 40);
    ASSERT_BETWEEN(served_at(C, "/month", CLIENT4, NULL, 60), 40, 40 + decided_alone(3));
    ASSERT_TEXT(redis_lasting_keys(), "");
    fleet_stop();
}

/* Frozen, B makes no attempt of its own. Under load it may connect later than a request waits. */
Test(recovery, the_first_request_after_an_outage_is_put_to_redis)
{
    unsigned refused = 0;

    fleet_start(2, "limit api 90/day requests shared strict\n");
    ASSERT_COUNT(served(A, CLIENT4, NULL, 90), 90);
    for (unsigned tries = 0; tries < 30 && refused < 2; tries++) {
        redis_kill();
        await_connected(B, false);
        daemon_signal(B, SIGSTOP);
        redis_start("");
        AWAIT(keys_like(KEY_PREFIX NAME_STRICT "*") == 1);

        const int request = check_begin(B, CLIENT4, NULL);

        daemon_signal(B, SIGCONT);
        refused += !check_is_served(request);
        await_all_connected(2);
    }
    ASSERT_COUNT(refused, 2);
    fleet_stop();
}

Test(recovery, what_was_admitted_during_an_outage_is_written_back)
{
    fleet_start(3, POLICY);
    spend(A, 10);
    spend(B, 10);
    partition(A, true);
    spend(A, 15);
    spend(B, 5);
    partition(A, false);
    assert_left(3, 50);

    /* Also by a daemon that did not see it happen. */
    partition(B, true);
    spend(B, 7);
    daemon_stop(B, SIGKILL);
    daemon_start(B, REDIS_URL);
    partition(B, false);
    assert_left(3, 43);
    fleet_stop();
}

Test(recovery, evicted_keys_come_back_with_no_request)
{
    fleet_start(3, POLICY);
    spend(A, 30);
    spend(B, 20);
    evict(KEY_PREFIX NAME_STRICT "*");
    AWAIT(keys_like(KEY_PREFIX NAME_STRICT "*") == ARRAY_SIZE(routes));
    assert_left(3, 40);
    evict(KEY_PREFIX NAME_SHARES "*");
    AWAIT(keys_like(KEY_PREFIX NAME_SHARES "*") == ARRAY_SIZE(routes));
    assert_left(3, 40);
    redis_do("FLUSHALL");
    assert_left(3, 40);
    cr_assert(metric(A, "strict_losses_total"));
    ASSERT_CONTAINS(daemon_stop(A, SIGTERM).err, "Redis lacked spending");
    fleet_stop();
}

/* A is frozen, so that it is B's request which finds the loss. */
Test(recovery, a_request_that_finds_a_loss_waits_for_the_other_shares)
{
    fleet_start(2, "limit api 90/day requests shared strict\n");
    ASSERT_COUNT(served(A, CLIENT4, NULL, 80) + served(B, CLIENT4, NULL, 10), 90);

    /* On a loaded machine A may be later than the request waits, and then it is served. */
    unsigned refused = 0;

    for (unsigned tries = 0; tries < 5 && !refused; tries++) {
        daemon_signal(A, SIGSTOP);
        evict(KEY_PREFIX "s*");

        const int request = check_begin(B, CLIENT4, NULL);

        AWAIT(keys_like(KEY_PREFIX NAME_STRICT "*") == 1);
        daemon_signal(A, SIGCONT);
        refused += !check_is_served(request);
        await_all_connected(2);
    }
    ASSERT_COUNT(refused, 1);

    /* A daemon that stops meanwhile still answers. */
    redis_do("FLUSHALL");

    const int last = check_begin(B, "100.64.0.9", NULL);

    AWAIT(keys_like(KEY_PREFIX NAME_STRICT "*100.64.0.9") == 1);
    daemon_stop(B, SIGTERM);
    cr_assert(check_is_served(last));
    fleet_stop();
}

/* With so many budgets, going round them all takes longer than this test waits. */
Test(recovery, a_request_for_an_evicted_budget_calls_in_the_other_shares)
{
    const unsigned clients = 4000;

    fleet_start(2, "limit api 9/day requests shared strict\n");
    for (unsigned i = 0; i < clients; i++)
        served(A, text("100.64.%u.%u", i / 256, i % 256), NULL, 1);
    await_connected(A, true);
    for (unsigned i = 0; i < 3; i++) {
        const char *client = text("100.64.0.%u", i);

        evict(text(KEY_PREFIX NAME_STRICT "*:%s", client));
        ASSERT_COUNT(served(B, client, NULL, 1), 1);
        await_news();
        ASSERT_COUNT(left_at(B, "", client, NULL), 7);
        await_connected(A, true);
    }
    restart_redis(2);
    AWAIT(keys_like(KEY_PREFIX NAME_STRICT "*") == clients);
    fleet_stop();
}

Test(recovery, a_full_redis_is_reported_and_then_repaired)
{
    fleet_start(2, POLICY);
    spend(A, 10);
    redis_do("CONFIG SET maxmemory 1");
    AWAIT(strstr(on(A, "xdplimit status"), "OOM"));
    cr_assert(!strstr(on(A, "xdplimit status"), "script"));
    spend(A, 10);
    for (int look = 0; look < 10; look++)
        cr_assert(!metric(A, "connected") && !usleep(70000), "connected to a full Redis");
    redis_do("CONFIG SET maxmemory 0");
    assert_left(2, 70);

    /* This one evicts all that it is given. */
    redis_do("CONFIG SET maxmemory-policy allkeys-lru");
    redis_do("CONFIG SET maxmemory 1");
    await_connected(A, false);
    await_connected(B, false);
    spend(B, 5);
    redis_do("CONFIG SET maxmemory 0");
    assert_left(2, 65);
    fleet_stop();
}

/* As with the default policy of ElastiCache, and a neighbour that fills the cache. */
Test(recovery, a_redis_that_evicts_for_want_of_memory_is_repaired)
{
    fleet_start(2, POLICY);
    spend(A, 30);
    spend(B, 20);
    redis_do("CONFIG SET maxmemory-policy volatile-random");
    redis_do("CONFIG SET maxmemory 4mb");
    run("redis-benchmark -s " REDIS_SOCKET
        " -q -n 60000 -r 9999999 -P 50 set other:__rand_int__ %0200d ex 600",
        0);
    AWAIT(metric(A, "strict_losses_total") && metric(B, "strict_losses_total"));
    assert_left(2, 40);
    fleet_stop();
}

Test(recovery, status_says_so_while_redis_keeps_evicting)
{
    fleet_start(1, POLICY);
    spend(A, 10);

    const struct process evictor = process_start(
        "exec redis-cli -s " REDIS_SOCKET " -r -1 -i 0.002 eval \"for _, key in "
        "ipairs(redis.call('KEYS', '*strict*')) do redis.call('DEL', key) end\" 0 >/dev/null",
        false);

    AWAIT(!strcmp(state_of(A), "restoring"));
    kill(evictor.pid, SIGKILL);
    process_finish(evictor);
    assert_left(1, 80);
    AWAIT(!strcmp(state_of(A), "connected"));
    fleet_stop();
}

Test(recovery, losing_the_scripts_is_no_outage)
{
    fleet_start(2, "limit api 20/h requests shared strict\n");
    ASSERT_COUNT(served(A, CLIENT4, NULL, 20), 20);
    for (int i = 0; i < 10; i++) {
        redis_do("SCRIPT FLUSH");
        ASSERT_COUNT(served(B, CLIENT4, NULL, 1), 0);
    }
    ASSERT_COUNT(metric(A, "outages_total") + metric(B, "outages_total"), 0);
    fleet_stop();
}

Test(recovery, a_server_keeps_its_share_when_its_state_folder_is_replaced)
{
    fleet_start(2, POLICY);
    spend(A, 30);
    server_reboot(A, SIGTERM, POLICY);
    await_connected(A, true);
    daemon_stop(A, SIGTERM);
    run("rm -r /run/state0");
    daemon_start(A, REDIS_URL);
    assert_left(2, 60);
    server_reboot(A, SIGTERM, POLICY);
    assert_left(2, 60);
    fleet_stop();
}

/* Under `shared`, each kernel holds what all have spent. */
Test(recovery, a_rule_that_becomes_strict_keeps_its_count)
{
    fleet_start(3, "limit api 90/day requests shared\n");
    ASSERT_COUNT(served(A, CLIENT4, NULL, 20) + served(B, CLIENT4, NULL, 10), 30);
    await_news();
    on(A, "xdplimit limit api 90/day requests shared strict");
    on(B, "xdplimit limit api 90/day requests shared strict");
    server_reboot(C, SIGTERM, "limit api 90/day requests shared strict\n");
    await_news();
    await_all_connected(3);
    ASSERT_COUNT(left_at(C, "", CLIENT4, NULL), 60);
    fleet_stop();
}

/* Windows turn and slices end at other moments in each kernel than in Redis. */
Test(recovery, nothing_is_written_back_while_nothing_is_lost)
{
    static const char *const paths[] = {"/s", "/few", "/f", "/a", "/b"};
    unsigned refused = 0;

    fleet_start(3, "limit s   60/10s requests route s shared strict\n"
                   "limit few 9/10s  requests route few shared strict\n"
                   "limit f   60/10s requests route f fixed shared strict\n"
                   "limit a   60/10s requests route a anchored shared strict\n"
                   "limit b   60/10s requests route b bucket burst 9 shared strict\n");
    for (unsigned step = 0; step < 100; step++) {
        /* C joins late, so its own anchored window would end after the common one. */
        const enum server server = step % (step < 24 ? 2 : 3);

        for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
            const int first = check_at(server, paths[i], CLIENT4, NULL);
            const int second = check_at(server, paths[i], CLIENT4, NULL);

            refused += 2 - check_is_served(first) - check_is_served(second);
        }
        usleep(120000);
    }
    ASSERT_BETWEEN(refused, 100, 900);
    for (enum server server = A; server < SERVERS; server++)
        ASSERT_BETWEEN(metric(server, "strict_restored_total"), 0, decided_alone(3));
    fleet_stop();
}

/* Were each share to refill at the full rate, it would come back 100 tokens fuller. */
Test(recovery, a_bucket_that_three_servers_use_comes_back_as_it_was)
{
    const long long per_second = 10;

    fleet_start(3, "limit b 600/min requests bucket burst 3000 shared strict\n");
    for (enum server server = A; server < SERVERS; server++)
        ASSERT_COUNT(served_at(server, "?cost=1000", CLIENT4, NULL, 1), 1);
    sleep(5);
    await_news();

    const time_t start = time(NULL);
    const long long before = left_at(A, "", CLIENT4, NULL);

    redis_do("FLUSHALL");
    AWAIT(left_at(A, "", CLIENT4, NULL) < 1000);

    const long long after = left_at(A, "", CLIENT4, NULL);

    ASSERT_BETWEEN(after, before - SERVERS, before + 3 * per_second * (time(NULL) - start + 2));
    fleet_stop();
}

Test(recovery, spending_that_is_written_back_ends_when_it_would_have)
{
    static const char *const brief[] = {"sliding", "anchored"};

    fleet_start(2, "limit s 5/min requests route sliding shared strict\n"
                   "limit a 5/min requests route anchored anchored shared strict\n"
                   "limit b 60/min requests route bucket bucket burst 50 shared strict\n");
    for (size_t i = 0; i < ARRAY_SIZE(brief); i++)
        ASSERT_COUNT(served_at(A, text("/%s", brief[i]), CLIENT4, NULL, 5), 5);
    ASSERT_COUNT(served_at(A, "/bucket?cost=50", CLIENT4, NULL, 1), 1);
    sleep(3);
    redis_do("FLUSHALL");
    for (size_t i = 0; i < ARRAY_SIZE(brief); i++) {
        AWAIT(left_at(B, brief[i], CLIENT4, NULL) == 0);
        ASSERT_BETWEEN(header_of(http_finish(check_at(B, text("/%s", brief[i]), CLIENT4, NULL)),
                                 "Retry-After"),
                       20, 57);
    }
    AWAIT(left_at(B, "bucket", CLIENT4, NULL) < 50);
    ASSERT_BETWEEN(left_at(B, "bucket", CLIENT4, NULL), 3, 40);
    fleet_stop();
}
