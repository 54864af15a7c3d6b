/* Customers' budgets and credits, through the commands and the daemon. */
#include <sys/wait.h>

#include "scene.h"
#include "util/memory.h"

#define CREDIT "xdplimit credit --state-dir /run/state "

LAB_SUITE(quotas);

static const char *headers_with(const char *key)
{
    return text(FROM_CLIENT "X-Api-Key: %s\r\n", key);
}

static unsigned admitted(unsigned count, const char *key)
{
    unsigned passed = 0;

    while (count--)
        passed += status_of(get("/check", headers_with(key))) == 200;
    return passed;
}

static long long left(const char *customer, const char *rule)
{
    return json_integer_at(run("xdplimit explain --json %s", customer),
                           text("rules.%s.budget.remaining", rule));
}

static void sell(const char *rules)
{
    write_file("/run/keys.txt", "sk_live_acme_1 Acme\nsk_live_acme_2 Acme\nsk_live_bolt_1 Bolt\n");
    apply(text("tier paid keys /run/keys.txt\n%s", rules));
}

Test(quotas, a_credit_is_spent_shown_and_kept_through_a_resize)
{
    sell("limit plan 3/30d requests from @paid per customer anchored\n");

    const struct process serve = start_serve();

    ASSERT_COUNT(admitted(2, "sk_live_acme_1") + admitted(2, "sk_live_acme_2"), 3);
    ASSERT_CONTAINS(run("xdplimit explain Acme"), "Acme has no room under rule plan");
    ASSERT_CONTAINS(run("xdplimit top --rows all"), "Acme");
    ASSERT_CONTAINS(run(CREDIT "Acme plan 4"), "credited Acme with 4 under rule plan");
    ASSERT_COUNT(json_integer_at(run(CREDIT "Acme plan 1 --json"), "total"), 5);
    ASSERT_CONTAINS(run("xdplimit events"), "Acme was credited 4 under rule plan");
    ASSERT_COUNT(admitted(2, "sk_live_acme_2"), 2);
    run("xdplimit resize 5k");
    ASSERT_CONTAINS(run("xdplimit explain Acme"), "Acme has 3 of 8 left");
    ASSERT_COUNT(admitted(9, "sk_live_acme_1"), 3);
    ASSERT_COUNT(admitted(9, "sk_live_bolt_1"), 3);
    stop(serve);
}

Test(quotas, a_credit_that_could_not_be_spent_or_stored_is_refused)
{
    sell("limit plan 3/day requests from @paid per customer shared strict\n"
         "limit each 3/day requests per key\nlimit free 3/day requests not from @paid per key\n"
         "limit all 9/day requests\nlimit shut 0/s requests route x per key\n");
    assert_refused(2, "no customer in the policy", CREDIT "sk_live_acme_1 plan 1");
    assert_refused(2, "no such rule", CREDIT "Acme pan 1");
    assert_refused(2, "keeps no budget for a customer", CREDIT "Acme all 1");
    assert_refused(2, "has 2 keys", CREDIT "Acme each 1");
    assert_refused(2, "does not apply to Bolt", CREDIT "Bolt free 1");
    assert_refused(2, "limit of 0", CREDIT "Bolt shut 1");
    assert_refused(2, "at least 1", CREDIT "Acme plan 0");
    assert_refused(2, "not a count", CREDIT "Acme plan many");
    assert_refused(2, "would pass", CREDIT "Acme plan 1G");
    assert_refused(1, "/run/keys.txt", "xdplimit credit --state-dir /run/keys.txt Acme plan 1");
    ASSERT_COUNT(left("Acme", "plan"), 3);
    run(CREDIT "Bolt each 2");
    ASSERT_COUNT(left("Bolt", "each"), 5);
}

Test(quotas, unban_clears_a_customers_budgets_but_not_its_credit)
{
    sell("limit plan 3/30d requests per customer\nlimit each 2/30d requests per key\n");

    const struct process serve = start_serve();

    run(CREDIT "Acme plan 1");
    ASSERT_COUNT(admitted(3, "sk_live_acme_1") + admitted(3, "sk_live_acme_2") +
                     admitted(3, "sk_live_bolt_1"),
                 6);
    ASSERT_TEXT(run("xdplimit unban --customer Acme"),
                "Acme was not banned; cleared what it had spent\n");
    ASSERT_TEXT(run("xdplimit unban --customer Acme"), "unchanged\n");
    ASSERT_CONTAINS(attempt("xdplimit unban --customer acme").err, "no customer in the policy");
    ASSERT_COUNT(admitted(3, "sk_live_acme_1") + admitted(3, "sk_live_acme_2"), 4);
    ASSERT_COUNT(admitted(1, "sk_live_bolt_1"), 0);
    run("xdplimit limit plan 3/30d requests per customer ban 1h");
    ASSERT_COUNT(admitted(1, "sk_live_acme_1"), 0);
    ASSERT_CONTAINS(run("xdplimit bans"), "Acme");
    ASSERT_CONTAINS(run("xdplimit explain Acme"), "Acme is banned");
    ASSERT_TEXT(run("xdplimit unban --customer Acme"), "unbanned\n");
    ASSERT_COUNT(admitted(1, "sk_live_acme_2"), 1);
    stop(serve);
}

