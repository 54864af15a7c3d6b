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
