/* What `save` keeps of the file that it replaces. */
#include "harness.h"

#define SAVED_POLICY "/etc/xdplimit/policy.conf"

LAB_SUITE(saving);

static void apply_saved(const char *policy)
{
    run("mkdir -p /etc/xdplimit");
    write_file(SAVED_POLICY, policy);
    run("xdplimit apply " SAVED_POLICY);
}

static const char *save(void)
{
    return run("xdplimit save >/dev/null; cat " SAVED_POLICY);
}

Test(saving, comments_stay_with_their_statements)
{
    run("mkdir /etc/xdplimit; echo 203.0.113.99 > '/etc/xdplimit/bad#1.txt'");
    apply_saved("\xef\xbb\xbf# The edge.\r\n"
                "\r\n"
                "# Uplink\r\n"
                "INTERFACE wan tc\r\n"
                "allow 203.0.113.1/32, 203.0.113.2 # office\r\n"
                "allow 203.0.113.3\r\n"
                "# Monitoring\r\n"
                "allow 203.0.113.4\r\n"
                "deny file 'bad#1.txt'\t# it's fetched daily\r\n"
                "\r\n"
                "# Sized for the sale.\r\n"
                "limit web 50/s tcp port 443  # ask first\r\n"
                "# For the migration.\r\n"
                "limit old 5/s udp\r\n"
                "limit plain 5/s icmp\r\n"
                "# The end.");
    run("xdplimit limit web 20/s tcp port 443; xdplimit remove limit old; xdplimit remove limit "
        "plain;"
        "xdplimit remove allow 203.0.113.2; xdplimit allow 203.0.113.5; xdplimit limit dns 9/s "
        "udp");
    ASSERT_TEXT(save(), "# The edge.\n"
                        "\n"
                        "# Uplink\n"
                        "interface wan tc\n"
                        "allow 203.0.113.1 # office\n"
                        "# Monitoring\n"
                        "allow 203.0.113.4\n"
                        "allow 203.0.113.3 203.0.113.5\n"
                        "deny file \"/etc/xdplimit/bad#1.txt\"\t# it's fetched daily\n"
                        "\n"
                        "# Sized for the sale.\n"
                        "limit web 20/s tcp port 443  # ask first\n"
                        "limit dns 9/s udp\n"
                        "# For the migration.\n"
                        "# limit old 5/s udp\n"
                        "# The end.\n");
    ASSERT_TEXT(run("xdplimit save; xdplimit apply " SAVED_POLICY), "unchanged\nunchanged\n");
    ASSERT_LACKS(run("xdplimit status"), "unsaved");
}

Test(saving, statements_that_look_alike_keep_their_own_comments)
{
    run("mkdir -p /etc/xdplimit/a /etc/xdplimit/b; cd /etc/xdplimit;"
        "printf 'net,land\\n192.0.2.7,JP\\n192.0.2.8,US\\n' | tee a/l b/l l");
    apply_saved("nat64 2001:db8:65::/96 # north\n"
                "nat64 2001:DB8:64::/96 # south\n"
                "deny file b/l # b\n"
                "deny file a/l # a\n"
                "tier t file l where land=US # west\n"
                "tier t file l where land=JP # east\n"
                "tier u file l where land=JP # retyped\n"
                "limit Web 1/s # upper\n"
                "limit web 2/s # lower\n");
    run("xdplimit remove limit Web; xdplimit tier u file /etc/xdplimit/l where land=US");
    ASSERT_TEXT(save(), "nat64 2001:db8:64::/96 # south\n"
                        "nat64 2001:db8:65::/96 # north\n"
                        "deny file /etc/xdplimit/a/l # a\n"
                        "deny file /etc/xdplimit/b/l # b\n"
                        "tier t file /etc/xdplimit/l where land=JP # east\n"
                        "tier t file /etc/xdplimit/l where land=US # west\n"
                        "tier u file /etc/xdplimit/l where land=US # retyped\n"
                        "limit web 2/s # lower\n"
                        "# limit Web 1/s # upper\n");
}

Test(saving, the_examples_lose_no_comment)
{
    run("mkdir /etc/xdplimit");
    ASSERT_TEXT(run("for example in docs/examples/*.conf; do"
                    " sed 's/^interface .*/interface wan/' $example > " SAVED_POLICY ";"
                    " xdplimit attach wan --limit 1/s >/dev/null; xdplimit save >/dev/null;"
                    " grep -o '#.*' " SAVED_POLICY ".bak | while read -r comment; do"
                    " grep -qF \"$comment\" " SAVED_POLICY " || echo \"$comment\"; done;"
                    " xdplimit apply " SAVED_POLICY "; done | sort -u"),
                "unchanged\n");
}

