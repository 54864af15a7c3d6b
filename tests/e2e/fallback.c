/* `apply --boot` with a file that has gone bad. */
#include "harness.h"

LAB_SUITE(fallback);

#define SAVED_POLICY "/etc/xdplimit/policy.conf"
#define BOOT         "xdplimit apply --boot " SAVED_POLICY

Test(fallback, the_last_policy_from_the_file_holds_until_it_is_mended)
{
    static const char *const accidents[] = {"echo 'limt a 1/s' >>", ": >", "rm"};

    run("mkdir /etc/xdplimit; echo " OTHER4 " > /etc/xdplimit/bad.txt");
    for (size_t i = 0; i < ARRAY_SIZE(accidents); i++) {
        write_file(SAVED_POLICY,
                   text("interface wan\ndeny file bad.txt\nlimit svc %zu/day udp\n", i + 1));
        ASSERT_LACKS(run("xdplimit apply " SAVED_POLICY "; xdplimit status"), "is bad");

        /* None of these is the last one applied from the file. */
        apply("limit svc 9/day udp\n");
        run("echo 'limit svc 8/day udp' >> " SAVED_POLICY
            "; xdplimit apply --dry-run " SAVED_POLICY);

        run("%s " SAVED_POLICY "; xdplimit unload", accidents[i]);

        ASSERT_CONTAINS(run(BOOT " 2>&1"), "the last policy that was applied from");
        ASSERT_COUNT(DATAGRAMS(20) + DATAGRAMS(20, .from = OTHER4), i + 1);
        ASSERT_CONTAINS(run("xdplimit resize 5000; xdplimit status"), "the policy file is bad");
        ASSERT_CONTAINS(json_string_at(run("xdplimit status --json"), "fallback"), SAVED_POLICY);
    }
}

Test(fallback, what_was_saved_counts_as_applied)
{
    run("xdplimit attach wan --limit 3/day; xdplimit save; echo oops >> " SAVED_POLICY ";"
        "xdplimit unload;" BOOT);
    ASSERT_COUNT(DATAGRAMS(20), 3);
    ASSERT_LACKS(run("xdplimit save; xdplimit status"), "is bad");
}

Test(fallback, a_file_that_never_was_good_fails)
{
    run("xdplimit attach wan --limit 3/day; xdplimit save");
    write_file(POLICY_FILE, "oops\n");
    assert_refused(2, POLICY_FILE ":1:", "xdplimit apply --boot " POLICY_FILE);
}
