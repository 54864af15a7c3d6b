/* The package's files and maintainer scripts, called as dpkg calls them. */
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
    run(SCRIPT "postinst configure; xdplimit attach wan wan2; xdplimit ban 203.0.113.99 1h;"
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
