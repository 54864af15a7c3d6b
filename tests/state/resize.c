#include <signal.h>

#include "e2e/harness/await.h"
#include "scene.h"

LAB_SUITE(resize);

static long long capacity(void)
{
    return json_integer_at(run("xdplimit status --json"), "sources.capacity");
}

TEST_ON_BOTH_HOOKS(resize, up_and_down_keeps_everything_under_a_flood)
{
    lab_add_second_link();
    scene_write();
    run("xdplimit attach wan wan2 --sources 5k --mode %s --policy " POLICY_FILE "; rm /run/*.txt",
        mode);
    scene_spend("xdplimit");

    const char *reports = scene_reports("xdplimit"), *pins = run("ls " PIN_DIR);

    assert_holds_flood_during("xdplimit resize 300k; xdplimit resize 1k");
    ASSERT_COUNT(capacity(), 1000);
    ASSERT_TEXT(scene_reports("xdplimit"), reports);
    ASSERT_TEXT(run("ls " PIN_DIR), pins);
    assert_scene_kept();
}

/* Returns whether the kill has left the new tables pinned, and the old programs judging. */
static bool kill_resize_at(unsigned step)
{
    run("xdplimit unload");
    attach_with("tc", "sources 1k\nlimit trap 0/h udp port 1 ban 1h all\nlimit api 9/h requests\n");
    kill_at_step("xdplimit resize 2k", step);
    return !attempt("cd " PIN_DIR "; ls previous_control && ! ls next_control").status;
}

Test(resize, readers_finish_one_that_was_killed)
{
    attach_with("tc", "sources 1k\nlimit trap 0/h udp port 1 ban 1h all\nlimit api 9/h requests\n");

    /* Between the rename of the control block and those of the other maps, programs are swapped. */
    unsigned first = 0, last = count_steps("xdplimit resize 2k");

    while (first < last) {
        const unsigned middle = (first + last) / 2;

        if (kill_resize_at(middle) || capacity() == 2000)
            last = middle;
        else
            first = middle + 1;
    }
    cr_assert(kill_resize_at(first));
    ASSERT_COUNT(DATAGRAMS(3, .port = 1), 0);
    ASSERT_CONTAINS(run("xdplimit bans"), CLIENT4);
    ASSERT_COUNT(counter("dropped.packets"), 3);
    ASSERT_LACKS(run("ls " PIN_DIR), "previous_control");

    cr_assert(kill_resize_at(first));
    ASSERT_COUNT(DATAGRAMS(1, .port = 1), 0);

    const struct process daemon = start_serve();

    ASSERT_COUNT(status_of(get("/check", FROM_CLIENT)), 429);
    stop(daemon);
}

Test(resize, by_statement_and_by_option)
{
    attach_with("auto", "sources 5k\nlimit svc 9/day\n");
    run("xdplimit ban " CLIENT6 " 1h --holder jail");
    ASSERT_COUNT(DATAGRAMS(4), 4);
    write_file(POLICY_FILE, "sources 6k\nlimit svc 10/day\n");
    ASSERT_CONTAINS(run("xdplimit apply --dry-run " POLICY_FILE),
                    "- sources 5000\n+ sources 6000\n");
    ASSERT_COUNT(capacity(), 5000);
    ASSERT_CONTAINS(run("xdplimit apply " POLICY_FILE), "resized from 5000 to 6000 sources");
    ASSERT_TEXT(run("xdplimit apply " POLICY_FILE "; xdplimit resize 6k"),
                "unchanged\nunchanged\n");
    run("xdplimit attach wan --sources 7k");
    apply("limit svc 10/day\n");
    ASSERT_COUNT(capacity(), 7000);
    assert_refused(2, "no number of sources", "xdplimit resize 0");
    assert_refused(2, "no number of sources", "xdplimit resize 17M");
    ASSERT_COUNT(DATAGRAMS(10), 6);
    ASSERT_COUNT(DATAGRAMS(1, .from = CLIENT6), 0);
    run("xdplimit unban --holder jail --all");
    ASSERT_COUNT(DATAGRAMS(1, .from = CLIENT6), 1);
}

