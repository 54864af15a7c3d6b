/* `shared strict`, through the daemons. */
#include <signal.h>

#include "clients.h"

FLEET_SUITE(strict);

/*
 * Plays a scene that Redis must decide throughout. The scene returns false, and judges nothing, if
 * a daemon decided alone. A stall of the machine does that now and then, so the scene starts
 * afresh; a fault does it every time.
 */
static void play_until_redis_decides(bool (*scene)(void), int servers, const char *policy)
{
    for (int tries = 1;; tries++) {
        fleet_start(servers, policy);

        const bool is_judged = scene();

        fleet_stop();
        if (is_judged)
            return;
        cr_assert(tries < 6, "daemons decided alone in each of %d tries, with Redis up", tries);
        for (int server = A; server < servers; server++)
            on(server, "xdplimit unload");
        run("rm -rf /run/state?");
        redis_do("FLUSHALL");
    }
}

static bool race_for_the_last_request(void)
{
    const long long clients = 60;
    long long total = 0;

    for (int number = 1; number <= clients; number++) {
        const char *client = text("203.0.113.%d", number);

        ASSERT_COUNT(served(A, client, NULL, 4), 4);

        const int first = check_begin(B, client, NULL), second = check_begin(C, client, NULL);
        const int count = check_is_served(first) + check_is_served(second);

        ASSERT_BETWEEN(count, 1, 2);
        total += count;
    }
    if (decided_alone(3))
        return false;
    ASSERT_COUNT(total, clients);
    ASSERT_TEXT(redis_lasting_keys(), "");
    return true;
}

Test(strict, of_two_at_once_for_the_last_request_one_is_served)
{
    play_until_redis_decides(race_for_the_last_request, 3,
                             "limit api 5/h requests shared strict\n");
}

static bool refuse_under_two_rules(void)
{
    ASSERT_COUNT(served(A, CLIENT4, NULL, 3), 3);

    const char *refusal = http_finish(check_begin(B, CLIENT4, NULL));
    const unsigned again = served(B, CLIENT4, NULL, 5), others = served(B, OTHER4, NULL, 3);

    if (decided_alone(2))
        return false;
    ASSERT_CONTAINS(refusal, "Retry-After: 3");
    ASSERT_COUNT(again, 0);
    ASSERT_COUNT(others, 2);
    return true;
}

Test(strict, a_refusal_is_charged_to_no_rule_and_says_how_long)
{
    play_until_redis_decides(refuse_under_two_rules, 2,
                             "limit each 3/h requests shared strict\n"
                             "limit all  5/day requests per total bucket shared strict\n");
}

static bool is_refused_at_once_after_a_restart(const char *client)
{
    ASSERT_COUNT(served(A, client, NULL, 1), 1);
    daemon_stop(B, SIGTERM);
    daemon_start(B, REDIS_URL);
    return !served(B, client, NULL, 1);
}

/* A daemon waits only briefly for Redis, so a loaded machine may need more tries. */
Test(strict, a_daemon_asks_redis_about_its_very_first_request)
{
    fleet_start(2, "limit api 1/h requests shared strict\n");
    for (int host = 1; !is_refused_at_once_after_a_restart(text("203.0.113.%d", host)); host++)
        cr_assert(host < 40, "the first request was always decided alone");
    fleet_stop();
}

Test(strict, a_frozen_redis_holds_up_few_requests)
{
    fleet_start(2, "limit api 20/h requests shared strict\n");
    redis_signal(SIGSTOP);
    ASSERT_COUNT(served(A, CLIENT4, NULL, 30), 20);
    ASSERT_COUNT(metric(A, "connected"), 0);
    ASSERT_COUNT(decided_alone(1), 20);
    await_connected(B, false);
    redis_signal(SIGCONT);
    await_connected(A, true);
    await_connected(B, true);

    /* Only the first was sent, and so only the first waited. */
    ASSERT_COUNT(metric(A, "strict_restored_total"), 19);
    ASSERT_COUNT(served(B, CLIENT4, NULL, 30), 0);
    fleet_stop();
}

Test(strict, the_daemon_ends_well_with_requests_under_way)
{
    fleet_start(1, "limit api 20/h requests shared strict\n");
    redis_signal(SIGSTOP);

    const int waiting = check_begin(A, CLIENT4, NULL);

    /* Once a later request is answered, the daemon has read this one. */
    metric(A, "connected");
    daemon_stop(A, SIGTERM);
    cr_assert(check_is_served(waiting));
}

/* They reach each daemon in one turn of its loop, and so Redis in one call. */
static bool ask_together(void)
{
    enum {
        CLIENTS = 3,
        EACH = 30
    };
    int waiting[CLIENTS * EACH];
    unsigned units[CLIENTS] = {0}, total = 0;

    for (int client = 0; client < CLIENTS; client++)
        ASSERT_COUNT(served(B, text("203.0.113.%d", client), NULL, 9), 9);
    daemon_signal(A, SIGSTOP);
    for (size_t i = 0; i < ARRAY_SIZE(waiting); i++)
        waiting[i] = check_at(A, text("?cost=%zu", i % CLIENTS + 1),
                              text("203.0.113.%zu", i % CLIENTS), NULL);
    daemon_signal(A, SIGCONT);
    for (size_t i = 0; i < ARRAY_SIZE(waiting); i++)
        units[i % CLIENTS] += check_is_served(waiting[i]) * (i % CLIENTS + 1);
    if (decided_alone(2))
        return false;
    for (int client = 0; client < CLIENTS; client++) {
        ASSERT_COUNT(units[client], 12);
        total += 9 + units[client];
    }
    await_news();
    ASSERT_COUNT(metric(A, "strict_restored_total"), 0);
    on(B, "xdplimit remove limit each");
    ASSERT_COUNT(left_at(B, "", CLIENT4, NULL), 1000 - total);
    return true;
}

Test(strict, requests_that_come_together_are_decided_in_turn)
{
    play_until_redis_decides(ask_together, 2,
                             "limit each 21/h requests shared strict\n"
                             "limit all 1000/h requests per total anchored shared strict\n");
}
