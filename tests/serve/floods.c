/* `status`, `floods` and `notify` on live traffic, and the recipes with their real peers. */
#include "client.h"

TestSuite(floods, .init = open_lab_with_real_wire);

#define SHUT   "limit svc 0/s udp port 9000\n"
#define TOLD   "/run/told"
#define EVENTS "jq -j '.event + \" \"' " TOLD

/* What the shipped unit leaves a daemon: two capabilities, and nothing to write to. */
#define CONFINED                                                                                   \
    "exec unshare -m sh -c 'mount -t tmpfs none /var/lib; for path in / /etc /run; do "            \
    "mount -o remount,bind,ro $path; done; exec setpriv --no-new-privs --bounding-set "            \
    "-all,+sys_admin,+net_admin xdplimit serve --state-dir /var/lib/xdplimit'"

static const char *floods(void)
{
    return run("xdplimit floods --json");
}

static void flood(void)
{
    AWAIT((DATAGRAMS(2000), strstr(floods(), "\"ongoing\": true")));
}

static void write_program(const char *path, const char *script)
{
    write_file(path, text("#!/bin/sh\n%s\n", script));
    run("chmod +x '%s'", path);
}

Test(floods, are_shown_with_no_daemon_and_outlast_a_new_limiter)
{
    attach_with("native", SHUT);
    DATAGRAMS(20);
    ASSERT_TEXT(run("xdplimit floods"), "no floods\n");
    ASSERT_CONTAINS(run("xdplimit status"), "none is being dropped");
    flood();
    ASSERT_CONTAINS(run("xdplimit status"), " to " SERVER4 " port 9000, held by rule svc\n");
    run("xdplimit resize 5000; xdplimit upgrade");
    ASSERT_TEXT(json_string_at(floods(), "floods.0.source"), CLIENT4);
    ASSERT_CONTAINS(run("xdplimit floods --since 1h"), "udp from " CLIENT4);
    ASSERT_TEXT(run("xdplimit floods --since 2999-01"), "no floods\n");
    assert_refused(2, "soon", "xdplimit floods --since soon");
    run("xdplimit sampling off");
    ASSERT_CONTAINS(attempt("xdplimit floods").err, "sampling is off");
    ASSERT_CONTAINS(run("xdplimit status --json"), "\"rates\": null");
}

#define HANDSHAKE(outcome) "xdplimit_handshakes_total{outcome=\"" outcome "\"}"

Test(floods, handshakes_are_counted_with_those_that_regulars_lose)
{
    attach_with("native", "limit web 3/h connections per total reject\n");

    const struct process serve = start_serve();

    ASSERT_COUNT(HANDSHAKES(5).accepted, 3);
    ASSERT_COUNT(metric(HANDSHAKE("begun")), 3);
    ASSERT_COUNT(metric(HANDSHAKE("completed")), 3);
    ASSERT_COUNT(metric(HANDSHAKE("dropped")), 2);
    ASSERT_COUNT(metric("xdplimit_regular_dropped_syns_total"), 2);
    stop(serve);
}

Test(floods, notify_tells_of_the_start_and_the_end_once_across_a_restart)
{
    attach_with("native", SHUT);
    assert_refused(2, "no program", "xdplimit notify /run");
    write_program("/run/tell me;", "cat >>" TOLD);
    run("cd /run; xdplimit notify 'tell me;'; touch " TOLD);
    ASSERT_CONTAINS(run("xdplimit status"), "/run/tell me;, but 'xdplimit serve' is not running");

    struct process serve = start_serve();

    flood();
    AWAIT(metric("xdplimit_notifications_total"));
    ASSERT_COUNT(metric("xdplimit_floods_total"), 1);
    stop(serve);
    serve = start_serve();
    AWAIT(strstr(run(EVENTS), "ended"));
    ASSERT_TEXT(run(EVENTS), "started ended ");
    ASSERT_TEXT(run("tail -n 1 " TOLD " | jq -c 'del(.event)'"),
                run("xdplimit floods --json | jq -c '.floods[0]'"));
    ASSERT_LACKS(stop(serve).err, "notify");
    ASSERT_CONTAINS(run("xdplimit notify off"), "- notify \"/run/tell me;\"");
}

Test(floods, notify_tells_of_one_that_grows_and_outgrows_its_rules)
{
    write_program("/run/tell", "cat >>" TOLD);
    write_file(TOLD, "");
    attach_with("native", SHUT "notify /run/tell\n");

    const struct process serve = start_serve();

    flood();
    AWAIT(*run(EVENTS));
    AWAIT((DATAGRAMS(2000, .size = 1400), strstr(run(EVENTS), "grown")));
    apply("tier paid " CLIENT4 "\nlimit all 1/s udp per total\nnotify /run/tell\n");
    AWAIT((DATAGRAMS(2000), strstr(run(EVENTS), "outgrown")));
    ASSERT_CONTAINS(run(EVENTS), "started grown ");
    ASSERT_COUNT(metric("xdplimit_flood_outgrown"), 1);
    stop(serve);
}

