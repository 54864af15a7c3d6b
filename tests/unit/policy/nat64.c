#include "policy/grammar/nat64.h"

#include "fixture.h"
#include "policy/document/document.h"

POLICY_SUITE(nat64);

Test(nat64, is_shown_stored_and_removed)
{
    AUTO_POLICY *policy =
        policy_of("NAT64 2::1/96\nnat64 1::/32\nnat64 2::/96\nnat64 64:ff9b::/96");
    AUTO_POLICY *opened = NULL;
    CLEANUP(document_free) struct document document = document_from_policy(policy);

    ASSERT_OK(document_read(document, DOCUMENT_WHOLE, &opened));
    ASSERT_TEXT(policy_text(opened), "nat64 1::/32\nnat64 2::/96\n");
    must_type(opened, "remove nat64 1::/32");
    must_type(opened, "remove nat64 9::/32");
    must_type(opened, "nat64 3::/64");
    ASSERT_TEXT(difference_text(policy, opened), "- nat64 1::/32\n+ nat64 3::/64\n");
}

Test(nat64, refusals)
{
    static const struct text_case cases[] = {
        {"nat64", "nothing follows"},
        {"nat64 192.0.2.0/32", "with the length 32, 40"},
        {"nat64 1::/72", "with the length"},
        {"nat64 1::/24", "with the length"},
        {"nat64 1::/33", "with the length"},
        {"nat64 1:0:0:0:100::/96", "bits 64 to 71"},
        {"nat64 1::/96 2::/96", "unexpected"},
        {"nat64 1::/96\nnat64 1::/64", "overlaps"},
        {"nat64 64:ff9b::/32", "overlaps"},
        {"nat64 1::/96\nnat64 2::/96\nnat64 3::/96\nnat64 4::/96\nnat64 5::/96",
         "p.conf:5: a policy holds 4"},
    };

    ASSERT_BAD_POLICIES(cases);
}

/* The first six are the examples of RFC 6052, section 2.4. */
Test(nat64, untranslates)
{
    static const char *const cases[][3] = {
        {"2001:db8::/32", "2001:db8:c000:221::", "192.0.2.33"},
        {"2001:db8:100::/40", "2001:db8:1c0:2:21::", "192.0.2.33"},
        {"2001:db8:122::/48", "2001:db8:122:c000:2:2100::", "192.0.2.33"},
        {"2001:db8:122:300::/56", "2001:db8:122:3c0:0:221::", "192.0.2.33"},
        {"2001:db8:122:344::/64", "2001:db8:122:344:c0:2:2100::", "192.0.2.33"},
        {"2001:db8:122:344::/96", "2001:db8:122:344::192.0.2.33", "192.0.2.33"},
        {"64:ff9b::/96", "64:ff9b::192.0.2.33", "192.0.2.33"},
        {"64:ff9b::/96", "64:ff9b::192.0.2.0/120", "192.0.2.0/24"},
        {"2001:db8:122::/48", "2001:db8:122:c000:2::/80", "192.0.2.0/24"},
        {"2001:db8:122::/48", "2001:db8:122:c000::/68", "192.0.0.0/16"},
        {"2001:db8:122:344::/64", "2001:db8:122:344::/72", "2001:db8:122:344::/72"},
        {"64:ff9b::/96", "64:ff9b::/96", "64:ff9b::/96"},
        {"1::/96", "1::/64", "1::/64"},
        {"1::/96", "1::1:0:1", "1::1:0:1"},
        {"c000:221::/32", "192.0.2.33", "192.0.2.33"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char text[PREFIX_TEXT_SIZE];
        struct prefix translator, prefix;

        ASSERT_OK(prefix_parse(cases[i][0], &translator));
        ASSERT_OK(prefix_parse(cases[i][1], &prefix));
        ASSERT_TEXT(prefix_format(nat64_untranslate(translator, prefix), text), cases[i][2]);
    }
}
