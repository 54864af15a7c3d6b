/* The package's files and maintainer scripts, called as dpkg calls them. */
#include <signal.h>

#include "state/release.h"
#include "system.h"

TestSuite(package, .init = system_with_package);

#define SCRIPT  "DPKG_MAINTSCRIPT_PACKAGE=xdplimit " STAGE "/control/"
#define ENABLED "/etc/systemd/system/multi-user.target.wants/xdplimit.service"
#define UPGRADE                                                                                    \
    SCRIPT "prerm upgrade 0.2.0;" SCRIPT "postrm upgrade 0.2.0;" SCRIPT "postinst configure 0.1.0"

static bool is_enabled(void)
{
    return attempt("test -L " ENABLED).status == 0;
}

Test(package, declares_its_libraries_and_guards_its_settings)
{
    const char *depends = run("grep ^Depends: " STAGE "/control/control");

    ASSERT_CONTAINS(depends, "libbpf1");
    ASSERT_CONTAINS(depends, "libxdp1");
    ASSERT_TEXT(run("cat " STAGE "/control/conffiles"),
                "/etc/fail2ban/action.d/xdplimit.conf\n/etc/xdplimit/service.env\n");
    ASSERT_TEXT(run("stat -c %%a /etc/xdplimit/service.env"), "600\n");
    run("cd /; md5sum --quiet -c " STAGE "/control/md5sums");
}

Test(package, limits_from_installation_to_removal)
{
    run(SCRIPT "postinst configure");
    cr_assert(is_enabled());
    assert_no_trace();
    run("xdplimit attach wan --limit 5/day; xdplimit save");
    ASSERT_COUNT(DATAGRAMS(20, .from = CLIENT4), 5);

    run(SCRIPT "prerm remove;" SCRIPT "postrm remove");
    assert_no_trace();
    ASSERT_COUNT(DATAGRAMS(20, .from = CLIENT4), 20);
    run(SCRIPT "postrm purge");
    cr_assert(!is_enabled());
    ASSERT_CONTAINS(run("cat " SAVED_POLICY), "5/day");
}

Test(package, upgrade_swaps_the_program_with_no_gap)
{
    static const char program[] = "ip -json link show wan | jq '.[0].xdp.prog.id'";

    lab_add_second_link();
    run(SCRIPT
        "postinst configure; xdplimit attach wan wan2 --mode native; xdplimit ban 203.0.113.99 1h;"
        "xdplimit limit svc 100/day udp port 9000 from " FLOODER);

    const char *before = run(program);

    flood_start();
    flood_await(1000);
    run(UPGRADE);
    flood_await(1000);

    const struct flood_totals totals = flood_stop();

    ASSERT_COUNT(totals.flooder_delivered, 100);
    ASSERT_COUNT(totals.bystander_delivered, totals.bystander_sent);
    ASSERT_CONTAINS(run("xdplimit bans"), "203.0.113.99");
    cr_assert_str_neq(run(program), before);
}

#define CHECK                                                                                      \
    "curl -s -o /dev/null -w '%%{http_code}' -H 'X-Real-IP: " CLIENT4 "' 127.0.0.1:9464/check"

