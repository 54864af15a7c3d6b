/* Subjects, amounts, shared budgets, settlements and credits with an id, on several servers. */
#include <signal.h>

#include "clients.h"

#define KEY     "acme-key-0123456789"
#define AS_ACME "X-Real-IP: " CLIENT4 "\r\nX-Api-Key: " KEY "\r\n"
#define AS_ANN  "X-Real-IP: " OTHER4 "\r\nX-Subject: ann\r\n"

#define TEST_BOTH_KINDS(name)                                                                      \
    static void name(const char *sharing);                                                         \
    Test(plans, name##_shared)                                                                     \
    {                                                                                              \
        name("shared");                                                                            \
    }                                                                                              \
    Test(plans, name##_strict)                                                                     \
    {                                                                                              \
        name("shared strict");                                                                     \
    }                                                                                              \
    static void name(const char *sharing)

FLEET_SUITE(plans);

static bool pays(enum server server, const char *target, const char *headers)
{
    return strstr(http_finish(http_begin(server, target, headers)), " 200 ");
}

static bool both_have(const char *target, const char *headers, long long remaining)
{
    return header_of(http_finish(http_begin(A, target, headers)), "RateLimit-Remaining") ==
               remaining &&
           header_of(http_finish(http_begin(B, target, headers)), "RateLimit-Remaining") ==
               remaining;
}

static void assert_left(const char *target, const char *headers, long long remaining)
{
    AWAIT(both_have(target, headers, remaining));
    await_news();
    AWAIT(both_have(target, headers, remaining));
}

TEST_BOTH_KINDS(an_own_amount_and_a_shared_budget_hold_everywhere)
{
    const char *policy =
        text("tier paid keys /run/keys.txt amount pro=quota\n"
             "limit trial 10/month requests route trial per customer budget plan %1$s\n"
             "limit pro 20/month requests from @paid per customer budget plan %1$s\n",
             sharing);

    write_file("/run/keys.txt", "key,label,quota\n" KEY ",Acme,500\n");
    fleet_start(2, policy);
    cr_assert(pays(A, "/check/trial?cost=8", AS_ACME));
    assert_left("/quota/trial", AS_ACME, 2);
    cr_assert(pays(B, "/check?cost=300", AS_ACME));
    assert_left("/quota", AS_ACME, 192);
    cr_assert(!pays(A, "/check/trial", AS_ACME));

    /* One retry comes before the other server has heard of the credit, and one after. */
    partition(B, true);
    on(A, "xdplimit credit Acme pro 50 --id first");
    on(B, "xdplimit credit Acme pro 50 --id first");
    partition(B, false);
    on(A, "xdplimit credit Acme plan 8 --id second");
    assert_left("/quota", AS_ACME, 250);
    ASSERT_CONTAINS(on(B, "xdplimit credit Acme plan 8 --id second"), "given before");
    ASSERT_CONTAINS(on(B, "xdplimit credit Acme plan 9 --id second 2>&1 || true"),
                    "another credit");

    redis_do("FLUSHALL");
    server_reboot(A, SIGTERM, policy);
    assert_left("/quota", AS_ACME, 250);
    ASSERT_CONTAINS(on(A, "xdplimit explain Acme"), "250 of 558 left");
    fleet_stop();
    ASSERT_TEXT(run("xdplimit usage --state-dir /run/state0 --state-dir /run/state1 --json | jq "
                    "'[.credits[].units] | add'"),
                "58\n");
}

TEST_BOTH_KINDS(a_subject_is_settled_up_and_down_everywhere)
{
    static const char *const algorithms[] = {"sliding", "anchored", "bucket"};
    const char *policy = "";

    for (size_t i = 0; i < ARRAY_SIZE(algorithms); i++)
        policy = text("%1$slimit %2$s 100/30day requests per subject %2$s %3$s\n", policy,
                      algorithms[i], sharing);
    fleet_start(2, policy);
    cr_assert(pays(A, "/check?cost=60", AS_ANN));
    settle_at(A, AS_ANN, -50);
    assert_left("/quota", AS_ANN, 90);
    settle_at(A, AS_ANN, 140);
    assert_left("/quota", AS_ANN, 0);
    cr_assert(!pays(B, "/check", AS_ANN));

    /* On another server than the one that admitted it. */
    settle_at(B, AS_ANN, -70);
    assert_left("/quota", AS_ANN, 20);
    cr_assert(pays(A, "/check?cost=5", AS_ANN));
    assert_left("/quota", AS_ANN, 15);

    partition(A, true);
    settle_at(A, AS_ANN, -25);
    partition(A, false);
    assert_left("/quota", AS_ANN, 40);

    const char *quota = http_finish(http_begin(B, "/quota", AS_ANN));

    for (size_t i = 0; i < ARRAY_SIZE(algorithms); i++)
        ASSERT_CONTAINS(quota, text("\"%s\";r=40;", algorithms[i]));
    ASSERT_CONTAINS(on(B, "xdplimit explain ann"), "ann has 40 of 100 left");
    on(B, "xdplimit unban --subject ann");
    assert_left("/quota", AS_ANN, 100);
    fleet_stop();
}

/* The days until the bucket has room again, to the nearest. */
static long long days_to_wait(enum server server)
{
    return (header_of(http_finish(http_begin(server, "/quota", AS_ANN)), "RateLimit-Reset") +
            43200) /
           86400;
}

Test(plans, an_overdrawn_bucket_is_written_back_whole)
{
    fleet_start(2, "limit tokens 10/10day requests per subject bucket shared strict\n");
    cr_assert(pays(A, "/check", AS_ANN));
    settle_at(A, AS_ANN, 49);
    AWAIT(days_to_wait(B) == 41);
    redis_do("FLUSHALL");
    AWAIT(days_to_wait(B) == 41);
    partition(A, true);
    settle_at(A, AS_ANN, 20);
    partition(A, false);
    AWAIT(days_to_wait(B) == 61);
    await_news();
    ASSERT_COUNT(days_to_wait(A), 61);
    fleet_stop();
}
