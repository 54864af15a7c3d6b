#include "policy/model/keys.h"

#include "fixture.h"
#include "policy/document/document.h"
#include "policy/model/lists.h"
#include "policy/readers/key_file.h"

POLICY_SUITE(api_keys);

#define AUTO_KEYS CLEANUP(key_list_clear) struct key_list
#define ANN       "sk_live_8f3a1c77"
#define BOB       "sk_live_d41f09b2"
#define CAT       "c3Vic2NyaQ+/x1=="
#define SECRET    "SECRET1a2b3c4d5e6f7"
#define UUID      "3f2b8c1e-7a4d-4e09-9b61-52c0d8e7a1f4"

static struct xl_address digest_of(const char *key)
{
    return key_digest(key, strlen(key));
}

static const char *label_of(const struct key_list *list, const char *key)
{
    const struct api_key *found = key_list_find(list, digest_of(key));

    return found ? found->label : "(absent)";
}

static struct key_list keys_of(const char *text)
{
    struct key_list list = {.path = "k"};

    put_file("k", text);
    cr_assert(keys_read_file(WHOLE, &list) == RESULT_OK, "%s, in:\n%.200s", error_message(), text);
    return list;
}

/* Servers and stored usage depend on these. They are what `b2sum --length 128` prints. */
Test(api_keys, digests_never_change)
{
    cr_assert(digest_of("").high == 0xcae66941d9efbd40 && digest_of("").low == 0x4e4d88758ea67670);
    cr_assert(digest_of("abc123").high == 0x0f1f177e5d3dcd6e &&
              digest_of("abc123").low == 0x1b383df5f06e1e58);
}

static enum result try_keys(const char *content, const char *words, struct policy **policy)
{
    put_file("k", content);
    return try_policy(TEXT("tier t keys k %s", words), NULL, policy);
}

static void assert_ann_and_bob(const char *content, const char *words)
{
    AUTO_POLICY *policy = NULL;

    cr_assert(try_keys(content, words, &policy) == RESULT_OK, "%s, in:\n%s", error_message(),
              content);

    const struct key_list *list = &policy->key_lists[0];

    ASSERT_TEXT(
        TEXT("%s%zu: %s, %s", content, list->count, label_of(list, ANN), label_of(list, BOB)),
        TEXT("%s2: Ann, Bob", content));
}

Test(api_keys, layouts_however_saved)
{
    static const char *const layouts[] = {
        ANN " Café, Inc.\n" BOB "\n" CAT "   Shop #12",
        "# key label\n  " ANN "\tCafé, Inc.\t\n" BOB " # trial\n" CAT "\tShop #12 # since May\n",
        "key,label\n" ANN ",\"Café, Inc.\"\n" BOB ",\n,\n" CAT ",Shop #12,,\n",
        ANN ",Café, Inc.\n" BOB ",null\n" CAT ",Shop #12\n",
        ANN "|Café, Inc.\n" BOB "|\n" CAT "|Shop #12\n",
        ANN "\tCafé, Inc.\n" BOB "\t\\N\n" CAT "\tShop #12\n",
        "sep=;\nPaid customers;\n;\nAPI Key;Name\n" ANN ";Café, Inc.\n" BOB ";\n" CAT
        " ; Shop #12\n",
        "\"API key\",\"Owner\"\n\"" ANN "\",\"Café, Inc.\",\"x\"\n\"" BOB "\",\"\"\n'" CAT
        "' 'Shop #12'",
        "licence_key,customer\n-----\n" ANN ",Café, Inc.\n\ufeffapi_key,customer\n" BOB "\n" CAT
        ",Shop #12",
        "key,label,note\n" ANN ",\"Café, Inc.\",a\n" BOB ",,b\nname,token\nShop #12," CAT "\n",
        "```tsv\nkey\tname\tnote\n" ANN "\tCafé, Inc.\ta\n" BOB "\t\tb\n" CAT "\tShop #12\n```\n",
        "+--+--+\n| api_key | name |\n+--+--+\n| " ANN " | Café, Inc. |\n| " BOB " | |\n| " CAT
        " | Shop #12 |\n",
        ANN "\n" BOB "\n" ANN " Café, Inc.\n" CAT " Shop\t#12\n" BOB "\n",
        "{\"key\": \"" ANN " \", \"name\": \" Café, Inc. \", \"plan\": \"a\"}\n{\"key\": \"" BOB
        "\", \"since\": \"May\"}\n{\"key\": \"" CAT "\", \"name\": \"Shop #12\"}",
    };

    for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
        for (unsigned form = 0; form < SAVED_FORMS; form++) {
            AUTO_KEYS list = {.path = "k"};

            put_saved_form("k", layouts[i], form);
            ASSERT_OK(keys_read_file(WHOLE, &list));
            cr_assert(list.count == 3, "%zu keys in:\n%s", list.count, layouts[i]);
            ASSERT_TEXT(label_of(&list, ANN), "Café, Inc.");
            ASSERT_TEXT(label_of(&list, BOB), "");
            ASSERT_TEXT(label_of(&list, CAT), "Shop #12");
            ASSERT_TEXT(label_of(&list, "SK_LIVE_8F3A1C77"), "(absent)");
        }
    }
    ASSERT_TEXT(take_warnings(), "");
}

