/* `make install` and `make uninstall`, from a clone that has since been deleted. */
#include "system.h"

TestSuite(source, .init = system_with_clone);

Test(source, attaches_and_limits)
{
    run("/usr/local/bin/xdplimit attach wan --limit 5/day");
    ASSERT_COUNT(DATAGRAMS(20, .from = CLIENT4), 5);
    ASSERT_COUNT(DATAGRAMS(20, .from = CLIENT6), 5);
}

Test(source, names_the_installed_program)
{
    const char *named = run("cd " STAGE "/reinstalled; grep -hoE '/[a-z/]*bin/xdplimit' "
                            "opt/xdplimit/lib/systemd/system/* etc/fail2ban/action.d/* | sort -u");

    ASSERT_TEXT(named, "/opt/xdplimit/bin/xdplimit\n");
    write_file(SAVED_POLICY, POLICY);
    run("%s", unit_command("xdplimit", "ExecStart"));
    ASSERT_COUNT(DATAGRAMS(20, .from = CLIENT4), 5);
}

Test(source, keeps_the_operators_files)
{
    ASSERT_TEXT(run("cat " STAGE "/reinstalled/etc/xdplimit/*"), "# changed\n# changed\n");
    ASSERT_TEXT(run("cd '" STAGE "/uninstalled here'; find . ! -type d | sort"),
                "./etc/xdplimit/policy.conf\n./etc/xdplimit/service.env\n");
}

Test(source, installs_under_a_home_without_root)
{
    run("cd " STAGE "/unprivileged/home/me/.local; bin/xdplimit --version;"
        "test -e share/doc/xdplimit/README.md");
    ASSERT_CONTAINS(run("cat " STAGE "/unprivileged.log"), "etc is not writable");
}
