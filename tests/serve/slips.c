/* A long rule that is left out, renamed or typed wrongly, and then put right. */
#include "plans.h"

#include <signal.h>

#define FOLDER "/run/state"
#define PRO    "limit pro 100/day requests per customer\n"
#define AS_ODD FROM_CLIENT "X-Api-Key: " ODD_KEY "\r\n"

static const char *const slips[] = {
    "",
    "limit plan 100/day requests per customer\n",
    "limit pro 100/day requests\n",
    "limit pro 100/day requests per key\n",
    "limit pro 100/s requests per customer\n",
};

LAB_SUITE(slips);

static long long spend(int cost, const char *headers)
{
    return header_of(get(text("/check?cost=%d", cost), headers), "RateLimit-Remaining");
}

static const char *use(const char *rules)
{
    write_file(POLICY_FILE, text(PAID_TIER "%s", rules));
    return run("xdplimit apply " POLICY_FILE);
}

/* Acme is left with 90 of 120, and the other customer with 95. */
static struct process sell(void)
{
    avoid_midnight();
    write_keys();
    use(PRO);

    const struct process serve = start_serve();

    spend(30, AS_ACME);
    spend(5, AS_ODD);
    run("xdplimit credit Acme pro 20");
    return serve;
}

static const char *query(const char *sql)
{
    return run("sqlite3 -cmd '.timeout 9000' " FOLDER "/state.db '%s'", sql);
}

static void reboot(const char *rules)
{
    run("xdplimit unload");
    use(rules);
}

static void cut_power(struct process serve)
{
    MUST(kill(serve.pid, SIGKILL) == 0);
    process_finish(serve);
}

/* The very next request must meet the old budget. */
Test(slips, lose_nothing_while_the_daemon_runs)
{
    const struct process serve = sell();
    int left = 90;

    for (size_t i = 0; i < ARRAY_SIZE(slips); i++) {
        use(slips[i]);
        ASSERT_COUNT(status_of(get("/check?cost=99", AS_ACME)), 200);
        use(PRO);
        ASSERT_COUNT(spend(1, AS_ACME), --left);
        ASSERT_COUNT(spend(0, AS_ODD), 95);
    }
    ASSERT_LACKS(stop(serve).err, "warning");
}

Test(slips, lose_nothing_that_the_daemon_has_slept_through)
{
    const struct process serve = sell();

    MUST(kill(serve.pid, SIGSTOP) == 0);
    for (size_t i = 0; i < ARRAY_SIZE(slips); i++) {
        use(slips[i]);
        use(PRO);
    }
    MUST(kill(serve.pid, SIGCONT) == 0);
    ASSERT_COUNT(spend(0, AS_ACME), 90);
    stop(serve);
    reboot(PRO);

    const struct process next = start_serve();

    ASSERT_COUNT(spend(0, AS_ACME), 90);
    stop(next);
}

Test(slips, lose_nothing_that_a_killed_daemon_had_yet_to_store)
{
    struct process serve = sell();
    int left = 90;

    for (size_t i = 0; i < ARRAY_SIZE(slips); i++) {
        cut_power(serve);
        use(slips[i]);
        use(PRO);
        serve = start_serve();
        ASSERT_COUNT(spend(1, AS_ACME), --left);
    }
    stop(serve);
}

Test(slips, outlast_a_power_cut_and_a_resize)
{
    struct process serve = sell();

    use(slips[2]);
    cut_power(serve);
    reboot(slips[2]);
    serve = start_serve();
    ASSERT_COUNT(spend(1, AS_ACME), 99);
    run("xdplimit resize 5000");
    use(PRO);
    ASSERT_COUNT(spend(0, AS_ACME), 90);
    stop(serve);
}

Test(slips, lose_nothing_when_the_host_boots_with_one)
{
    struct process serve = sell();
    int left = 90;

    for (size_t i = 0; i < ARRAY_SIZE(slips); i++) {
        stop(serve);
        reboot(slips[i]);
        serve = start_serve();
        ASSERT_COUNT(status_of(get("/check", AS_ACME)), 200);

        const bool has_warned = strstr(stop(serve).err, "comes back with the rule as it was");

        /* The others keep no quotas under that name. */
        ASSERT_COUNT(has_warned, !!strstr(slips[i], "pro 100/day"));
        serve = start_serve();
        use(PRO);
        ASSERT_COUNT(spend(1, AS_ACME), --left);
    }
    stop(serve);
}

Test(slips, lose_nothing_of_a_total_or_an_address)
{
    const char *rules = "limit all 100/2h requests per total anchored\nlimit each 50/h requests\n";

    write_keys();
    use(rules);

    const struct process serve = start_serve();

    spend(7, FROM_CLIENT);

    const char *told = use("limit all 100/3h requests per total anchored\n");

    ASSERT_CONTAINS(told, "rule 'all' counts afresh: the spending of all clients together waits");
    ASSERT_CONTAINS(told, "rule 'each' goes: the spending of 1 address waits");
    ASSERT_COUNT(spend(1, FROM_CLIENT), 99);
    use(rules);
    ASSERT_CONTAINS(get("/quota", FROM_CLIENT), "\"all\";r=93;");
    ASSERT_CONTAINS(get("/quota", FROM_CLIENT), "\"each\";r=43;");
    stop(serve);
}