/* Without systemd running, the test restarts the daemon where the script would. */
Test(package, upgrade_from_0_1_1_leaves_limiter_service_and_daemon_working)
{
    run("dpkg -x %1$s.deb old; dpkg -e %1$s.deb old/control", release("0.1.1"));
    write_file(SAVED_POLICY, POLICY "limit api 2/day requests\n");
    run("DPKG_MAINTSCRIPT_PACKAGE=xdplimit old/control/postinst configure;"
        "old/usr/bin/xdplimit apply " SAVED_POLICY "; old/usr/bin/xdplimit ban " OTHER4 " 1h");

    struct process daemon = process_start("exec old/usr/bin/xdplimit serve", false);

    await_success("curl -sf 127.0.0.1:9464/health");
    ASSERT_TEXT(run(CHECK), "200");
    ASSERT_COUNT(DATAGRAMS(3), 3);

    ASSERT_CONTAINS(run("export DPKG_MAINTSCRIPT_PACKAGE=xdplimit; old/control/prerm upgrade 0.2.0;"
                        "old/control/postrm upgrade 0.2.0;" SCRIPT "postinst configure 0.1.1"),
                    "upgraded on wan");
    cr_assert(is_enabled());
    MUST(kill(daemon.pid, SIGTERM) == 0);
    ASSERT_COUNT(process_finish(daemon).status, 0);
    daemon = process_start(unit_command("xdplimit-serve", "ExecStart"), false);
    await_success("curl -sf 127.0.0.1:9464/health");
    ASSERT_TEXT(run(CHECK ";" CHECK), "200429");
    MUST(kill(daemon.pid, SIGTERM) == 0);
    ASSERT_COUNT(process_finish(daemon).status, 0);
    ASSERT_CONTAINS(run("xdplimit usage | tr -s ' '"), "api 2 1 2\n");

    ASSERT_TEXT(run("%s", unit_command("xdplimit", "ExecReload")), "unchanged\n");
    run("(%s); xdplimit unload; (%s); (%s)", unit_command("xdplimit", "ExecStop"),
        unit_command("xdplimit", "ExecStart"), unit_command("xdplimit", "ExecStartPost"));
    ASSERT_COUNT(DATAGRAMS(5) + DATAGRAMS(5, .from = OTHER4), 2);
}

/* The shell that waits stands for init. Each line has a namespace of its own, as under PrivateTmp=.
 */
static struct outcome in_private_mounts(const char *line)
{
    write_file("/run/line", line);
    return attempt("unshare --mount sh -e /run/line; :");
}

Test(package, upgrade_and_removal_work_in_a_private_mount_namespace)
{
    run("xdplimit attach wan --limit 5/day");
    ASSERT_CONTAINS(in_private_mounts(UPGRADE).out, "reloaded on wan");
    ASSERT_COUNT(in_private_mounts(SCRIPT "prerm remove").status, 0);
    assert_no_trace();
}

Test(package, says_so_where_it_cannot_reach_the_limiter)
{
    run("xdplimit attach wan --limit 5/day");

    const struct outcome upgrade = in_private_mounts("umount /sys/fs/bpf;" UPGRADE),
                         removal = in_private_mounts("umount /sys/fs/bpf;" SCRIPT "prerm remove");

    ASSERT_COUNT(upgrade.status, 0);
    ASSERT_CONTAINS(upgrade.err, "outside it, run 'xdplimit upgrade");
    ASSERT_COUNT(removal.status, 1);
    ASSERT_CONTAINS(removal.err, "remove the package outside it");
    ASSERT_COUNT(DATAGRAMS(20, .from = CLIENT4), 5);
}

Test(package, in_a_chroot_spares_the_host_and_says_so)
{
    run("xdplimit attach wan --limit 5/day");

    const struct outcome outcome = in_private_mounts(
        "mkdir /run/image; mount -t tmpfs image /run/image; cd /run/image; cp -a /etc .;"
        "for name in bin dev lib lib64 proc sbin sys usr ." STAGE "; do"
        " [ ! -e /$name ] || { mkdir -p $name; mount --rbind /$name $name; }; done;"
        "chroot . sh -ec '" UPGRADE ";" SCRIPT "prerm remove'");

    ASSERT_COUNT(outcome.status, 0);
    ASSERT_TEXT(outcome.out, "");
    ASSERT_CONTAINS(outcome.err, "its limiter is not upgraded");
    ASSERT_CONTAINS(outcome.err, "its limiter stays loaded");
    ASSERT_COUNT(DATAGRAMS(20, .from = CLIENT4), 5);
}

Test(package, upgrade_leaves_a_disabled_unit_so)
{
    run(SCRIPT "postinst configure; rm " ENABLED ";" UPGRADE);
    cr_assert(!is_enabled());
}

Test(package, removal_from_an_image_spares_the_host)
{
    run("xdplimit attach wan --limit 5/day; DPKG_ROOT=/run/root " SCRIPT "prerm remove");
    ASSERT_COUNT(DATAGRAMS(20, .from = CLIENT4), 5);
}
