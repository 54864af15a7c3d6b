/* What `explain` says of a rule beyond its words. */
#include "e2e/harness.h"

Test(explanation, says_that_a_rule_is_verified_by_default)
{
    lab_open();
    apply("limit ssh 10/min connections port 22");
    ASSERT_CONTAINS(run("xdplimit explain " CLIENT4), "verified: SYNs that");
    apply("limit ssh 10/min connections port 22 unverified");
    ASSERT_LACKS(run("xdplimit explain " CLIENT4), "verified:");
}
