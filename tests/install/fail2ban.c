/* The action file, under Debian's fail2ban with its own sshd filter. */
#include "system.h"

static void start_fail2ban(void)
{
    system_with_package();
    run("cp -r " STAGE "/fail2ban /etc; mkdir /run/fail2ban;"
        "touch /run/auth.log /run/fail2ban.log; xdplimit attach wan");
    write_file("/etc/fail2ban/fail2ban.local",
               "[Definition]\nlogtarget = /run/fail2ban.log\ndbfile = None\nallowipv6 = yes\n");
    write_file("/etc/fail2ban/jail.local",
               "[DEFAULT]\nbanaction = xdplimit\nbanaction_allports = xdplimit\n"
               "ignoreself = false\nusedns = no\nbackend = polling\n"
               "[sshd]\nenabled = true\nlogpath = /run/auth.log\nmaxretry = 3\nbantime = 1h\n"
               "[recidive]\nenabled = true\nlogpath = /run/fail2ban.log\nbantime = -1\n");
    run("fail2ban-client --test");
    process_start("exec fail2ban-server -f start", false);
    await_success("fail2ban-client status recidive && fail2ban-client status sshd");
}

TestSuite(fail2ban, .init = start_fail2ban);

static void await_ban(const char *source, const char *condition)
{
    await_success(text("xdplimit bans --json | jq -e '.bans[] | select(.source == \"%s\") | %s'",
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
    await_ban(CLIENT4, ".reason == \"fail2ban: sshd\" and .seconds_left == null");
    run("fail2ban-client set sshd unbanip " CLIENT4);
    ASSERT_COUNT(DATAGRAMS(3, .from = CLIENT4), 0);
    run("fail2ban-client set recidive unbanip " CLIENT4);
    ASSERT_COUNT(DATAGRAMS(3, .from = CLIENT4), 3);
}
