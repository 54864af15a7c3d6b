#include "policy/keys.h"

#include "fixture.h"
#include "policy/document.h"
#include "policy/key_file.h"
#include "policy/lists.h"

POLICY_SUITE(api_keys);

#define AUTO_KEYS CLEANUP(key_list_clear) struct key_list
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

Test(api_keys, layouts_however_saved)
{
    static const char *const layouts[] = {
        "sk_A1 Café, Inc.\nsk_b2\nc3+/==   Shop #12",
        "# key label\n  sk_A1\tCafé, Inc.\t\nsk_b2 # trial\nc3+/==\tShop #12 # since May\n",
        "key,label\nsk_A1,\"Café, Inc.\"\nsk_b2,\n,\nc3+/==,Shop #12,,\n",
        "sep=;\nPaid customers;\n;\nAPI Key;Name\nsk_A1;Café, Inc.\nsk_b2;\nc3+/== ; Shop #12\n",
        "\"API key\",\"Owner\"\n\"sk_A1\",\"Café, Inc.\",\"x\"\n\"sk_b2\",\"\"\n'c3+/==' 'Shop "
        "#12'",
        "licence_key,customer\n-----\nsk_A1,Café, Inc.\n\ufeffapi_key,customer\nsk_b2\nc3+/==,Shop "
        "#12",
        "key,label,note\nsk_A1,\"Café, Inc.\",a\nsk_b2,,b\nc3+/==, Shop #12,c\n",
        "```tsv\nkey\tname\tnote\nsk_A1\tCafé, Inc.\ta\nsk_b2\t\tb\nc3+/==\tShop #12\n```\n",
        "sk_A1\nsk_b2\nsk_A1 Café, Inc.\nc3+/== Shop\t#12\nsk_b2\n",
    };

    for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
        for (unsigned form = 0; form < SAVED_FORMS; form++) {
            AUTO_KEYS list = {.path = "k"};

            put_saved_form("k", layouts[i], form);
            ASSERT_OK(keys_read_file(WHOLE, &list));
            cr_assert(list.count == 3, "%zu keys in:\n%s", list.count, layouts[i]);
            ASSERT_TEXT(label_of(&list, "sk_A1"), "Café, Inc.");
            ASSERT_TEXT(label_of(&list, "sk_b2"), "");
            ASSERT_TEXT(label_of(&list, "c3+/=="), "Shop #12");
            ASSERT_TEXT(label_of(&list, "sk_a1"), "(absent)");
        }
    }
    ASSERT_TEXT(take_warnings(), "");
}

Test(api_keys, a_title_is_no_key)
{
    static const char *const titles[] = {"Exported on Monday", "GOLD PLAN", "Date: 2026-08-22",
                                         "\"Our gold plan\","};

    for (size_t i = 0; i < ARRAY_SIZE(titles); i++) {
        AUTO_KEYS list = keys_of(TEXT("%s\nsk_A1\n", titles[i]));

        ASSERT_COUNT(list.count, 1);
        ASSERT_CONTAINS(take_warnings(), "k:1: read as a title, not a key");
    }
}

Test(api_keys, a_footer_is_no_key)
{
    AUTO_KEYS list = keys_of("sk_A1,Ann\nTotal,1\n");

    ASSERT_COUNT(list.count, 1);
    ASSERT_CONTAINS(take_warnings(), "k:2: read as a title, not a key");
}

