/* `apply --boot`, when a list or key file cannot be read. */
#include "serve/client.h"

LAB_SUITE(missing_files);

#define BOOT  "xdplimit apply " POLICY_FILE " --boot"
#define OWNER CLIENT4

static const char *boot_with(const char *policy)
{
    write_file(POLICY_FILE, text("interface wan\n%s", policy));
    return run(BOOT " 2>&1");
}

Test(missing_files, leave_the_rest_in_force_and_are_told_of_until_mended)
{
    const struct process serve = start_serve();
    const char *said = boot_with("deny file bad.txt\ndeny 2001:db8:c001::/48\ntier paid keys keys\n"
                                 "limit svc 5/h udp port 9000\nlimit shut 0/s udp port 1\n");

    ASSERT_CONTAINS(said, "warning: cannot open the list /run/bad.txt: No such file");
    ASSERT_CONTAINS(said, "warning: the policy lacks /run/keys");
    ASSERT_COUNT(DATAGRAMS(8) + DATAGRAMS(8, .from = OTHER6) + DATAGRAMS(8, .port = 1), 5);

    run("xdplimit limit svc 6/h; xdplimit resize 5k");
    ASSERT_CONTAINS(run("xdplimit status"), "the policy lacks /run/bad.txt");
    ASSERT_TEXT(json_string_at(run("xdplimit status --json"), "missing_files.1"), "/run/keys");
    ASSERT_COUNT(metric("xdplimit_missing_files"), 2);
    ASSERT_CONTAINS(run("xdplimit show"), "deny file /run/bad.txt\n");
    assert_refused(1, "not saved", "xdplimit save");
    assert_refused(2, "/run/bad.txt", "xdplimit apply " POLICY_FILE);

    run("echo " OTHER4 " > /run/bad.txt; xdplimit deny file /run/bad.txt");
    ASSERT_COUNT(DATAGRAMS(1, .from = OTHER4), 0);
    ASSERT_COUNT(metric("xdplimit_missing_files"), 1);
    assert_refused(2, "still has no key", ": > /run/keys; xdplimit tier paid keys /run/keys");
    run("xdplimit tier paid keys /run/keys --force");
    ASSERT_LACKS(run("xdplimit status"), "warning");
    stop(serve);
}

Test(missing_files, include_those_that_are_cut_or_garbled)
{
    run(": > /run/empty; echo '<html>Not Found</html>' > /run/page; mkdir /run/folder;"
        "echo '[\"" OTHER4 "\", \"19' > /run/cut");
    boot_with("deny file empty\ndeny file page\ndeny file folder\ndeny file cut\nlimit svc 5/h\n");
    ASSERT_TEXT(run("xdplimit status --json | jq '.missing_files | length'"), "4\n");
    ASSERT_COUNT(DATAGRAMS(8, .from = OTHER4), 5);
}

Test(missing_files, an_allow_list_locks_nobody_out)
{
    boot_with("allow file admins.txt\ndeny 203.0.113.0/24 " OTHER4 " " OTHER6 "\n"
              "limit shut 0/s udp port 1\nlimit svc 5/h udp port 9000 ban 1h all\n");
    ASSERT_COUNT(DATAGRAMS(8, .from = OWNER), 5);
    ASSERT_COUNT(DATAGRAMS(8, .from = OWNER, .port = 1), 8);
    ASSERT_COUNT(DATAGRAMS(1, .from = OTHER4) + DATAGRAMS(1, .from = OTHER6), 0);
    ASSERT_TEXT(json_string_at(run("xdplimit explain 203.0.113.9 --json"), "standing"), "clear");

    run("echo " OWNER " > /run/admins.txt; xdplimit apply " POLICY_FILE);
    ASSERT_COUNT(DATAGRAMS(8, .from = OWNER), 8);
    ASSERT_COUNT(DATAGRAMS(1, .from = "203.0.113.9") + DATAGRAMS(1, .from = CLIENT6, .port = 1), 0);
}

Test(missing_files, a_tier_locks_nobody_out)
{
    boot_with("tier admins file admins.txt\n"
              "limit outsiders 0/s udp port 1 not from @admins\n"
              "limit insiders 100/s udp port 2 from @admins\n"
              "limit shut 0/s udp port 3\n"
              "limit rest 0/s udp otherwise\n");
    ASSERT_COUNT(DATAGRAMS(3, .from = OWNER, .port = 1), 3);
    ASSERT_COUNT(DATAGRAMS(3, .from = OWNER, .port = 2), 3);
    ASSERT_COUNT(DATAGRAMS(3, .from = OWNER, .port = 3), 0);
}

Test(missing_files, keep_their_entries_over_a_restart)
{
    run("echo " OTHER4 " > /run/bad.txt; echo key-of-acme-0001 > /run/keys");
    boot_with("deny file bad.txt\ntier paid keys keys\n");
    run("xdplimit detach --all; rm /run/bad.txt /run/keys");
    ASSERT_CONTAINS(run(BOOT " 2>&1"), "kept the entries of /run/bad.txt");
    ASSERT_COUNT(DATAGRAMS(1, .from = OTHER4), 0);
    ASSERT_CONTAINS(run("xdplimit status"), "1 denied, 0 in tiers, 1 API key\n");
}

Test(missing_files, include_a_key_file_that_a_failed_export_left)
{
    static const char *const exports[] = {"", "api_key,customer\n", "[]", "ERROR: no such table\n"};
    const struct process serve = start_serve();

    for (size_t i = 0; i < ARRAY_SIZE(exports); i++) {
        write_file("/run/keys", exports[i]);
        ASSERT_CONTAINS(boot_with("tier paid keys keys\nlimit shut 0/s requests not from @paid\n"),
                        "the policy lacks /run/keys");
        ASSERT_COUNT(metric("xdplimit_missing_files"), 1);
        ASSERT_COUNT(status_of(get("/check", FROM_CLIENT "X-Api-Key: key-of-acme-0001\r\n")), 200);
        run("xdplimit apply /dev/null");
    }
    stop(serve);
}
