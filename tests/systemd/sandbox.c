/* `serve` does all its work within its unit's bounds, and what it runs cannot leave them. */
#include <time.h>

#include "container.h"
#include "serve/plans.h"

TestSuite(sandbox, .init = container_open);

#define CHECK                                                                                      \
    "curl -s -o /dev/null -w '%{http_code} ' -H 'X-Real-IP: " CLIENT4 "' 127.0.0.1:9464/check;"

static void start(const char *policy)
{
    inside("dpkg -i /root/new.deb");
    write_file(DISK SAVED_POLICY, policy);
    inside("systemctl start xdplimit; systemctl enable --now xdplimit-serve");
    await_inside("curl -sf 127.0.0.1:9464/health");
}

static void flood_until(const char *command)
{
    for (const time_t begun = time(NULL); time(NULL) - begun < 40;) {
        forge(5000, UDP_FLOOD(.port = SERVICE_PORT, .source_port = 1900, .payload_size = 300));
        if (!attempt_inside(command).status)
            return;
    }
    inside(command);
}

static void assert_no_warning(void)
{
    const char *log =
        inside("systemctl stop xdplimit-serve; journalctl --sync; journalctl -u xdplimit-serve");

    ASSERT_CONTAINS(log, "listening on");
    ASSERT_LACKS(log, "warning");
}

Test(sandbox, requests_are_judged_billed_and_remembered)
{
    avoid_midnight();
    start("interface wan\nlimit api 2/day requests\n");
    inside("ip netns add guest; ip -n guest link add eth0 type veth;"
           "ip netns exec guest xdplimit attach eth0");
    ASSERT_TEXT(inside(CHECK), "200 ");
    await_inside("curl -s 127.0.0.1:9464/metrics | grep '^xdplimit_interface_attached.*eth0.* 1$'");
    container_shut_down();
    container_boot();
    await_inside("curl -sf 127.0.0.1:9464/health");
    ASSERT_TEXT(inside(CHECK CHECK), "200 429 ");
    assert_no_warning();
    ASSERT_CONTAINS(inside("xdplimit usage | tr -s ' '"), "api 2 1 2\n");
}

Test(sandbox, defend_answers_a_flood)
{
    start("interface wan\ndefend 500/s\n");
    flood_until("xdplimit show | grep automatic");
    assert_no_warning();
}

Test(sandbox, notify_can_set_a_route_and_nothing_else_that_root_can)
{
    write_file(DISK "/usr/bin/tell",
               "#!/bin/sh\n"
               "may() { name=$1; shift; if \"$@\" >/dev/null 2>&1; then echo $name; fi; }\n"
               "{\n"
               "may route ip route replace blackhole 192.0.2.9 table 666\n"
               "may write touch /etc/xdplimit/new\n"
               "may read cat /etc/shadow\n"
               "may manage systemctl is-active xdplimit\n"
               "may mount mount -t tmpfs none /tmp\n"
               "may rename hostname other\n"
               "may replace touch /var/lib/xdplimit/applied/new\n"
               "echo end\n"
               "} > /var/lib/xdplimit/could\n");
    inside("chmod +x /usr/bin/tell; touch /etc/shadow");
    start("interface wan\nlimit svc 0/s udp port 9000\nnotify /usr/bin/tell\n");
    ASSERT_TEXT(
        inside(
            "unshare --mount --uts tell; cat /var/lib/xdplimit/could; rm /var/lib/xdplimit/could"),
        "route\nwrite\nread\nmanage\nmount\nrename\nreplace\nend\n");
    flood_until("grep end /var/lib/xdplimit/could");
    ASSERT_TEXT(inside("cat /var/lib/xdplimit/could"), "route\nend\n");
    assert_no_warning();
}
