/* Each mistake gets its exit status and a message that names it, and changes nothing. */
#include "harness.h"

#define AS_NOBODY "setpriv --reuid 65534 --regid 65534 --clear-groups "

LAB_SUITE(errors);

Test(errors, bad_input)
{
    run("xdplimit attach wan --limit 10/h");
    assert_refused(2, "10/fortnight", "xdplimit limit default 10/fortnight");
    assert_refused(2, "slidng", "xdplimit limit default 20/h slidng");
    assert_refused(2, "70000", "xdplimit limit default 20/h udp port 70000");
    assert_refused(2, "203.0.113.999", "xdplimit deny " CLIENT4 " 203.0.113.999");
    assert_refused(2, "soon", "xdplimit ban " CLIENT4 " soon");
    assert_refused(2, "ban", "xdplimit limit all 5/s per total ban 1h");
    assert_refused(2, "turbo", "xdplimit attach wan --mode turbo");
    assert_refused(2, "atach", "xdplimit atach wan");
    ASSERT_COUNT(DATAGRAMS(15), 10);
}

Test(errors, a_failed_first_attach_leaves_nothing)
{
    assert_refused(2, "fast", "xdplimit attach wan --limit fast");
    assert_refused(1, "native", "xdplimit attach lo --mode native");
    assert_refused(1, "native", "xdplimit attach wan lo --mode native");
    assert_refused(1, "attach", "xdplimit stats");
    assert_no_trace();
}

Test(errors, a_failed_later_attach_changes_nothing)
{
    run("xdplimit attach wan --mode tc --limit 10/h");
    assert_refused(1, "native", "xdplimit attach wan lo --mode native --limit 20/h");
    ASSERT_COUNT(DATAGRAMS(15), 10);
}

Test(errors, missing_interface)
{
    write_file(POLICY_FILE, "interface wan\ninterface eht0\nlimit all 0/s\n");
    assert_refused(1, "eht0", "xdplimit attach wan eht0 --limit 0/s");
    assert_refused(1, "eht0", "xdplimit apply " POLICY_FILE);
    assert_no_trace();
}

Test(errors, no_privilege)
{
    assert_refused(1, "sudo", AS_NOBODY "xdplimit attach wan");
    run("xdplimit attach wan --limit 10/h");
    assert_refused(1, "sudo", AS_NOBODY "xdplimit limit default 20/h");
    assert_refused(1, "sudo", AS_NOBODY "xdplimit stats");
    assert_refused(1, "sudo", AS_NOBODY "xdplimit unload");
}

Test(errors, check_and_help_need_no_privilege)
{
    write_file(POLICY_FILE, "limit web 5/s tcp port 80\n");
    run("chmod a+r " POLICY_FILE ";" AS_NOBODY "xdplimit check " POLICY_FILE);
    write_file(POLICY_FILE, "# web\nlimit web 5/s tpc\n");
    assert_refused(2, POLICY_FILE ":2:", AS_NOBODY "xdplimit check " POLICY_FILE);
    ASSERT_CONTAINS(run(AS_NOBODY "xdplimit --help"), "attach");
    ASSERT_CONTAINS(run(AS_NOBODY "xdplimit limit --help"), "xdplimit limit");
    ASSERT_CONTAINS(run(AS_NOBODY "xdplimit --version"), XDPLIMIT_VERSION);
}

Test(errors, a_bad_file_changes_nothing)
{
    attach_with("auto", "limit all 10/h\n");
    write_file(POLICY_FILE, "limit all 20/h\n\nlimit web 5/s tcp prot 80\n");
    assert_refused(2, POLICY_FILE ":3:", "xdplimit apply " POLICY_FILE);
    write_file("/run/list.txt", CLIENT4 "\n203.0.113.0/33\n");
    assert_refused(2, "list.txt:2:", "xdplimit deny file /run/list.txt");
    assert_refused(2, "/dev/zero", "xdplimit apply /dev/zero");
    ASSERT_COUNT(DATAGRAMS(15), 10);
}
