/* The policies in the docs. The suite runs from the top of the checkout. */
#include <glob.h>

#include "fixture.h"

Test(documented_policies, examples_parse_and_attach_nowhere)
{
    CLEANUP(globfree) glob_t found = {0};

    MUST(glob("docs/examples/{web,dns,game}.conf", GLOB_BRACE, NULL, &found) == 0);
    ASSERT_COUNT(found.gl_pathc, 3);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        AUTO_POLICY *policy = NULL;

        ASSERT_OK(policy_read(found.gl_pathv[i], NULL, &policy));
        cr_assert(policy->rule_count > 0);
        ASSERT_COUNT(policy->interface_count, 0);
    }
}

/* The text between `fence` and the end of its block. */
static const char *block_of(const char *page, const char *fence)
{
    const char *start = strstr(page, fence);

    cr_assert(start, "no block starts with %s", fence);
    start += strlen(fence);
    return TEXT("%.*s", (int)strcspn(start, "`"), start);
}

Test(documented_policies, the_reference_parses, .fini = scratch_leave)
{
    AUTO_FCLOSE FILE *in = fopen("docs/policy.md", "re");
    AUTO_FREE char *page = NULL;

    scratch_enter();
    MUST(in && getdelim(&page, &(size_t){0}, '\0', in) > 0);
    put_file("drop.txt", "203.0.113.0/24\n");
    put_file("customers.txt", block_of(page, "```text\n"));

    AUTO_POLICY *policy = policy_of(block_of(page, "```conf\n"));
    ASSERT_COUNT(policy->rule_count, 7);
    ASSERT_COUNT(policy->key_lists[0].count, 3);
    ASSERT_TEXT(take_warnings(), "");
}