Test(api_keys, a_row_with_no_value_is_skipped_wherever_it_stands)
{
    static const char *const values[] = {
        "",    "null", "NULL", "\\N",          "undefined",
        "N/A", "None", "\"\"", "************", "00000000-0000-0000-0000-000000000000"};

    for (const char *delimiter = ",;|\t"; *delimiter; delimiter++) {
        for (size_t i = 0; i < ARRAY_SIZE(values) * 3; i++) {
            const char *words = (const char *[]){"", "shortest 1", "column 1 label 2"}[i % 3];
            const char *rows =
                TEXT("%1$s%2$ccustomer-000017\n" ANN "%2$cAnn\n%1$s%2$cBeta\n" BOB "%2$cBob\n",
                     values[i / 3], *delimiter);

            assert_ann_and_bob(rows, words);
            ASSERT_TEXT(without_folder(take_warnings()),
                        "warning: k:1: skipped this line, as it has no key\n"
                        "warning: k:3: skipped this line, as it has no key\n");
            assert_ann_and_bob(TEXT("api_key%ccustomer\n%s", *delimiter, rows), words);
            ASSERT_CONTAINS(take_warnings(), "k:4: skipped this line, as it has no key");
        }
    }
    assert_ann_and_bob("api_key           customer\n" ANN
                       "  Ann\n                  customer-000017\n" BOB "  Bob\n",
                       "");
    assert_ann_and_bob(
        "[{\"key\": \"" ANN
        "\", \"name\": \"Ann\"}, {\"key\": null, \"name\": \"Beta\"}, {\"key\": \"" BOB
        "\", \"name\": \"Bob\"}]",
        "");
    ASSERT_CONTAINS(take_warnings(), "k:1: skipped object 2, as it has no key");
}

Test(api_keys, a_key_has_twelve_characters_unless_told)
{
    AUTO_KEYS list = keys_of("hush0123456 Ann\nhush01234567 Bob\nhush0123\u200b4567 Cat\n");
    AUTO_POLICY *policy = NULL;
    AUTO_POLICY *opened = NULL;
    const char *warnings = take_warnings();

    ASSERT_COUNT(list.count, 1);
    ASSERT_TEXT(label_of(&list, "hush01234567"), "Bob");
    ASSERT_CONTAINS(warnings, "k:1: skipped this line, as its key has under 12 characters");
    ASSERT_CONTAINS(warnings, "k:3: skipped this line, as its key holds a blank");
    ASSERT_LACKS(warnings, "hush");

    ASSERT_OK(try_keys("abc Ann\nalpha Bob\nbeta Cat\n(3 rows)\n", "SHORTEST 4 column 1", &policy));

    CLEANUP(document_free) struct document document = document_from_policy(policy);

    ASSERT_OK(document_read(document, DOCUMENT_WHOLE, &opened));
    ASSERT_TEXT(policy_text(opened), "tier t keys k column 1 shortest 4\n");
    ASSERT_COUNT(policy_entry_count(opened), 2);
    ASSERT_TEXT(label_of(&opened->key_lists[0], "alpha"), "Bob");
    must_type(opened, "tier t keys k shortest 2");
    ASSERT_TEXT(policy_text(opened), "tier t keys k shortest 2\n");
    ASSERT_COUNT(policy_entry_count(opened), 3);
    assert_bad_input(try_typed(opened, NULL, "tier t keys k shortest 0"), "from 1 to 4096");
    assert_bad_input(try_typed(opened, NULL, "tier t keys k shortest 3 shortest 4"), "twice");
}

