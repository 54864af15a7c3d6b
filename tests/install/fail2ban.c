/* The action file, under Debian's fail2ban with its own sshd filter. */
#include <signal.h>

#include "system.h"

static struct process server;

static void start_server(void)
{
    server = process_start("exec fail2ban-server -xf start", false);
    await_success("fail2ban-client status recidive && fail2ban-client status sshd");
}

static void start_fail2ban(void)
{
    system_with_package();
    run("cp -r " STAGE "/fail2ban /etc; mkdir /run/fail2ban;"
        "touch /run/auth.log /run/fail2ban.log; xdplimit attach wan");
    write_file("/etc/fail2ban/fail2ban.local",
               "[Definition]\nlogtarget = /run/fail2ban.log\ndbfile = /run/fail2ban.db\nallowipv6 "
               "= yes\n");
    write_file("/etc/fail2ban/jail.local",
               "[DEFAULT]\nbanaction = xdplimit\nbanaction_allports = xdplimit\n"
               "ignoreself = false\nusedns = no\nbackend = polling\n"
               "[sshd]\nenabled = true\nlogpath = /run/auth.log\nmaxretry = 3\nbantime = 1h\n"
               "[recidive]\nenabled = true\nlogpath = /run/fail2ban.log\nbantime = -1\n");
    run("fail2ban-client --test");
    start_server();
}

TestSuite(fail2ban, .init = start_fail2ban);

static void await_ban(const char *source, const char *condition)
{
    await_success(text("xdplimit bans --json | jq -e 'any(.bans[]; .source == \"%s\" and %s)'",
                       source, condition));
}

Test(fail2ban, bans_for_failed_logins)
{
    run("for source in " CLIENT4 " " CLIENT6 "; do for try in 1 2 3; do"
        " echo \"$(date '+%%b %%e %%T') web1 sshd[${#source}]: Failed password for root from "
        "$source"
        " port 4000$try ssh2\"; done; done >> /run/auth.log");
    await_ban(CLIENT4, ".reason == \"fail2ban: sshd\" and .seconds_left > 3400");
    await_ban("2001:db8:c000:7::/64", ".seconds_left <= 3600 and .seconds_left > 3400");
    ASSERT_COUNT(DATAGRAMS(3, .from = CLIENT4) + DATAGRAMS(3, .from = CLIENT6), 0);
    ASSERT_COUNT(DATAGRAMS(3, .from = OTHER4), 3);

    run("fail2ban-client unban " CLIENT4);
    ASSERT_COUNT(DATAGRAMS(3, .from = CLIENT4), 3);
    run("fail2ban-client unban --all");
    ASSERT_COUNT(DATAGRAMS(3, .from = CLIENT6), 3);
    ASSERT_TEXT(run("sed -n '/transmitter/d; /ERROR/p' /run/fail2ban.log"), "");
}

Test(fail2ban, one_jail_neither_shortens_nor_lifts_the_ban_of_another)
{
    run("fail2ban-client set recidive banip " CLIENT4);
    await_ban(CLIENT4, ".seconds_left == null");
    run("fail2ban-client set sshd banip " CLIENT4);
    await_ban(CLIENT4, ".reason == \"fail2ban: sshd\"");
    await_ban(CLIENT4, ".seconds_left == null");
    run("fail2ban-client set sshd unbanip " CLIENT4);
    ASSERT_COUNT(DATAGRAMS(3, .from = CLIENT4), 0);
    run("fail2ban-client set recidive unbanip " CLIENT4);
    ASSERT_COUNT(DATAGRAMS(3, .from = CLIENT4), 3);
}

#define NEIGHBOUR6 "2001:db8:c000:7::b"

static void await_holds(unsigned count)
{
    await_success(
        text("xdplimit bans --json | jq -e '[.bans[].holder | values] | length == %u'", count));
}

Test(fail2ban, a_jail_lets_go_of_nothing_but_its_own)
{
    run("xdplimit ban 203.0.113.9 forever; xdplimit limit svc 1/h from 203.0.113.10 ban 1h all;"
        "fail2ban-client set recidive banip " CLIENT4 " " CLIENT6 ";"
        "fail2ban-client set sshd banip 203.0.113.9 " NEIGHBOUR6 " " OTHER6 " 2001:db8:c001:8::9");
    await_holds(6);
    ASSERT_COUNT(DATAGRAMS(2, .from = "203.0.113.10"), 1);
    run("fail2ban-client set sshd banip 203.0.113.0/24");
    await_holds(7);
    run("fail2ban-client set sshd unbanip 203.0.113.9 203.0.113.0/24 " NEIGHBOUR6 " " OTHER6);
    await_holds(3);
    ASSERT_COUNT(DATAGRAMS(1, .from = CLIENT4) + DATAGRAMS(1, .from = CLIENT6), 0);
    ASSERT_COUNT(DATAGRAMS(1, .from = "203.0.113.9") + DATAGRAMS(1, .from = "203.0.113.10"), 0);
    ASSERT_COUNT(DATAGRAMS(1, .from = OTHER6), 0);
    ASSERT_COUNT(DATAGRAMS(1, .from = OTHER4), 1);

    run("fail2ban-client stop sshd");
    ASSERT_COUNT(DATAGRAMS(1, .from = OTHER6), 1);
    ASSERT_COUNT(DATAGRAMS(1, .from = CLIENT6), 0);
    run("fail2ban-client unban --all");
    ASSERT_COUNT(DATAGRAMS(1, .from = CLIENT6), 1);
    ASSERT_COUNT(DATAGRAMS(1, .from = "203.0.113.9"), 0);
}

Test(fail2ban, a_restart_or_a_crash_leaves_the_bans_that_it_knows)
{
    run("xdplimit ban " CLIENT4 " forever; fail2ban-client set sshd banip " CLIENT4 " " CLIENT6);
    await_holds(2);
    run("fail2ban-client stop");
    process_finish(server);
    ASSERT_COUNT(DATAGRAMS(1, .from = CLIENT4), 0);
    ASSERT_COUNT(DATAGRAMS(1, .from = CLIENT6), 1);
    start_server();
    await_holds(2);

    MUST(kill(server.pid, SIGKILL) == 0);
    process_finish(server);
    run("xdplimit ban " OTHER4 " forever --holder fail2ban/sshd");
    start_server();
    await_success("! xdplimit bans | grep -F " OTHER4);
    await_holds(2);
    ASSERT_COUNT(DATAGRAMS(1, .from = CLIENT4) + DATAGRAMS(1, .from = CLIENT6), 0);
    ASSERT_COUNT(DATAGRAMS(1, .from = OTHER4), 1);
}

Test(fail2ban, a_second_ban_is_prolonged)
{
    run("fail2ban-client set sshd bantime.increment true; fail2ban-client set sshd bantime 2;"
        "fail2ban-client set sshd bantime.factor 1000; fail2ban-client set sshd banip " CLIENT4);
    await_success("grep -F 'Unban " CLIENT4 "' /run/fail2ban.log");
    run("fail2ban-client set sshd banip " CLIENT4);
    await_ban(CLIENT4, ".seconds_left > 1000");
    await_holds(1);
}