Test(saving, the_size_in_force_is_saved_with_its_comment)
{
    apply_saved("interface wan\nsources 5000\n");
    apply_saved("interface wan\nsources 6k # for growth\n");
    ASSERT_LACKS(run("xdplimit status"), "unsaved");
    ASSERT_CONTAINS(run("xdplimit resize 7k; xdplimit status"), "unsaved");
    ASSERT_TEXT(save(), "interface wan\nsources 7000 # for growth\n");
}

#define DROP_IN "/etc/xdplimit/conf.d/web.conf"
#define INCLUDE "include /etc/xdplimit/conf.d/*.conf # from Ansible\n"

static void apply_with_drop_in(void)
{
    run("mkdir -p /etc/xdplimit/conf.d; echo 203.0.113.99 > /etc/xdplimit/conf.d/list");
    write_file(DROP_IN, "interface wan tc\nsources 1000\ndeny file list\n"
                        "allow 203.0.113.1 203.0.113.2\nallow 203.0.113.53 udp port 53\n"
                        "limit web 50/s tcp from @own\nguard syn 5k/s\n");
    apply_saved("tier own 203.0.113.8\nlimit first 1/s udp\n"
                "include conf.d/*.conf # from Ansible\nlimit last 2/s icmp\n");
}

Test(saving, included_statements_stay_in_their_files)
{
    apply_with_drop_in();
    ASSERT_LACKS(run("xdplimit status"), "unsaved");
    ASSERT_TEXT(save(),
                "tier own 203.0.113.8\nlimit first 1/s udp\n" INCLUDE "limit last 2/s icmp\n");
    run("xdplimit allow 203.0.113.3; xdplimit allow 203.0.113.54 udp port 53;"
        "xdplimit limit web 9/s; xdplimit limit first 3/s; xdplimit guard syn 10k/s");
    ASSERT_CONTAINS(run("xdplimit status"), "unsaved");
    ASSERT_TEXT(save(), "tier own 203.0.113.8\nlimit first 3/s udp\n" INCLUDE "allow 203.0.113.3\n"
                        "allow 203.0.113.54 udp port 53\nlimit web 9/s tcp from @own\n"
                        "limit last 2/s icmp\nguard syn 10k/s\n");
    ASSERT_LACKS(run("xdplimit status"), "unsaved");
    ASSERT_TEXT(run("xdplimit save; xdplimit apply " SAVED_POLICY), "unchanged\nunchanged\n");

    const char *shown = run("xdplimit show | tee /run/shown");

    ASSERT_CONTAINS(shown, "deny file /etc/xdplimit/conf.d/list\n");
    ASSERT_TEXT(run("xdplimit apply /run/shown"), "- include /etc/xdplimit/conf.d/*.conf\n");
    assert_refused(1, "would lose 'include ", "xdplimit save");
}

Test(saving, an_included_statement_that_was_removed_must_leave_its_file)
{
    apply_with_drop_in();

    const char *before = run("cat " SAVED_POLICY);
    const struct outcome refusal = attempt("xdplimit remove allow 203.0.113.2; xdplimit save");

    ASSERT_COUNT(refusal.status, 1);
    ASSERT_CONTAINS(refusal.err, "bring back 'allow 203.0.113.2'; take that out of " DROP_IN);
    ASSERT_TEXT(run("cat " SAVED_POLICY), before);
    run("sed -i 's/ 203.0.113.2//' " DROP_IN "; xdplimit save");
    ASSERT_LACKS(run("xdplimit status"), "unsaved");
}

Test(saving, an_edit_of_an_included_file_is_neither_undone_nor_copied)
{
    apply_with_drop_in();

    const char *before = save();

    run("sed -i 's,50/s,60/s,; /^deny/d; /^guard/d' " DROP_IN);
    ASSERT_CONTAINS(attempt("xdplimit save").err, "included files differ");
    ASSERT_TEXT(run("cat " SAVED_POLICY), before);
    ASSERT_CONTAINS(run("xdplimit status"), "unsaved");
}

Test(saving, a_statement_that_moves_out_of_an_included_file_is_saved)
{
    apply_with_drop_in();
    run("sed -i /^guard/d " DROP_IN "; echo guard syn 5k/s >> " SAVED_POLICY
        "; xdplimit apply " SAVED_POLICY);
    ASSERT_CONTAINS(save(), "guard syn 5k/s\n");
}

Test(saving, the_includes_of_another_file_are_kept_unless_they_match_the_saved_one)
{
    run("mkdir -p /etc/xdplimit; cd /etc/xdplimit; echo limit a 1/s > a.conf;"
        "echo 'include *.conf' > new; xdplimit apply new");
    ASSERT_CONTAINS(attempt("xdplimit save").err, "would take in " SAVED_POLICY);
    run("cd /etc/xdplimit; echo 'include a.conf' > new; xdplimit apply new; xdplimit resize 2000");
    ASSERT_TEXT(save(), "include /etc/xdplimit/a.conf\nsources 2000\n");
}
