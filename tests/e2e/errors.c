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
    assert_refused(1, "eht0", "xdplimit attach wan eht0 --limit 0/s");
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

Test(errors, an_escape_in_an_interface_name_never_reaches_the_terminal)
{
    static const char *const commands[] = {
        "attach $name", "attach $name --mode native",
        "status",       "status --json",
        "show",         "save",
        "upgrade",      "detach $name",
        "events",
    };

    run("ip link add 'a\033[2Jb' type veth peer name far");
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        const char *output = run("set -f; name='a\033[2Jb'; xdplimit %s 2>&1", commands[i]);

        ASSERT_LACKS(output, "\033");
        ASSERT_CONTAINS(output, "a?[2Jb");
    }
}

/* With ever more descriptors, the command must name the cause until it gives its usual answer. */
static void assert_outlasts_shortage(const char *command, const char *answer)
{
    for (unsigned limit = 4;; limit += scaled(1, 5)) {
        const struct outcome outcome = attempt(
            "export ASAN_OPTIONS=detect_leaks=0; ulimit -n %u; exec xdplimit %s", limit, command);

        ASSERT_BETWEEN(limit, 0, 200);
        if (outcome.status == 0) {
            ASSERT_TEXT(outcome.out, answer);
            ASSERT_TEXT(outcome.err, "");
            return;
        }
        ASSERT_CONTAINS(outcome.err, "Too many open files");
        ASSERT_LACKS(outcome.err, "unload");
    }
}

Test(errors, running_out_of_descriptors_is_called_that)
{
    lab_add_second_link();
    run("xdplimit attach wan --limit 10/h --sources 1024; xdplimit attach wan2 --mode tc;"
        "xdplimit limit api 1/h requests; xdplimit sampling off; xdplimit save");
    assert_outlasts_shortage("status", run("xdplimit status"));
    assert_outlasts_shortage("show", run("xdplimit show"));
    assert_outlasts_shortage("save", "unchanged\n");
    assert_outlasts_shortage("attach wan wan2", "unchanged\n");
    assert_outlasts_shortage("detach --vanished", "unchanged\n");
    ASSERT_COUNT(DATAGRAMS(8) + DATAGRAMS(8, .link = LINK_SECOND), 10);
    assert_outlasts_shortage("unload", "unloaded\n");
    assert_no_trace();
    ASSERT_COUNT(DATAGRAMS(8, .link = LINK_SECOND), 8);
}