Test(api_keys, a_title_or_a_header_is_no_key)
{
    static const char *const tops[] = {
        "Exported on Monday",
        "GOLD PLAN",
        "Date: 2026-08-22",
        "\"Our gold plan\",",
        "Subscriptions of March",
        "subscriptions of March",
        "CONFIDENTIAL",
        "Kundenverwaltungssystemexport",
        "Produktionsschlüssel",
        "CustomerSubscriptions",
        "customers_2026-08-22.csv",
        "2026-08-22T10:00:00Z",
        "Q1-subscriptions",
        "Q1-Subscriptions of March",
        "FY27_customers",
        "Q1-2027-subscriptions,customer",
        "customers_20260822",
        "Customer key list",
        "customer list",
        "subscriptions export\nconfidential list",
        "Last-Modified-2: Monday",
        "subscription_key,customer",
        "subscription_key",
        "customer_subscription_access_token,company",
        "kunden_schluessel,kunde",
        "API key   Label",
    };

    for (size_t i = 0; i < ARRAY_SIZE(tops) * 2; i++) {
        const char *words = i % 2 ? "shortest 1" : "";

        assert_ann_and_bob(TEXT("%s\n" ANN ",Ann\n" BOB ",Bob\n", tops[i / 2]), words);
        take_warnings();
        assert_ann_and_bob(TEXT("%s\n\nkey,label\n" ANN ",Ann\n" BOB ",Bob\n", tops[i / 2]), words);
        ASSERT_TEXT(take_warnings(), "");
    }
    assert_ann_and_bob("Top-100-subscriptions\nkey,label\n" ANN ",Ann\n" BOB ",Bob\n", "");
    ASSERT_CONTAINS(take_warnings(), "k:1: skipped this line");
}

Test(api_keys, a_footer_is_no_key)
{
    static const char *const footers[] = {"(2 rows)",
                                          "Total,2",
                                          "Confidential - do not share",
                                          "CONFIDENTIAL",
                                          "Generated-by: cron",
                                          "confidential",
                                          "subscriptions cancelled",
                                          "Q2-subscriptions",
                                          "2027-01-02T10:00:00Z"};

    for (size_t i = 0; i < ARRAY_SIZE(footers); i++) {
        assert_ann_and_bob(TEXT(ANN ",Ann\n" BOB ",Bob\n%s\n", footers[i]), "shortest 1");
        ASSERT_CONTAINS(take_warnings(), "k:3: skipped this line, as it reads as words");
        assert_ann_and_bob(TEXT("key,name\n" ANN ",Ann\n%s\n" BOB ",Bob\n", footers[i]), "");
        ASSERT_CONTAINS(take_warnings(), "k:3: skipped this line, as it reads as words");
    }
    assert_ann_and_bob(
        "     api_key      | plan | customer \n------------------+------+----------\n " ANN
        " | pro  | Ann\n " BOB " | pro  | Bob\n(2 rows)\n\n",
        "");
}

Test(api_keys, a_first_key_needs_no_digit_if_the_next_is_like_it)
{
    static const struct text_case pairs[] = {
        {"sk_live_of_ann", BOB},
        {"gold-key-of-ann", "free-key-of-bobby"},
        {"QwErTyUiOpAsDfGh", "Zx8CvBnM2qWeRtYu"},
        {"acme-secret-1", "bolt-secret-22"},
        {"ABCDEFGHJKLMNPQ7", "Z2X3C4V5B6N7M2QW"},
        {"sk-of-the-free-tier", ""},
    };

    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        AUTO_KEYS list = keys_of(TEXT("%s,Ann\n%s\n", pairs[i].input, pairs[i].expected));

        ASSERT_TEXT(label_of(&list, pairs[i].input), "Ann");
    }
    ASSERT_TEXT(take_warnings(), "");
}

Test(api_keys, numbered_keys_stay_above_a_generated_one)
{
    AUTO_KEYS list = keys_of("acme-secret-1 Acme\nbolt-secret-2 Bolt\n" UUID " Cat\n");

    ASSERT_COUNT(list.count, 3);
    ASSERT_TEXT(take_warnings(), "");
}

