/* The systemd units: judged by systemd's own tools, and their commands run. */
#include <signal.h>

#include "system.h"

TestSuite(units, .init = system_with_package);

#define UNITS "/usr/lib/systemd/system/"

static void limiter_unit(const char *key)
{
    run("%s", unit_command("xdplimit", key));
}

Test(units, satisfy_systemd)
{
    const struct outcome outcome =
        attempt("systemd-analyze verify --man=no " UNITS "xdplimit*.service");

    ASSERT_LACKS(outcome.err, "xdplimit");
    ASSERT_COUNT(outcome.status, 0);
    run("systemd-analyze security --offline=yes --threshold=30 " UNITS "xdplimit-serve.service");
}

Test(units, start_reload_stop_and_start_keep_bans_and_budgets)
{
    write_file("/etc/xdplimit/service.env", "APPLY_OPTIONS=--sources 5000\n");
    write_file(SAVED_POLICY, POLICY);
    limiter_unit("ExecStart");
    ASSERT_COUNT(json_integer_at(run("xdplimit status --json"), "sources.capacity"), 5000);
    ASSERT_COUNT(DATAGRAMS(20, .from = CLIENT4), 5);
    run("xdplimit ban " OTHER4 " 1h");

    write_file(SAVED_POLICY, "interface wan\nlimit svc 7/day udp port 9000\n");
    limiter_unit("ExecReload");
    ASSERT_COUNT(DATAGRAMS(20, .from = CLIENT4), 2);

    limiter_unit("ExecStop");
    ASSERT_TEXT(hooks_on("wan"), "");
    limiter_unit("ExecStop");
    limiter_unit("ExecStart");
    ASSERT_COUNT(DATAGRAMS(5, .from = CLIENT4) + DATAGRAMS(5, .from = OTHER4), 0);
    ASSERT_COUNT(DATAGRAMS(20, .from = CLIENT6), 7);
}

Test(units, fail_on_a_missing_interface_or_a_bad_policy)
{
    write_file(SAVED_POLICY, POLICY "interface gone0\n");
    assert_refused(1, "gone0", unit_command("xdplimit", "ExecStart"));
    write_file(SAVED_POLICY, POLICY);
    limiter_unit("ExecStart");
    write_file(SAVED_POLICY, "limit svc plenty\n");
    assert_refused(2, SAVED_POLICY ":1:", unit_command("xdplimit", "ExecReload"));
    ASSERT_COUNT(DATAGRAMS(20, .from = CLIENT4), 5);
}

Test(units, the_daemon_works_within_its_bounds)
{
    write_file("/etc/xdplimit/service.env", "SERVE_OPTIONS=--listen 127.0.0.1:9000\n");
    write_file(SAVED_POLICY, POLICY "limit api 1/day requests\n");
    limiter_unit("ExecStart");

    /* What ProtectSystem= and ProtectKernelTunables= do, for this command alone. */
    const struct process daemon = process_start(
        text("mount --make-rslave /; mkdir /var/lib/xdplimit; mount --bind -r /proc/sys /proc/sys;"
             "for path in / /etc /run /sys; do mount -o remount,bind,ro $path; done; %s",
             unit_command("xdplimit-serve", "ExecStart")),
        false);

    await_success("curl -sf 127.0.0.1:9000/metrics");
    ASSERT_CONTAINS(run("curl -sf 127.0.0.1:9000/metrics"), "wan");
    ASSERT_TEXT(run("curl -s -o /dev/null -w '%%{http_code} ' -H 'X-Real-IP: " CLIENT4 "'"
                    " '127.0.0.1:9000/check?[1-2]'"),
                "200 429 ");
    MUST(kill(daemon.pid, SIGTERM) == 0);

    const struct outcome outcome = process_finish(daemon);

    ASSERT_COUNT(outcome.status, 0);
    ASSERT_LACKS(outcome.err, "warning");
    ASSERT_CONTAINS(run("xdplimit usage | tr -s ' '"), "api 1 1\n");
}
