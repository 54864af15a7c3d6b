/* A deny must not cut off the host or its operator by accident. */
#include "fixture.h"

POLICY_SUITE(lifelines);

static struct statement_context context_of(bool force)
{
    static struct lifeline lifelines[] = {{.role = "the gateway"}, {.role = "your SSH client"}};

    ASSERT_OK(prefix_parse("10.0.0.1", &lifelines[0].address));
    ASSERT_OK(prefix_parse("2001:db8::7", &lifelines[1].address));
    return (struct statement_context){lifelines, ARRAY_SIZE(lifelines), .force = force};
}

Test(lifelines, a_typed_deny_needs_force)
{
    const struct statement_context careful = context_of(false);
    const struct statement_context forced = context_of(true);
    AUTO_POLICY *refused = policy_new();
    AUTO_POLICY *policy = policy_new();

    assert_bad_input(try_typed(refused, &careful, "deny 10.0.0.0/8"),
                     "10.0.0.0/8 covers 10.0.0.1, the gateway; narrow it, or add --force");
    ASSERT_OK(try_typed(policy, &careful, "deny 10.0.0.0 10.0.0.2"));
    ASSERT_OK(try_typed(policy, &forced, "deny ::/0"));
    ASSERT_TEXT(policy_text(policy), "deny 10.0.0.0 10.0.0.2 ::/0\n");
}

Test(lifelines, a_policy_file_skips_the_entry)
{
    const struct statement_context context = context_of(false);
    AUTO_POLICY *policy = NULL;

    ASSERT_OK(
        try_policy("allow 10.0.0.1\ndeny 192.0.2.1 2001:db8::/32\ntier x ::/0", &context, &policy));
    ASSERT_TEXT(policy_text(policy), "allow 10.0.0.1\ndeny 192.0.2.1\ntier x ::/0\n");
    ASSERT_CONTAINS(take_warnings(),
                    "p.conf:2: skipped 2001:db8::/32, which covers 2001:db8::7, your SSH client");
}

Test(lifelines, a_list_file_skips_the_entry_even_when_forced)
{
    put_file("l.txt", "9.255.255.255-10.0.0.1\n192.0.2.1\n");
    for (int force = 0; force <= 1; force++) {
        const struct statement_context context = context_of(force);
        AUTO_POLICY *policy = policy_new();
        char text[RANGE_TEXT_SIZE];

        ASSERT_OK(try_typed(policy, &context, "deny file l.txt"));
        ASSERT_COUNT(policy->lists[0].entries.count, 1);
        ASSERT_TEXT(range_format(policy->lists[0].entries.items[0], text), "192.0.2.1");
        ASSERT_CONTAINS(take_warnings(), "l.txt: skipped 9.255.255.255-10.0.0.1");
    }
}

Test(lifelines, bogons_spare_the_sources_that_a_link_needs)
{
    static const char bogons[] = "0.0.0.0/8 ::/8 fc00::/6";
    static const char denied[] = "0.0.0.1-0.255.255.255 ::1-ff:ffff:ffff:ffff:ffff:ffff:ffff:ffff "
                                 "fc00::-fe7f:ffff:ffff:ffff:ffff:ffff:ffff:ffff "
                                 "fec0::-ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff";

    put_file("l.txt", TEXT("%s 0.0.0.0 ::/128 fe80::/10 fe80::/64\n", bogons));

    AUTO_POLICY *policy = policy_of(TEXT("allow 0.0.0.0/8\ndeny %s file l.txt", bogons));

    ASSERT_TEXT(entries_text(&policy->lists[0]), "0.0.0.0/8");
    ASSERT_TEXT(entries_text(&policy->lists[1]), denied);
    ASSERT_TEXT(entries_text(&policy->lists[2]), denied);
    ASSERT_CONTAINS(policy_text(policy), bogons);
    must_type(policy, TEXT("remove deny file l.txt %s", bogons));
    must_type(policy, "deny 0.0.0.0 ::/0 fe80::/10");
    ASSERT_TEXT(entries_text(&policy->lists[1]), "0.0.0.0 ::/0 fe80::/10");
    ASSERT_TEXT(take_warnings(), "");
}

Test(lifelines, warnings_are_bounded)
{
    const struct statement_context context = context_of(false);
    AUTO_POLICY *policy = policy_new();
    const char *list = "";
    size_t lines = 0;

    for (unsigned last = 1; last <= 100; last++)
        list = TEXT("%s10.0.0.0-10.0.0.%u\n", list, last);
    put_file("l.txt", list);
    ASSERT_OK(try_typed(policy, &context, "deny file l.txt"));
    ASSERT_COUNT(policy->list_count, 0);
    for (const char *at = take_warnings(); *at; at++)
        lines += *at == '\n';
    ASSERT_COUNT(lines, 11);
}
