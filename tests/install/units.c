/* The systemd units: judged by systemd's own tools, and their commands run. */
#include <signal.h>

#include "system.h"

TestSuite(units, .init = system_with_package);

#define UNITS "/usr/lib/systemd/system/"

static void limiter_unit(const char *key)
{
    run("%s", unit_command("xdplimit", key));
}

/* Returns what the journal would get. */
static const char *start(void)
{
    return run("(%s) 2>&1; (%s) 2>&1", unit_command("xdplimit", "ExecStart"),
               unit_command("xdplimit", "ExecStartPost"));
}

static const char *reboot(void)
{
    limiter_unit("ExecStop");
    run("xdplimit unload");
    return start();
}

Test(units, satisfy_systemd)
{
    const struct outcome outcome = attempt("systemd-analyze verify --man=no " UNITS "xdplimit*");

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
    start();
    ASSERT_COUNT(DATAGRAMS(5, .from = CLIENT4) + DATAGRAMS(5, .from = OTHER4), 0);
    ASSERT_COUNT(DATAGRAMS(20, .from = CLIENT6), 7);
}

Test(units, bans_and_budgets_outlast_a_reboot_but_not_an_unban)
{
    write_file(SAVED_POLICY, POLICY "limit trap 0/s udp port 1 ban 1h all\n");
    ASSERT_LACKS(start(), "xdplimit:");
    run("xdplimit ban " OTHER4 " 1h");
    ASSERT_COUNT(DATAGRAMS(3) + DATAGRAMS(1, .from = OTHER6, .port = 1), 3);
    ASSERT_CONTAINS(reboot(), "restored 2 bans and 1 spent budget\n");
    reboot();
    ASSERT_COUNT(DATAGRAMS(5, .from = OTHER4) + DATAGRAMS(5, .from = OTHER6), 0);
    ASSERT_COUNT(DATAGRAMS(5), 2);

    limiter_unit("ExecStop");
    run("xdplimit unban " OTHER4);
    start();
    ASSERT_COUNT(DATAGRAMS(1, .from = OTHER4), 1);

    /* A crash keeps a ban by hand, and brings back none that was lifted. */
    run("xdplimit ban " CLIENT6 " 1h; rm -r " PIN_DIR "; xdplimit unload");
    ASSERT_CONTAINS(start(), "restored 2 bans");
    ASSERT_COUNT(DATAGRAMS(1, .from = CLIENT6), 0);
    ASSERT_COUNT(DATAGRAMS(1, .from = OTHER4), 1);
}

Test(units, boot_without_a_list_or_a_sound_store)
{
    write_file("/etc/xdplimit/bad.txt", OTHER4 "\n");
    write_file(SAVED_POLICY, POLICY "deny file bad.txt\n");
    start();
    limiter_unit("ExecStop");
    run("xdplimit unload; rm /etc/xdplimit/bad.txt; truncate -s 60 /var/lib/xdplimit/state.db");

    const char *journal = start();

    ASSERT_CONTAINS(journal, "warning: the policy lacks /etc/xdplimit/bad.txt");
    ASSERT_CONTAINS(journal, "is damaged");
    ASSERT_COUNT(DATAGRAMS(20), 5);
    assert_refused(2, "bad.txt", unit_command("xdplimit", "ExecReload"));

    write_file("/etc/xdplimit/bad.txt", OTHER4 "\n");
    limiter_unit("ExecReload");
    ASSERT_COUNT(DATAGRAMS(20, .from = OTHER4), 0);
    ASSERT_LACKS(run("xdplimit status"), "warning");
}

Test(units, a_reload_fails_on_a_bad_policy)
{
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
        text("mount --make-rslave /; mount --bind -r /proc/sys /proc/sys;"
             "for path in / /etc /run /sys; do mount -o remount,bind,ro $path; done; %s",
             unit_command("xdplimit-serve", "ExecStart")),
        false);

    await_success("curl -sf 127.0.0.1:9000/metrics");
    ASSERT_CONTAINS(run("curl -sf 127.0.0.1:9000/metrics"), "wan");
    ASSERT_TEXT(run("curl -s -o /dev/null -w '%%{http_code} ' -H 'X-Real-IP: " CLIENT4 "'"
                    " '127.0.0.1:9000/check/[1-2]'"),
                "200 429 ");
    MUST(kill(daemon.pid, SIGTERM) == 0);

    const struct outcome outcome = process_finish(daemon);

    ASSERT_COUNT(outcome.status, 0);
    ASSERT_LACKS(outcome.err, "warning");
    ASSERT_CONTAINS(run("xdplimit usage | tr -s ' '"), "api 1 1 1\n");
}

Test(units, the_socket_needs_no_address_yet_and_the_daemon_does_not_run_without_it)
{
    const char *daemon =
        text("export %s; %s",
             run("printf %%s $(sed -n 's/^Environment=//p' " UNITS "xdplimit-serve.service)"),
             unit_command("xdplimit-serve", "ExecStart"));

    ASSERT_CONTAINS(run("cat " UNITS "xdplimit-serve.socket"), "\nFreeBind=yes\n");
    ASSERT_CONTAINS(run("cat " UNITS "xdplimit-serve.service"),
                    "\nRequires=xdplimit-serve.socket\n");
    assert_refused(1, "xdplimit-serve.socket has passed on no socket", daemon);

    const struct process activated =
        process_start("exec systemd-socket-activate -E XDPLIMIT_SOCKET_UNIT=xdplimit-serve.socket "
                      "-l " SERVER4 ":9464 xdplimit serve",
                      false);

    await_success("curl -sf " SERVER4 ":9464/metrics");
    MUST(kill(activated.pid, SIGTERM) == 0);
    ASSERT_TEXT(process_finish(activated).out, "listening on " SERVER4 ":9464\n");
}
