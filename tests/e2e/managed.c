/* What configuration management needs of `apply`. */
#include "harness.h"

LAB_SUITE(managed);

/* A dry run must foretell the real one, after which nothing is left to do. */
static void assert_changes(const char *difference)
{
    const char *foretold = run("xdplimit apply /run/p.conf --dry-run --json");
    const char *made = run("xdplimit apply /run/p.conf --json");
    const char *again = run("xdplimit apply /run/p.conf --dry-run --json");

    ASSERT_CONTAINS(foretold, "\"changed\": true");
    ASSERT_CONTAINS(made, "\"changed\": true");
    ASSERT_TEXT(json_string_at(foretold, "differences.0"), difference);
    ASSERT_TEXT(json_string_at(made, "differences.0"), difference);
    ASSERT_CONTAINS(again, "\"changed\": false");
    ASSERT_CONTAINS(again, "\"differences\": []");
    ASSERT_TEXT(run("xdplimit apply /run/p.conf --json"), again);
}

Test(managed, json_tells_whether_anything_changes)
{
    run("cd /run; : > p.conf; echo 203.0.113.1 > list; echo key-of-acme-0001,Acme > keys");
    assert_changes("~ the limiter is loaded, with an empty policy");
    run("printf 'deny file list\\ntier paid keys keys\\n' > /run/p.conf");
    assert_changes("+ deny file /run/list");
    run("echo 203.0.113.2 >> /run/list");
    assert_changes("~ deny file /run/list: 1 added, 0 removed");
    run("echo key-of-acme-0001,Other > /run/keys");
    assert_changes("~ tier paid keys /run/keys: 0 added, 0 removed, 1 relabelled");
    run("echo interface wan tc >> /run/p.conf");
    assert_changes("+ interface wan tc");
    run("echo sources 1000 >> /run/p.conf");
    assert_changes("- sources 262144");
}

Test(managed, a_policy_comes_from_standard_input)
{
    run("cd /run; echo 203.0.113.1 > list; echo deny file list > more");
    ASSERT_CONTAINS(run("cd /run; echo include more | xdplimit check -"), "1 list entry");
    run("cd /run; printf 'limit a 1/s\\ninclude more' | xdplimit apply -");
    ASSERT_CONTAINS(run("xdplimit show"), "deny file /run/list\nlimit a 1/s\n");

    const struct outcome bad = attempt("printf '\\nlimt' | xdplimit apply - --json");

    ASSERT_COUNT(bad.status, 2);
    ASSERT_TEXT(bad.out, "");
    ASSERT_CONTAINS(bad.err, "<stdin>:2: ");
    ASSERT_CONTAINS(attempt("true | xdplimit apply -").err, "<stdin> has no statement");
    ASSERT_CONTAINS(run("xdplimit show"), "limit a 1/s\n");
    ASSERT_CONTAINS(attempt("true | xdplimit replay - --policy -").err, "cannot both");
}