static const char *of_each_algorithm(int amount)
{
    return text("limit f %1$d/day requests\nlimit s %1$d/30d requests sliding\n"
                "limit b %1$d/30d requests bucket\nlimit a %1$d/30d requests anchored\n",
                amount);
}

Test(slips, lose_nothing_to_a_limit_that_was_too_low_or_zero)
{
    avoid_midnight();
    write_keys();
    use(of_each_algorithm(100));

    struct process serve = start_serve();

    spend(60, FROM_CLIENT);
    for (int amount = 0; amount <= 10; amount += 10) {
        stop(serve);
        reboot(of_each_algorithm(amount));
        serve = start_serve();
        ASSERT_COUNT(spend(1, FROM_CLIENT), 0);
        run("xdplimit resize %d", 5000 + amount);
        use(of_each_algorithm(100));
        for (const char *rule = "fsba"; *rule; rule++)
            ASSERT_CONTAINS(get("/quota", FROM_CLIENT), text("\"%c\";r=40;", *rule));
    }
    stop(serve);
}

/* Whatever the rule admits up to its last moment, and from its first, is counted. */
Test(slips, count_every_request_of_a_client_that_never_pauses)
{
    const char *rule = "limit pro 1M/day requests per customer\n";

    avoid_midnight();
    write_keys();
    use(rule);
    run("cp " POLICY_FILE " /run/right.conf; grep -v ^limit " POLICY_FILE " > /run/wrong.conf");

    const struct process serve = start_serve();
    const struct process editor = process_start(
        "for i in 1 2 3 4 5; do xdplimit apply /run/wrong.conf; xdplimit apply /run/right.conf;"
        "done; touch /run/edited",
        false);
    long long charged = 0;

    /* With no rule, an answer says nothing of what is left. */
    for (; access("/run/edited", F_OK); usleep(1000))
        charged += spend(1, AS_ACME) >= 0;
    ASSERT_COUNT(process_finish(editor).status, 0);
    ASSERT_BETWEEN(charged, 1, 999999);
    ASSERT_COUNT(spend(0, AS_ACME), 1000000 - charged);
    stop(serve);
}

Test(slips, are_told_with_how_many_customers_they_concern)
{
    const struct process serve = sell();
    const char *goes = "rule 'pro' goes: the spending of 2 customers waits until its period ends";

    write_file("/run/wrong.conf", PAID_TIER);
    ASSERT_CONTAINS(run("xdplimit apply /run/wrong.conf --dry-run"), goes);
    ASSERT_LACKS(run("xdplimit limit pro 200/day requests per customer"), "spending");
    ASSERT_CONTAINS(run("xdplimit remove limit pro"), goes);
    use(PRO);
    spend(1, FROM_OTHER);
    ASSERT_CONTAINS(run("xdplimit limit pro 100/day requests per key"),
                    "rule 'pro' counts afresh: the spending of 2 customers and 1 address waits");
    spend(1, AS_ACME);
    spend(1, FROM_CLIENT "X-Api-Key: " ROTATED_KEY "\r\n");
    ASSERT_CONTAINS(use("limit idle 5/day requests route x\n"), "the spending of 1 customer waits");
    ASSERT_LACKS(use(""), "spending");
    stop(serve);
}

Test(slips, bring_back_nothing_that_was_forgiven)
{
    struct process serve = sell();

    stop(serve);
    serve = start_serve();
    run("xdplimit unban --customer Acme");
    use("");
    use(PRO);
    ASSERT_COUNT(spend(10, AS_ACME), 110);
    run("xdplimit unban --customer Acme");
    stop(serve);
    ASSERT_TEXT(query("SELECT name FROM sheets"), "pro\n");
    use("");
    use(PRO);
    ASSERT_TEXT(attempt("xdplimit unban --customer Acme").err, "");
    reboot(PRO);
    serve = start_serve();
    ASSERT_COUNT(spend(0, AS_ACME), 120);
    ASSERT_COUNT(spend(0, AS_ODD), 95);
    stop(serve);
}

Test(slips, fall_back_on_what_the_daemon_stored_if_the_command_cannot_write)
{
    stop(sell());

    struct process serve = start_serve();

    ASSERT_COUNT(spend(0, AS_ACME), 90);
    write_file("/run/wrong.conf", PAID_TIER);
    ASSERT_CONTAINS(attempt("unshare -m sh -c 'mount -o bind,ro " FOLDER " " FOLDER
                            "; xdplimit apply /run/wrong.conf'")
                        .err,
                    "only with what the daemon last stored");
    stop(serve);
    use(PRO);
    serve = start_serve();
    ASSERT_COUNT(spend(0, AS_ACME), 90);
    stop(serve);
}

Test(slips, leave_nothing_for_good)
{
    struct process serve = sell();

    use(slips[1]);
    stop(serve);
    query("UPDATE sheets SET written_utc_ms = written_utc_ms - 61 * 86400000");
    stop(start_serve());
    ASSERT_CONTAINS(query("SELECT name FROM sheets"), "pro");
    query("UPDATE sheets SET written_utc_ms = written_utc_ms - 2 * 86400000");
    stop(start_serve());
    ASSERT_TEXT(query("SELECT name FROM sheets"), "plan\n");
}
