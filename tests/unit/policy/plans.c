/* The words of plans: `per subject`, `budget` and `amount`. */
#include "fixture.h"
#include "policy/document/document.h"
#include "policy/model/keys.h"

POLICY_SUITE(plans);

#define ANN   "sk_live_8f3a1c77"
#define BOB   "sk_live_d41f09b2"
#define RULES "limit pro 9/h requests per customer\nlimit each 9/s requests per key\n"

static enum result try_keys(const char *content, const char *words, struct policy **policy)
{
    put_file("k", content);
    return try_policy(TEXT(RULES "tier t keys k %s", words), NULL, policy);
}

/* "LABEL N", with -1 for none. */
static const char *terms_of(const struct policy *policy, const char *key, const char *rule)
{
    const struct api_key *found = key_list_find(policy->key_lists, key_digest(key, strlen(key)));

    cr_assert(found, "%s is missing", key);
    return TEXT("%s %ld", found->label,
                (int64_t)key_amount_under(policy->key_lists, found, policy_rule(policy, rule)));
}

Test(plans, print_as_they_read)
{
    static const struct text_case cases[] = {
        {"limit a 3/h requests per subject", NULL},
        {"limit a 3/h budget b PER Subject requests", "limit a 3/h requests per subject budget b"},
        {"limit a 3/h requests budget a", "limit a 3/h requests"},
        {"limit a 3/h requests\nlimit b 9/h requests budget a ban 1h", NULL},
    };

    ASSERT_PRINTED(cases);
}

Test(plans, refuse_what_cannot_hold)
{
    static const struct text_case cases[] = {
        {"limit a 3/h per subject", "only for requests"},
        {"limit a 3/h budget b", "only for requests"},
        {"limit a 3/h requests budget", "the name of a budget"},
        {"limit a 3/h\nlimit b 3/h requests budget a",
         "p.conf:2: rules 'a' and 'b' share the budget 'a', but differ in their unit"},
        {"limit a 3/h requests\nlimit b 3/day requests budget a", "their period"},
        {"limit a 3/h requests\nlimit b 3/h requests budget a fixed", "their algorithm"},
        {"limit a 3/h requests\nlimit b 3/h requests budget a per key", "their key"},
        {"limit a 3/h requests\nlimit b 3/h requests budget a per /24", "their key"},
        {"limit a 3/h requests\nlimit b 3/h requests budget a shared", "their sharing"},
        {"limit a 3/h requests\nlimit b 3/h requests budget a observe", "their action"},
        {RULES "tier t keys k amount por=quota", "rule 'por', which does not exist"},
        {RULES "tier t keys k amount pro=qouta", "no column 'qouta'"},
        {RULES "tier t keys k amount pro", "like pro=quota"},
        {RULES "tier t keys k amount pro=quota amount pro=3", "two columns"},
        {"limit a 3/h requests\ntier t keys k amount a=quota", "'per customer' or 'per key'"},
    };

    put_file("k", "key,customer,quota\n" ANN ",Ann,5\n");
    ASSERT_BAD_POLICIES(cases);
}

Test(plans, amounts_are_found_in_any_layout)
{
    static const struct text_case cases[] = {
        {"key,customer,quota\n" ANN ",Ann,5000\n" BOB ",Bob,\n", "amount pro=quota"},
        {"Monthly quota;Who;API key\r\n5000;Ann;" ANN "\r\nNULL;Bob;" BOB "\r\n",
         "amount \"pro=monthly quota\""},
        {"key,who,token\n" ANN ",Ann,5k\n" BOB ",Bob\n", "amount pro=token"},
        {BOB " Bob\n" ANN " Ann 5000\n", "amount pro=3"},
        {ANN "\t5000\tAnn\n" BOB "\t\tBob\n", "amount pro=2"},
        {"[{\"key\": \"" BOB "\", \"name\": \"Bob\"}, {\"key\": \"" ANN
         "\", \"name\": \"Ann\", \"plan\": {\"quota\": 5e3}}]",
         "amount pro=plan.quota"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_POLICY *policy = NULL;

        ASSERT_OK(try_keys(cases[i].input, cases[i].expected, &policy));
        ASSERT_TEXT(terms_of(policy, ANN, "pro"), "Ann 5000");
        ASSERT_TEXT(terms_of(policy, BOB, "pro"), "Bob -1");
        ASSERT_TEXT(terms_of(policy, ANN, "each"), "Ann -1");
    }
}

Test(plans, amounts_read_as_spreadsheets_write_them_or_are_refused)
{
    static const char *const millions[] = {"1500000",
                                           "1.5M",
                                           "1,500,000",
                                           "1.500.000",
                                           "1 500 000",
                                           "1'500'000",
                                           "1\u00a0500\u00a0000",
                                           "1500000.00",
                                           "1,500,000.00",
                                           "1.5E+06",
                                           " 1500000 "};
    static const char *const bad[] = {"1.500", "1,5", "2.5",  "-1",       "many",
                                      "1e30",  "5/s", "10MB", "1,50,000", "99999999999999999999",
                                      "0x10"};

    for (size_t i = 0; i < ARRAY_SIZE(millions); i++) {
        AUTO_POLICY *policy = NULL;

        ASSERT_OK(try_keys(TEXT("key,quota\n" ANN ",\"%s\"\n", millions[i]), "amount pro=quota",
                           &policy));
        ASSERT_TEXT(terms_of(policy, ANN, "pro"), " 1500000");
    }
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        AUTO_POLICY *policy = NULL;

        assert_bad_input(
            try_keys(TEXT("key,quota\n" ANN ",\"%s\"\n", bad[i]), "amount pro=quota", &policy),
            "k:2: the column 'quota'");
    }
}

Test(plans, a_customer_has_the_greatest_amount_of_its_keys_also_once_stored)
{
    AUTO_POLICY *policy = NULL, *stored = NULL, *changed = NULL;

    ASSERT_OK(try_keys("key,label,a,b\n" ANN ",Acme,,0\n" BOB ",Acme,70,8\n", "amount pro=a,each=b",
                       &policy));

    CLEANUP(document_free) struct document document = document_from_policy(policy);

    ASSERT_OK(document_read(document, DOCUMENT_WHOLE, &stored));
    ASSERT_CONTAINS(policy_text(stored), "k amount pro=a amount each=b\n");
    ASSERT_TEXT(terms_of(stored, ANN, "pro"), "Acme 70");
    ASSERT_TEXT(terms_of(stored, ANN, "each"), "Acme 0");
    ASSERT_TEXT(terms_of(stored, BOB, "each"), "Acme 8");
    ASSERT_TEXT(difference_text(policy, stored), "");
    ASSERT_OK(try_keys("key,label,a,b\n" ANN ",Acme,,0\n" BOB ",Acme,70,9\n", "amount pro=a,each=b",
                       &changed));
    ASSERT_CONTAINS(difference_text(stored, changed), "with other amounts");
    assert_bad_input(try_typed(changed, NULL, "remove limit pro"), "without that 'amount'");
}

Test(plans, subjects_that_differ_stay_apart_and_are_found_by_the_name_shown)
{
    char first[KEY_LABEL_SIZE], second[KEY_LABEL_SIZE], again[KEY_LABEL_SIZE];
    const struct xl_address a = subject_identify(TEXT("%0100d\x1b", 1), first);
    const struct xl_address b = subject_identify(TEXT("%0100d\x1b", 2), second);

    cr_assert(address_compare(a, b) && strcmp(first, second) != 0);
    cr_assert(!address_compare(a, subject_identify(first, again)));
    cr_assert(is_subject_digest(a) && !is_subject_digest(label_digest(first)));
}