Test(api_keys, a_key_of_words_counts_among_rows_that_are_laid_out_like_it)
{
    AUTO_KEYS list = keys_of("Q1-subscriptions\nsk_live_acme_1,Acme\nsk_live_spare\n" ANN
                             ",Ann\nmonitoring-key,Ops\n" BOB ",Bob\nunlabelled-key,\n");

    ASSERT_COUNT(list.count, 6);
    ASSERT_TEXT(label_of(&list, "Q1-subscriptions"), "(absent)");
    ASSERT_TEXT(label_of(&list, "monitoring-key"), "Ops");
    ASSERT_CONTAINS(take_warnings(), "k:1: skipped this line, as it reads as words");
}

Test(api_keys, a_plan_or_a_status_makes_no_two_keys_one_customer)
{
    static const char *const files[] = {
        "api_key,subscription_plan\n" ANN ",pro\n",
        "api_key,Status\n" ANN ",active\n",
        "api_key,is_active\n" ANN ",t\n",
        "{\"key\": \"" ANN "\", \"customer\": {\"id\": 1}, \"region\": \"eu\"}",
    };

    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        AUTO_KEYS list = keys_of(files[i]);

        ASSERT_TEXT(label_of(&list, ANN), "");
    }
}

Test(api_keys, the_label_is_named_or_usual_or_the_other_of_two)
{
    static const struct text_case cases[] = {
        {"api_key,plan,customer\n" ANN ",pro,Ann\n" BOB ",pro,Bob\n", ""},
        {"key,name,customer\n" ANN ",ci,Ann\n" BOB ",ci,Bob\n", ""},
        {"key,name,customer_id\n" ANN ",default,Ann\n" BOB ",default,Bob\n", ""},
        {"key,customer,firm\n" ANN ",x,Ann\n" BOB ",x,Bob\n", "label firm"},
        {"key,kind,customer\nQwErTyUiOpAsDfGh,token,user\n" ANN ",,Ann\n" BOB ",,Bob\n",
         "where kind="},
        {"key,firm\n" ANN ",Ann\n" BOB ",Bob\n", ""},
        {"firm,key\nAnn," ANN "\nBob," BOB "\n", ""},
        {ANN "|pro|Ann\n" BOB "|pro|Bob\n", "label 3"},
        {ANN "|Ann|pro\n" BOB "|Bob|pro\n", "label 2"},
        {"[{\"key\": \"" ANN "\", \"firm\": \"Ann\"}, {\"key\": \"" BOB "\", \"firm\": \"Bob\"}]",
         ""},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_ann_and_bob(cases[i].input, cases[i].expected);
    ASSERT_TEXT(take_warnings(), "");
}

Test(api_keys, where_ignores_the_blanks_around_a_value)
{
    const char *rows = "{\"key\": \"" ANN "\", \"name\": \"Ann\", \"plan\": \"pro \"}\n"
                       "{\"key\": \"" BOB "\", \"name\": \"Bob\", \"plan\": [\"\\tPro\\u00a0\"]}\n"
                       "{\"key\": \"" CAT "\", \"name\": \"Cat\", \"plan\": \"pro plus\"}\n";

    assert_ann_and_bob(rows, "where plan=pro");
    assert_ann_and_bob(rows, "where plan=\"pro \"");
    put_file(
        "l",
        "[{\"ip\": \"192.0.2.1\", \"cc\": \"JP \"}, {\"ip\": \"192.0.2.9\", \"cc\": \"JPN\"}]");

    AUTO_POLICY *policy = policy_of("deny file l where cc=JP");

    ASSERT_COUNT(policy_entry_count(policy), 1);
    ASSERT_CONTAINS(entries_text(&policy->lists[0]), "192.0.2.1");
    ASSERT_TEXT(take_warnings(), "");
}

Test(api_keys, labels_are_printable_and_bounded)
{
    AUTO_KEYS list = keys_of(TEXT("sk_live_0001 \033[2Ja\xff\nsk_live_0002 %062dé\nsk_live_0003 "
                                  "\"a \"\"b\"\"\"\nsk_live_0004 't Hoekje",
                                  0));

    ASSERT_TEXT(label_of(&list, "sk_live_0001"), "?[2Ja?~0a957857c455");
    ASSERT_COUNT(strlen(label_of(&list, "sk_live_0002")), KEY_LABEL_SIZE - 1);
    ASSERT_CONTAINS(label_of(&list, "sk_live_0002"), TEXT("%050d~", 0));
    ASSERT_TEXT(label_of(&list, "sk_live_0003"), "a \"b\"");
    ASSERT_TEXT(label_of(&list, "sk_live_0004"), "'t Hoekje");
}

Test(api_keys, one_key_with_two_labels_is_warned_of)
{
    AUTO_KEYS list = keys_of("sk_live_0001 Bob\nsk_live_0001 Ann\n");

    ASSERT_TEXT(label_of(&list, "sk_live_0001"), "Ann");
    ASSERT_CONTAINS(take_warnings(), "'Ann' and 'Bob' have the same key");
}

Test(api_keys, errors_quote_no_key)
{
    const struct text_case cases[] = {
        {"Service Unavailable\n", "k:1: the file has text but no key"},
        {"SECRET1\n", "k:1: the file has text but no key"},
        {"sqlite3.OperationalError: no such table\n", "k:1: this is an error message"},
        {SECRET ",Ann\npsql:export.sql:3: ERROR:  canceling statement\n", "k:2: this is an error"},
        {"ERROR:  relation \"customers\" does not exist\n", "k:1: this is an error message"},
        {SECRET ",Ann\nERROR 2013 (HY000): Lost connection\n", "k:2: this is an error message"},
        {"<html>\n", "k:1: this is an error message or a web page"},
        {ANN "\n\"" SECRET "\n", "k:2: a quote is not closed"},
        {SECRET ",\"Ann\nand Bob\"\n", "k:1: a quote is not closed"},
        {"id,secret\n1," SECRET "\n", "k:1: cannot tell which column holds the keys: id, secret;"},
        {"account,key_value\nann," SECRET "\n", "holds the keys: account, key_value;"},
        {"Export\nuser_id;credential\n1;" SECRET "\n", "k:2: cannot tell which column"},
        {"plan,customer\nenterprise-annual-2,Ann\n", "holds the keys: plan, customer;"},
        {"key,secret\nAKIA1," SECRET "\n", "holds the keys: key, secret;"},
        {"name key\nann " SECRET "\n", "holds the keys: name, key;"},
        {"api_key  plan  customer\n" SECRET "  pro  Ann\n",
         "holds the keys: api_key, plan, customer;"},
        {"api_key,plan,firm\n" SECRET ",pro,Ann\n",
         "k:1: cannot tell which column names the customer: api_key, plan, firm; add 'label"},
        {SECRET "|pro|Ann\n", "k:1: cannot tell which of the columns 1 to 3 names the customer"},
        {"{\"key\": \"" SECRET "\", \"plan\": \"pro\", \"firm\": \"Ann\"}",
         "names the customer: key, plan, firm;"},
        {"Kunde\tSchlüssel\nann@shop.test\t" SECRET "\n",
         "k:2: the label looks more like a secret"},
        {UUID "," SECRET "\n", "k:1: the label looks more like a secret"},
        {"key,value\n" UUID "," SECRET "\n", "k:2: the label looks more like a secret"},
        {"key,label\n" ANN ",ann\nid,secret\n2," SECRET "\n", "k:3: cannot tell which column"},
        {"name,key\nShop, Inc.," SECRET "\n", "k:2: this line has more columns"},
        {"{\"" SECRET "\": \"ann\"}\n", "this JSON has no field with a key"},
        {"{\"status\": 500}\n", "this JSON has no field with a key"},
        {"[\n\"SECRET1\",\n\"SECRET2\"\n]\n", "this JSON has no field with a key"},
        {"[{\"id\": \"a\", \"value\": \"SECRET1\"}]", "holds the keys: id, value;"},
        {"[{\"key\": \"SECRET1", "bad JSON"},
        {ANN " Shop # 1\n" BOB " Shop # 2\n", "k: labels differ only after \"Shop #\""},
        {ANN ",Shop\n" BOB ",Shop # 2\n", "k: labels differ only after"},
        {TEXT("SECRET%0*d", KEY_MAX_LENGTH - 5, 1), "k:1: the key is over 4096"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_KEYS list = {.path = "k"};

        put_file("k", cases[i].input);
        assert_bad_input(keys_read_file(WHOLE, &list), cases[i].expected);
        ASSERT_LACKS(error_message(), "SECRET");
        ASSERT_COUNT(list.count, 0);
    }
    ASSERT_LACKS(take_warnings(), "SECRET");
}

Test(api_keys, the_named_column_holds_the_keys)
{
    static const struct {
        const char *content, *words, *label;
    } cases[] = {
        {"id,secret\nann,sk_live_0001\n", "column secret", "ann"},
        {"Export of Monday\n\naccount;key_value\nann;sk_live_0001\n", "column \"Key value\"",
         "ann"},
        {"# kunde,wert\nann,sk_live_0001\n", "column wert", "ann"},
        {"name key\nann sk_live_0001\n", "column key", "ann"},
        {"customer,api_key\nann,sk_live_0001\n", "", "ann"},
        {"id,name,API key\n7,\"Ann, Inc.\",sk_live_0001\n", "", "Ann, Inc."},
        {"id,name,API key\n7,Ann,sk_live_0001\n", "label id", "7"},
        {"key,secret\nsk_live_0001,hidden\n", "column key", ""},
        {"a,b,c\nhidden,hidden,sk_live_0001\n", "column c label c", ""},
        {"key,plan\nsk_live_0001,pro\n", "", ""},
        {"ann,sk_live_0001\n", "column 2", "ann"},
        {"id,secret\nann,sk_live_0001\n", "column 2", "ann"},
        {"key,name,plan\nsk_live_0001,Ann # 1,pro\nsk_live_0002,Bob,free\n", "where plan=pro",
         "Ann # 1"},
        {"{\"data\": [{\"id\": 7, \"value\": \"sk_live_0001\", \"name\": \"Zoë\"}]}",
         "column value", "Zoë"},
        {"{\"key\": \"sk_live_0001\", \"on\": true}\n{\"key\": \"sk_live_0002\", \"on\": false}",
         "where on=true", ""},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases) * SAVED_FORMS; i++) {
        const char *statement = TEXT("tier t keys k %s", cases[i / SAVED_FORMS].words);

        put_saved_form("k", cases[i / SAVED_FORMS].content, i % SAVED_FORMS);

        AUTO_POLICY *policy = policy_of(statement);

        ASSERT_COUNT(policy->key_lists[0].count, 1);
        ASSERT_TEXT(label_of(&policy->key_lists[0], "sk_live_0001"), cases[i / SAVED_FORMS].label);
        ASSERT_TEXT(policy_text(policy),
                    TEXT("tier t keys k%s%s\n", *cases[i / SAVED_FORMS].words ? " " : "",
                         cases[i / SAVED_FORMS].words));
    }
    ASSERT_TEXT(take_warnings(), "");
    put_file("k", "Export\nid,secret\n1,sk_live_0001\n");
    assert_bad_input(try_policy("tier t keys k column key", NULL, &(struct policy *){NULL}),
                     "k:2: cannot tell which column holds the keys, with column key: id, secret;");
}

Test(api_keys, different_labels_stay_different)
{
    AUTO_KEYS list = keys_of(TEXT("sk_live_0001 %1$070d-a\nsk_live_0002 %1$070d-b\nsk_live_0003 "
                                  "%1$070d-a\nsk_live_0004 M\xfcller\nsk_live_0005 M\xf6ller\n"
                                  "sk_live_0006 \"Shop # 1\"\nsk_live_0007 \"Shop # "
                                  "2\"\nsk_live_0008 \"Ann\" # old\nsk_live_0009 \"Ann\" # new\n",
                                  0));

    cr_assert_str_neq(label_of(&list, "sk_live_0001"), label_of(&list, "sk_live_0002"));
    ASSERT_TEXT(label_of(&list, "sk_live_0001"), label_of(&list, "sk_live_0003"));
    cr_assert_str_neq(label_of(&list, "sk_live_0004"), label_of(&list, "sk_live_0005"));
    ASSERT_TEXT(label_of(&list, "sk_live_0007"), "Shop # 2");
    ASSERT_TEXT(label_of(&list, "sk_live_0008"), label_of(&list, "sk_live_0009"));

    put_file("a", "sk_live_0001 Shop # 1\n");
    put_file("b", "sk_live_0002 Shop # 2\n");

    AUTO_POLICY *policy = policy_of("tier a keys a\ntier b keys b");

    cr_assert(policy);
    ASSERT_CONTAINS(take_warnings(), "count as the customer 'Shop'");
}

Test(api_keys, the_last_key_can_be_revoked)
{
    static const struct text_case cases[] = {
        {"", "tier t keys k"},
        {"# sk_live_0001 Ann\n", "tier t keys k"},
        {"key,label\n", "tier t keys k"},
        {"[]", "tier t keys k"},
        {"{\"data\": [], \"total\": 0}", "tier t keys k"},
        {"sk_live_0001\n", "remove tier t keys k"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        put_file("k", "sk_live_0001 Ann\n");

        AUTO_POLICY *policy = policy_of("tier t keys k\nlimit a 1/s requests from @t");
        AUTO_POLICY *opened = NULL;

        put_file("k", cases[i].input);
        must_type(policy, cases[i].expected);

        CLEANUP(document_free) struct document document = document_from_policy(policy);

        ASSERT_OK(document_read(document, DOCUMENT_WHOLE, &opened));
        ASSERT_COUNT(policy_entry_count(opened), 0);
        ASSERT_CONTAINS(policy_text(opened),
                        *cases[i].input == 's' ? "tier t empty\n" : "tier t keys k\n");
        put_file("k", "sk_live_0002\n");
        must_type(opened, "tier t keys k");
        ASSERT_TEXT(policy_text(opened), "tier t keys k\nlimit a 1/s requests from @t\n");
    }
}

Test(api_keys, no_key_is_printed_or_stored)
{
    put_file("k", "SECRET000001 Ann\nSECRET000002 SECRET000002\nSECRET000003,Bob (SECRET000003)\n");

    AUTO_POLICY *empty = policy_new();
    AUTO_POLICY *policy = policy_of("tier x keys k");
    CLEANUP(document_free) struct document document = document_from_policy(policy);

    ASSERT_COUNT(policy_entry_count(policy), 3);
    ASSERT_LACKS(policy_text(policy), "SECRET");
    ASSERT_LACKS(difference_text(empty, policy), "SECRET");
    cr_assert(memmem(document.bytes, document.size, "Ann", 3));
    cr_assert(!memmem(document.bytes, document.size, "SECRET", 6));
}

Test(api_keys, a_name_is_a_label_from_any_tier_or_a_digest)
{
    put_file("a", "sk_live_0001\nabc123\n");
    put_file("b", "sk_live_0001 Ann\n");

    AUTO_POLICY *policy = policy_of("tier a keys a shortest 6\ntier b keys b");
    char name[KEY_LABEL_SIZE];

    ASSERT_TEXT(label_of(&policy->key_lists[0], "sk_live_0001"), "");
    ASSERT_TEXT(digest_name(policy, digest_of("sk_live_0001"), name), "Ann");
    ASSERT_TEXT(digest_name(policy, digest_of("abc123"), name), "key:0f1f177e5d3dcd6e");
    ASSERT_TEXT(digest_name(policy, digest_of(""), name), "key:cae66941d9efbd40");
}

Test(api_keys, a_hundred_thousand)
{
    enum {
        COUNT = 100000
    };
    AUTO_KEYS list = {.path = "k"};
    FILE *out = fopen("k", "we");

    for (unsigned i = 0; i < COUNT; i++)
        fprintf(out, "sk_live_%08u,customer %u\n", i, i);
    MUST(fclose(out) == 0);
    ASSERT_OK(keys_read_file(WHOLE, &list));
    ASSERT_COUNT(list.count, COUNT);
    for (unsigned i = 0; i < COUNT; i += 997)
        ASSERT_TEXT(label_of(&list, TEXT("sk_live_%08u", i)), TEXT("customer %u", i));
}

Test(key_lookup, finds_just_the_listed_digests_however_they_are_spread)
{
    static struct api_key keys[3000];

    for (unsigned shift = 0; shift < 3; shift++) {
        struct key_list list = {.keys = keys, .count = shift ? ARRAY_SIZE(keys) : 1};

        for (uint64_t i = 0; i < list.count; i++)
            keys[i].digest = (struct xl_address){i * i << (shift == 1 ? 40 : 0), 1};
        for (size_t i = 0; i < list.count; i++) {
            cr_assert(key_list_find(&list, keys[i].digest) == &keys[i]);
            cr_assert(!key_list_find(&list, (struct xl_address){keys[i].digest.high, 2}));
        }
        cr_assert(!key_list_find(&list, (struct xl_address){~0ULL, 0}));
    }
}