Test(resize, a_table_made_too_small_keeps_who_spent_most_and_says_so)
{
    static const char forgetting[] = "xdplimit_rule_forgetting{rule=\"svc\",what=\"spending\"}";
    const struct process serve = start_serve();

    attach_with("auto", "sources 10k\nlimit svc 10/day udp\n");
    ASSERT_COUNT(DATAGRAMS(12), 10);
    for (unsigned i = 0; i < 2000; i++)
        ASSERT_COUNT(DATAGRAMS(1, .from = text("2001:db8:c100:%x::1", i)), 1);
    ASSERT_COUNT(metric(forgetting), 0);
    run("xdplimit resize 100");
    ASSERT_COUNT(DATAGRAMS(5), 0);
    ASSERT_CONTAINS(run("xdplimit status"), "rule 'svc' has forgotten spending");
    ASSERT_COUNT(metric(forgetting), 1);
    ASSERT_COUNT(metric("xdplimit_interface_sees_egress{interface=\"wan\",mode=\"tc\",link=\"0\"}"),
                 1);
    stop(serve);
}

Test(resize, replies_stay_replies)
{
    attach_with("auto", "limit rest 0/s otherwise\n");

    AUTO_CLOSE const int client = udp_connect(ON_SERVER(SERVER4, 5000), ON_PEER(CLIENT4, 53));
    AUTO_CLOSE const int server = udp_connect(ON_PEER(CLIENT4, 53), ON_SERVER(SERVER4, 5000));

    udp_send(client, 10);
    run("xdplimit resize 5k");
    udp_send(server, 10);
    lab_settle(LINK_FIRST);
    ASSERT_COUNT(udp_drain(client), 1);
}

Test(resize, the_daemon_admits_and_bills_each_request_once)
{
    attach_with("auto", "limit api 10/day requests\n");

    const struct process serve = start_serve();
    unsigned asked = 0, admitted = 0;

    for (; asked < 10; asked++)
        admitted += status_of(get("/check", FROM_CLIENT)) == 200;

    const struct process resize =
        process_start("xdplimit resize 5k; xdplimit resize 6k; touch /run/done", false);

    for (; access("/run/done", F_OK) != 0; asked++, usleep(1000))
        admitted += status_of(get("/check", FROM_CLIENT)) != 429;
    ASSERT_COUNT(process_finish(resize).status, 0);
    ASSERT_COUNT(admitted, 10);
    ASSERT_COUNT(metric("xdplimit_requests_total{outcome=\"refused\"}"), asked - 10);
    ASSERT_COUNT(metric("xdplimit_table_capacity{table=\"request_sources\"}"), 6000);
    ASSERT_LACKS(stop(serve).err, "warning");
    ASSERT_TEXT(run("xdplimit usage --json --state-dir /run/state |"
                    " jq -c '[([.usage[].admitted] | add), ([.usage[].refused] | add)]'"),
                text("[10,%u]\n", asked - 10));
}

/* Each link's program is swapped in its turn, so for a while both tables are charged. */
Test(resize, what_is_spent_meanwhile_counts_once)
{
    lab_add_second_link();
    run("xdplimit attach wan wan2 --limit 5000/day --sources 5k");

    const struct process resize = process_start("xdplimit resize 6k; touch /run/done", false);
    unsigned passed = 0;

    for (unsigned round = 0; round < 2000 && access("/run/done", F_OK) != 0; round++, usleep(5000))
        passed += DATAGRAMS(1, .link = LINK_FIRST) + DATAGRAMS(1, .link = LINK_SECOND);
    ASSERT_COUNT(process_finish(resize).status, 0);
    for (unsigned round = 0; round < 50; round++)
        passed += DATAGRAMS(100);
    ASSERT_COUNT(passed, 5000);
}

Test(resize, readers_follow)
{
    run("xdplimit attach wan --limit 1/day");

    const struct process readers[] = {
        process_start("exec xdplimit events --follow > /run/events", false),
        process_start("exec xdplimit stats --watch --json > /run/stats", false),
    };

    ASSERT_COUNT(DATAGRAMS(3), 1);
    await_success("grep -q 'went over' /run/events && test -s /run/stats");
    run("xdplimit resize 5k; xdplimit limit later 0/s udp port 1");
    ASSERT_COUNT(DATAGRAMS(7, .port = 1), 0);
    await_success("tail -n 1 /run/stats | jq -e '.rules[1].dropped.packets == 7'");
    await_success("xdplimit events | cmp - /run/events");
    for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
        MUST(kill(readers[i].pid, SIGKILL) == 0);
        ASSERT_TEXT(process_finish(readers[i]).err, "");
    }
}
