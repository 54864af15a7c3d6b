#include "policy/readers/revocation.h"

#include "fixture.h"
#include "policy/document/document.h"
#include "policy/model/lists.h"

POLICY_SUITE(revocation);

#define PLANS "tier pro keys k where plan=pro\ntier free keys k where plan=free"

/* Keys `first` to `end`, of which those below `pros` have the plan pro. */
static void put_keys(unsigned first, unsigned end, unsigned pros)
{
    AUTO_FCLOSE FILE *out = fopen("k", "we");

    fputs("key,plan,customer\n", out);
    for (unsigned i = first; i < end; i++)
        fprintf(out, "sk_live_%08u,%s,shop-%u\n", i, i < pros ? "pro" : "free", i);
}

/* As a later command finds it. */
static struct policy *in_force(const char *text)
{
    AUTO_POLICY *policy = policy_of(text);
    CLEANUP(document_free) struct document document = document_from_policy(policy);
    struct policy *opened = NULL;

    ASSERT_OK(document_read(document, DOCUMENT_WHOLE, &opened));
    return opened;
}

Test(revocation, all_keys_or_over_half_of_ten_are_refused)
{
    static const struct {
        unsigned count, revoked;
        bool is_refused;
    } cases[] = {{1, 1, true},   {2, 1, false}, {9, 8, false},  {9, 9, true},
                 {10, 5, false}, {10, 6, true}, {11, 5, false}, {11, 6, true}};

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        put_keys(0, cases[i].count, 0);

        AUTO_POLICY *before = in_force("tier t keys k");

        /* New keys make up for none. */
        put_keys(cases[i].revoked, 100, 0);

        AUTO_POLICY *after = policy_of("tier t keys k shortest 16");

        if (cases[i].is_refused)
            assert_bad_input(
                revocations_refuse(after, before),
                TEXT("k would revoke %u of its %u keys", cases[i].revoked, cases[i].count));
        else
            ASSERT_OK(revocations_refuse(after, before));
        revocations_suspend(after, before);
        ASSERT_COUNT(after->key_lists[0].is_missing, cases[i].is_refused);
    }
}

Test(revocation, a_change_of_plan_is_none)
{
    put_keys(0, 20, 20);

    AUTO_POLICY *before = in_force(PLANS);

    put_keys(0, 20, 0);

    AUTO_POLICY *after = policy_of(PLANS);

    ASSERT_OK(revocations_refuse(after, before));
    revocations_suspend(after, before);
    ASSERT_COUNT(after->key_lists[0].is_missing + after->key_lists[1].is_missing, 0);
}

Test(revocation, what_another_tier_read_earlier_excuses_none)
{
    put_keys(0, 3, 0);

    AUTO_POLICY *before = in_force("tier a keys k\ntier b keys k");
    AUTO_POLICY *after = in_force("tier a keys k\ntier b keys k");

    put_keys(0, 0, 0);
    must_type(after, "tier b keys k");
    assert_bad_input(revocations_refuse(after, before), "k would revoke 3 of its 3 keys");
    must_type(after, "remove tier b keys k");
    ASSERT_OK(revocations_refuse(after, before));
}

Test(revocation, is_foretold)
{
    put_keys(0, 5, 0);

    AUTO_POLICY *policy = in_force("tier t keys k");

    revocations_foretell(policy);
    ASSERT_TEXT(take_warnings(), "");
    put_file("k", "sk_live_00000000 shop-0\nsk_live_00000001 another\n");
    revocations_foretell(policy);

    const char *warnings = take_warnings();

    ASSERT_CONTAINS(warnings, "k would lose 3 of its 5 keys");
    ASSERT_CONTAINS(warnings, "k would give 1 of its 5 keys another customer");
    put_file("k", "key,a,b\n");
    revocations_foretell(policy);
    ASSERT_CONTAINS(take_warnings(), "k stay in force, but a reload would fail");
    ASSERT_COUNT(policy_entry_count(policy), 5);
}