#define PLANS                                                                                      \
    "limit plan 9/30d requests from @paid per customer bucket\n"                                   \
    "limit each 8/30d requests from @paid per key anchored\n"                                      \
    "limit free 7/30d requests not from @paid anchored\n"                                          \
    "limit all 99/30d requests from @paid per total anchored\n"

/* The rules go by a change of policy, or are left out at a boot. */
static void unban_while_the_rules_are_away(bool reboots)
{
    sell(PLANS);

    struct process serve = start_serve();

    run(CREDIT "Acme plan 1");
    ASSERT_COUNT(admitted(3, "sk_live_acme_1") + admitted(2, "sk_live_bolt_1") + admitted(4, "-"),
                 9);
    if (reboots) {
        stop(serve);
        run("xdplimit unload");
    }
    sell("");
    if (reboots)
        serve = start_serve();
    ASSERT_COUNT(admitted(9, "sk_live_acme_1"), 9);
    ASSERT_TEXT(run("xdplimit unban --customer Acme"),
                "Acme was not banned; cleared what it had spent\n");
    ASSERT_TEXT(run("xdplimit unban --customer Acme"), "unchanged\n");
    ASSERT_TEXT(run("xdplimit unban ::/0"), "unchanged\n");
    ASSERT_CONTAINS(run("xdplimit unban 0.0.0.0/0"), "cleared what it had spent");
    sell(PLANS);

    const char *acme = get("/quota", headers_with("sk_live_acme_1"));
    const char *bolt = get("/quota", headers_with("sk_live_bolt_1"));

    ASSERT_CONTAINS(acme, "\"plan\";r=10;");
    ASSERT_CONTAINS(acme, "\"each\";r=8;");
    ASSERT_CONTAINS(acme, "\"all\";r=94;");
    ASSERT_CONTAINS(bolt, "\"plan\";r=7;");
    ASSERT_CONTAINS(bolt, "\"each\";r=6;");
    ASSERT_CONTAINS(get("/quota", FROM_CLIENT), "\"free\";r=7;");
    ASSERT_LACKS(stop(serve).err, "damaged");
}

Test(quotas, unban_reaches_budgets_that_wait_for_their_rule)
{
    unban_while_the_rules_are_away(false);
}

Test(quotas, unban_reaches_budgets_whose_rule_a_boot_left_out)
{
    unban_while_the_rules_are_away(true);
}

static bool has_ended(struct process process)
{
    siginfo_t info = {0};

    return waitid(P_PID, process.pid, &info, WEXITED | WNOHANG | WNOWAIT) || info.si_pid;
}

Test(quotas, the_table_of_keys_grows_under_traffic_and_loses_nothing)
{
    sell("limit plan 1M/30d requests from @paid per customer\n");

    const struct process serve = start_serve();
    const char *capacity = "request_keys.capacity", *headers = headers_with("sk_live_acme_1");
    AUTO_CLOSE const int client = dial();
    long long calls = admitted(5, "sk_live_acme_2");

    ASSERT_BETWEEN(json_integer_at(run("xdplimit status --json"), capacity), 3, 20000);
    run("seq -f 'sk_live_more_%%.0f' 30000 >> /run/keys.txt");

    const struct process change = process_start("xdplimit tier paid keys /run/keys.txt", false);

    for (; !has_ended(change); calls++, usleep(200)) {
        send_get(client, "/check", headers);
        ASSERT_COUNT(status_of(read_reply(client)), 200);
    }
    ASSERT_COUNT(process_finish(change).status, 0);
    ASSERT_BETWEEN(json_integer_at(run("xdplimit status --json"), capacity), 60000, 90000);
    ASSERT_COUNT(left("Acme", "plan"), 1000000 - calls);
    stop(serve);
}
