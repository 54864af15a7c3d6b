#include "policy/keys.h"

#include "fixture.h"
#include "policy/document.h"
#include "policy/key_file.h"
#include "policy/lists.h"

POLICY_SUITE(api_keys);

#define AUTO_KEYS CLEANUP(key_list_clear) struct key_list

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
    cr_assert(keys_read_file(&list) == RESULT_OK, "%s, in:\n%.200s", error_message(), text);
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
            ASSERT_OK(keys_read_file(&list));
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
    static const char *const titles[] = {"Exported on Monday", "Schlüssel;Kunde", "GOLD PLAN",
                                         "Date: 2026-08-22", "\"Our gold plan\","};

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
        {"alpha", "Customer A"},
        {"key-a", "Ann's key"},
        {"k1", "customer"},
        {"A", ""},
        {"AAAA", "ann"},
        {"secret", "ann"},
        {"QwErTyUiOp", "Our clients"},
        {"key1", "key"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_KEYS list = keys_of(TEXT("%s,%s\n", cases[i].input, cases[i].expected));

        ASSERT_TEXT(label_of(&list, cases[i].input), cases[i].expected);
    }
}

Test(api_keys, labels_are_printable_and_bounded)
{
    AUTO_KEYS list =
        keys_of(TEXT("k1 \033[2Ja\xff\nk2 %062dé\nk3 \"a \"\"b\"\"\"\nk4 't Hoekje", 0));

    ASSERT_TEXT(label_of(&list, "k1"), "?[2Ja?");
    ASSERT_TEXT(label_of(&list, "k2"), TEXT("%062d", 0));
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
        {"", "k: the file has no key"},
        {"key,label\n# SECRET1\n", "k: the file has no key"},
        {"k1\n,SECRET1\n", "k:2: the first field is empty"},
        {"k1\n\"SECRET1\n", "k:2: the quotes do not enclose"},
        {"k1\n\"SECRET1\"x\n", "k:2: the quotes do not enclose"},
        {"SECRET1,\"Ann\nand Bob\"\n", "k:1: the label's quote is not closed"},
        {"k1\n\"SECRET1 x\"\n", "k:2: the key holds a blank"},
        {"SECRET1\u200b\n", "k:1: the key holds a blank"},
        {"customer,api_key\nann,SECRET1\n", "k:1: this header has the keys in a later column"},
        {"\"id\";\"name\";\"API key\"\n1;ann;SECRET1\n", "k:1: this header has the keys"},
        {"name key\nann SECRET1\n", "k:1: this header has the keys"},
        {"{\"SECRET1\": \"ann\"}\n", "k:1: this looks like JSON"},
        {"[\n\"SECRET1\",\n\"SECRET2\"\n]\n", "k:1: this looks like JSON"},
        {"{\n\"SECRET1\" : \"ann\"\n}\n", "k:1: this looks like JSON"},
        {TEXT("SECRET%0*d", KEY_MAX_LENGTH - 5, 1), "k:1: the key is over 4096"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_KEYS list = {.path = "k"};

        put_file("k", cases[i].input);
        assert_bad_input(keys_read_file(&list), cases[i].expected);
        ASSERT_LACKS(error_message(), "SECRET");
        ASSERT_COUNT(list.count, 0);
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
    ASSERT_OK(keys_read_file(&list));
    ASSERT_COUNT(list.count, COUNT);
    for (unsigned i = 0; i < COUNT; i += 997)
        ASSERT_TEXT(label_of(&list, TEXT("sk_%u", i)), TEXT("customer %u", i));
}