Test(floods, a_program_that_hangs_holds_up_no_check_and_is_killed)
{
    write_program("/run/tell", "grep -q started || exit 3; flock /run/held sleep 100 & wait");
    attach_with("native", SHUT "notify /run/tell\n");

    const struct process serve = start_serve();

    flood();
    AWAIT(attempt("flock -n /run/held true").status);
    ASSERT_COUNT(status_of(get("/check", FROM_CLIENT)), 200);
    AWAIT(metric("xdplimit_notifications_failed_total") == 2);
    run("flock -n /run/held true");

    const char *log = stop(serve).err;

    ASSERT_CONTAINS(log, "killed after 10 s");
    ASSERT_CONTAINS(log, "ended with status 3");
}

static struct process start_recipe(const char *name, const char *settings)
{
    run("install packaging/notify/%s /run/recipe", name);
    attach_with("native", SHUT "notify /run/recipe\n");
    return start_server(text("export %s; " CONFINED, settings), SERVE_PORT);
}

Test(floods, the_webhook_recipe_posts_a_line)
{
    write_file("/etc/passwd", "root:x:0:0::/run:/bin/sh\n");
    write_file("/etc/group", "root:x:0:\n");
    write_file("/run/chat.conf",
               "daemon off; master_process off; user root; pid /run/chat.pid; events {} http {"
               "log_format body escape=none '$content_type $request_body';"
               "access_log off; server { listen 127.0.0.1:8065;"
               "location /hook { access_log /run/posted body;"
               "proxy_pass http://127.0.0.1:8065/ok; }"
               "location /ok { return 200; } } }");

    const struct process chat = start_server(
        "mount -t tmpfs none /var/lib/nginx; exec nginx -e stderr -c /run/chat.conf", 8065);
    const struct process serve = start_recipe("webhook", "WEBHOOK_URL=http://127.0.0.1:8065/hook");

    flood();
    AWAIT(*run("cat /run/posted"));
    ASSERT_CONTAINS(run("cat /run/posted"), "application/json {\"text\":\"");
    ASSERT_CONTAINS(run("cat /run/posted"), "flood 1 started: udp from " CLIENT4);
    ASSERT_LACKS(stop(serve).err, "notify");
    stop(chat);
}

static const char *routes_at_provider(void)
{
    return attempt("birdc -s /run/provider.ctl show route all").out;
}

Test(floods, the_blackhole_recipe_reaches_the_provider_and_is_withdrawn)
{
    write_file("/run/provider.conf",
               "router id " GATEWAY4 "; protocol device {} protocol bgp customer {"
               "local " GATEWAY4 " as 64501; neighbor " SERVER4 " as 64500; connect delay time 1;"
               "ipv4 { import all; export none; }; ipv6 { import all; export none; }; }");

    const struct process bird =
        process_start("exec bird -f -c packaging/notify/bird.conf -s /run/bird.ctl", false);

    lab_enter(HOST_PEER);

    const struct process provider =
        process_start("exec bird -f -c /run/provider.conf -s /run/provider.ctl", false);

    lab_enter(HOST_SERVER);

    const struct process serve =
        start_recipe("blackhole", "BLACKHOLE_MBITS=0.1 BLACKHOLE_SECONDS=5");

    AWAIT(strstr(attempt("birdc -s /run/provider.ctl show protocols").out, "Established"));
    flood();
    AWAIT(strstr(routes_at_provider(), SERVER4 "/32"));
    ASSERT_CONTAINS(routes_at_provider(), "(65535,666)");
    AWAIT(!strstr(routes_at_provider(), SERVER4 "/32"));
    ASSERT_LACKS(stop(serve).err, "notify");

    /* A small flood, one at a prefix, and one at a stranger's address announce nothing. */
    run("tell() { echo \"{\\\"ongoing\\\": true, \\\"victim\\\": \\\"$1\\\", \\\"peak\\\": "
        "{\\\"bytes\\\": $2}}\" | BLACKHOLE_MBITS=1 BLACKHOLE_SECONDS=5 /run/recipe; };"
        "tell " SERVER4 " 1000; tell 198.51.100.0/24 1e6; tell 192.0.2.1 1e6; tell " SERVER6
        " 1e6");
    AWAIT(strstr(routes_at_provider(), SERVER6 "/128"));
    ASSERT_LACKS(routes_at_provider(), "/32");
    ASSERT_LACKS(run("ip route show table 666"), "198.51.100.");
    stop(bird);
    stop(provider);
}

/* A unit that stops sends SIGTERM to all of its processes. */
Test(floods, the_blackhole_recipe_leaves_no_route_when_it_is_stopped)
{
    write_file("/run/flood",
               "{\"ongoing\": true, \"victim\": \"" SERVER4 "\", \"peak\": {\"bytes\": 1e6}}");

    /* The shell is alone with the recipe in a namespace of processes. */
    const struct process unit = process_start(
        "BLACKHOLE_MBITS=1 packaging/notify/blackhole </run/flood;"
        "until [ -e /run/stop ] && grep -qsx sleep /proc/[0-9]*/comm; do :; done;"
        "kill -TERM $(grep -lxE 'blackhole|sleep' /proc/[0-9]*/comm | cut -d/ -f3); exec sleep 60",
        false);

    AWAIT(strstr(attempt("ip route show table 666").out, SERVER4));
    write_file("/run/stop", "");
    AWAIT(!strstr(run("ip route show table 666"), SERVER4));
    stop(unit);
}