Test(api_keys, a_first_key_is_no_title)
{
    static const struct text_case cases[] = {
        {"alpha", "Customer A"}, {"key-a", "Ann's key"},
        {"k1", "customer"},      {"A", ""},
        {"AAAA", "ann"},         {"QwErTyUiOp", "Our clients"},
        {"key1", "key"},         {UUID, "shop-2026"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_KEYS list = keys_of(TEXT("%s %s\n", cases[i].input, cases[i].expected));

        ASSERT_TEXT(label_of(&list, cases[i].input), cases[i].expected);
    }
}

Test(api_keys, a_first_key_needs_no_digit_if_the_next_are_like_it)
{
    AUTO_KEYS stemmed = keys_of("sk_live_ann,Ann\nsk_live_77b0,Bob\n");
    AUTO_KEYS plain = keys_of("gold-key,Ann\nfree-key,Bob\n");

    ASSERT_TEXT(label_of(&stemmed, "sk_live_ann"), "Ann");
    ASSERT_TEXT(label_of(&plain, "gold-key"), "Ann");
}

Test(api_keys, labels_are_printable_and_bounded)
{
    AUTO_KEYS list =
        keys_of(TEXT("k1 \033[2Ja\xff\nk2 %062dé\nk3 \"a \"\"b\"\"\"\nk4 't Hoekje", 0));

    ASSERT_TEXT(label_of(&list, "k1"), "?[2Ja?~0a957857c455");
    ASSERT_COUNT(strlen(label_of(&list, "k2")), KEY_LABEL_SIZE - 1);
    ASSERT_CONTAINS(label_of(&list, "k2"), TEXT("%050d~", 0));
    ASSERT_TEXT(label_of(&list, "k3"), "a \"b\"");
    ASSERT_TEXT(label_of(&list, "k4"), "'t Hoekje");
}

Test(api_keys, one_key_with_two_labels_is_warned_of)
{
    AUTO_KEYS list = keys_of("k1 Bob\nk1 Ann\n");

    ASSERT_TEXT(label_of(&list, "k1"), "Ann");
    ASSERT_CONTAINS(take_warnings(), "'Ann' and 'Bob' have the same key");
}

Test(api_keys, errors_quote_no_key)
{
    const struct text_case cases[] = {
        {"Service Unavailable\n", "k:1: the file has text but no key"},
        {"k1\n,SECRET1\n", "k:2: the first field is empty"},
        {"k1\n\"SECRET1\n", "k:2: the quotes do not enclose"},
        {"k1\n\"SECRET1\"x\n", "k:2: the quotes do not enclose"},
        {"SECRET1,\"Ann\nand Bob\"\n", "k:1: the label's quote is not closed"},
        {"k1\n\"SECRET1 x\"\n", "k:2: the key holds a blank"},
        {"SECRET1\u200b\n", "k:1: the key holds a blank"},
        {"id,secret\n1,SECRET1\n", "k:1: cannot tell which column holds the keys: id, secret;"},
        {"account,key_value\nann,SECRET\n", "holds the keys: account, key_value;"},
        {"Export\nuser_id;credential\n1;SECRET1\n", "k:2: cannot tell which column"},
        {"API keys\nKunde\tSchlüssel\nann\tSECRET\n", "holds the keys: Kunde, Schlüssel;"},
        {"key,secret\nAKIA1,SECRET1\n", "holds the keys: key, secret;"},
        {"# id,secret\n1,SECRET1\n", "holds the keys: id, secret;"},
        {"name key\nann SECRET1\n", "holds the keys: name, key;"},
        {"Account Secret\nann SECRET1\n", "holds the keys: Account, Secret;"},
        {"kunde wert\nann SECRET1\n", "k:1: cannot tell which column"},
        {"oauth2_id,secret\n7,SECRET\n", "k:1: cannot tell which column"},
        {"kunde_nr,wert\nkunde_7,SECRET\n", "k:1: cannot tell which column"},
        {"col1,col2\nann,SECRET_8f3a1c\n", "k:2: the label looks more like a secret"},
        {"ann,SECRET1\n", "holds the keys: 1, 2;"},
        {"17,SECRET1a2b3c4d5e6f7\n", "k:1: the label looks more like a secret"},
        {"col1,col2\n" UUID ",SECRET1a2b3c4d5e6f7\n", "k:2: the label looks more like a secret"},
        {"key,value\n" UUID ",SECRET1a2b3c4d5e6f7\n", "k:2: the label looks more like a secret"},
        {"key,label\nk1,ann\nid,secret\n2,SECRET1\n", "k:3: this is a header with other columns"},
        {"name,key\nShop, Inc.,SECRET1\n", "k:2: this line has more columns"},
        {"{\"SECRET1\": \"ann\"}\n", "this JSON has no field with a key"},
        {"{\"status\": 500}\n", "this JSON has no field with a key"},
        {"[\n\"SECRET1\",\n\"SECRET2\"\n]\n", "this JSON has no field with a key"},
        {"[{\"id\": \"a\", \"value\": \"SECRET1\"}]", "holds the keys: id, value;"},
        {"[{\"key\": \"SECRET1", "bad JSON"},
        {"<html>\n", "k:1: this looks like markup"},
        {"k1 Shop # 1\nk2 Shop # 2\n", "k: labels differ only after \"Shop #\""},
        {"k1,Shop\nk2,Shop # 2\n", "k: labels differ only after"},
        {TEXT("SECRET%0*d", KEY_MAX_LENGTH - 5, 1), "k:1: the key is over 4096"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_KEYS list = {.path = "k"};

        put_file("k", cases[i].input);
        assert_bad_input(keys_read_file(WHOLE, &list), cases[i].expected);
        ASSERT_LACKS(error_message(), "SECRET");
        ASSERT_COUNT(list.count, 0);
    }
}

Test(api_keys, the_named_column_holds_the_keys)
{
    static const struct {
        const char *content, *words, *label;
    } cases[] = {
        {"id,secret\nann,sk_1\n", "column secret", "ann"},
        {"Export of Monday\n\naccount;key_value\nann;sk_1\n", "column \"Key value\"", "ann"},
        {"# kunde,wert\nann,sk_1\n", "column wert", "ann"},
        {"name key\nann sk_1\n", "column key", "ann"},
        {"customer,api_key\nann,sk_1\n", "", "ann"},
        {"id,name,API key\n7,\"Ann, Inc.\",sk_1\n", "", "Ann, Inc."},
        {"id,name,API key\n7,Ann,sk_1\n", "label id", "7"},
        {"key,secret\nsk_1,hidden\n", "column key", ""},
        {"a,b,c\nhidden,hidden,sk_1\n", "column c", ""},
        {"ann,sk_1\n", "column 2", "ann"},
        {"id,secret\nann,sk_1\n", "column 2", "ann"},
        {"key,name,plan\nsk_1,Ann # 1,pro\nsk_2,Bob,free\n", "where plan=pro", "Ann # 1"},
        {"{\"data\": [{\"id\": 7, \"value\": \"sk_1\", \"name\": \"Zoë\"}]}", "column value",
         "Zoë"},
        {"{\"key\": \"sk_1\", \"x\": \"hidden\", \"on\": true}\n{\"key\": \"sk_2\", \"on\": false}",
         "where on=true", ""},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases) * SAVED_FORMS; i++) {
        const char *statement = TEXT("tier t keys k %s", cases[i / SAVED_FORMS].words);

        put_saved_form("k", cases[i / SAVED_FORMS].content, i % SAVED_FORMS);

        AUTO_POLICY *policy = policy_of(statement);

        ASSERT_COUNT(policy->key_lists[0].count, 1);
        ASSERT_TEXT(label_of(&policy->key_lists[0], "sk_1"), cases[i / SAVED_FORMS].label);
        ASSERT_TEXT(policy_text(policy),
                    TEXT("tier t keys k%s%s\n", *cases[i / SAVED_FORMS].words ? " " : "",
                         cases[i / SAVED_FORMS].words));
    }
    ASSERT_TEXT(take_warnings(), "");
    put_file("k", "Export\nid,secret\n1,sk_1\n");
    assert_bad_input(
        try_policy("tier t keys k column key", NULL, &(struct policy *){NULL}),
        "k:2: the header does not have all of column key; its columns are: id, secret");
}

Test(api_keys, different_labels_stay_different)
{
    AUTO_KEYS list =
        keys_of(TEXT("k1 %1$070d-a\nk2 %1$070d-b\nk3 %1$070d-a\nk4 M\xfcller\nk5 M\xf6ller\n"
                     "k6 \"Shop # 1\"\nk7 \"Shop # 2\"\nk8 \"Ann\" # old\nk9 \"Ann\" # new\n",
                     0));

    cr_assert_str_neq(label_of(&list, "k1"), label_of(&list, "k2"));
    ASSERT_TEXT(label_of(&list, "k1"), label_of(&list, "k3"));
    cr_assert_str_neq(label_of(&list, "k4"), label_of(&list, "k5"));
    ASSERT_TEXT(label_of(&list, "k7"), "Shop # 2");
    ASSERT_TEXT(label_of(&list, "k8"), label_of(&list, "k9"));

    put_file("a", "k1 Shop # 1\n");
    put_file("b", "k2 Shop # 2\n");

    AUTO_POLICY *policy = policy_of("tier a keys a\ntier b keys b");

    cr_assert(policy);
    ASSERT_CONTAINS(take_warnings(), "count as the customer 'Shop'");
}

Test(api_keys, the_last_key_can_be_revoked)
{
    static const struct text_case cases[] = {
        {"", "tier t keys k"},
        {"# sk_1 Ann\n", "tier t keys k"},
        {"key,label\n", "tier t keys k"},
        {"[]", "tier t keys k"},
        {"{\"data\": [], \"total\": 0}", "tier t keys k"},
        {"sk_1\n", "remove tier t keys k"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        put_file("k", "sk_1 Ann\n");

        AUTO_POLICY *policy = policy_of("tier t keys k\nlimit a 1/s requests from @t");
        AUTO_POLICY *opened = NULL;

        put_file("k", cases[i].input);
        must_type(policy, cases[i].expected);

        CLEANUP(document_free) struct document document = document_from_policy(policy);

        ASSERT_OK(document_read(document, DOCUMENT_WHOLE, &opened));
        ASSERT_COUNT(policy_entry_count(opened), 0);
        ASSERT_CONTAINS(policy_text(opened),
                        *cases[i].input == 's' ? "tier t empty\n" : "tier t keys k\n");
        put_file("k", "sk_2\n");
        must_type(opened, "tier t keys k");
        ASSERT_TEXT(policy_text(opened), "tier t keys k\nlimit a 1/s requests from @t\n");
    }
}

Test(api_keys, no_key_is_printed_or_stored)
{
    put_file("k", "SECRET01 Ann\nSECRET02 SECRET02\nSECRET03,Bob (SECRET03)\n");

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
    put_file("a", "k1\nabc123\n");
    put_file("b", "k1 Ann\n");

    AUTO_POLICY *policy = policy_of("tier a keys a\ntier b keys b");
    char name[KEY_LABEL_SIZE];

    ASSERT_TEXT(label_of(&policy->key_lists[0], "k1"), "");
    ASSERT_TEXT(key_name(policy, digest_of("k1"), name), "Ann");
    ASSERT_TEXT(key_name(policy, digest_of("abc123"), name), "key:0f1f177e5d3dcd6e");
    ASSERT_TEXT(key_name(policy, digest_of(""), name), "key:cae66941d9efbd40");
}

Test(api_keys, a_hundred_thousand)
{
    enum {
        COUNT = 100000
    };
    AUTO_KEYS list = {.path = "k"};
    FILE *out = fopen("k", "we");

    for (unsigned i = 0; i < COUNT; i++)
        fprintf(out, "sk_%u,customer %u\n", i, i);
    MUST(fclose(out) == 0);
    ASSERT_OK(keys_read_file(WHOLE, &list));
    ASSERT_COUNT(list.count, COUNT);
    for (unsigned i = 0; i < COUNT; i += 997)
        ASSERT_TEXT(label_of(&list, TEXT("sk_%u", i)), TEXT("customer %u", i));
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
