#include "policy/document/document.h"

#include "fixture.h"
#include "policy/grammar/difference.h"
#include "policy/grammar/print.h"
#include "policy/model/keys.h"

POLICY_SUITE(document);

#define STATEMENTS                                                                                 \
    "observe\n"                                                                                    \
    "allow 192.0.2.10 2001:db8:aa::/48\n"                                                          \
    "deny file \"/lists/drop list\"\n"                                                             \
    "tier paid 198.51.100.1-198.51.100.9\n"                                                        \
    "tier paid keys /lists/keys\n"                                                                 \
    "limit a 10/min connections tcp port 22 on eth0 reject ban 1h all after 3\n"                   \
    "limit b 20mbit/s udp not sport 1-9 not from @paid to ::1 replies bucket burst 1MB\n"          \
    "limit c 5k/s proto icmp,47 otherwise per /24,/48 anchored shared observe\n"                   \
    "limit d 100k/h requests from @paid route v1 per key fixed shared strict\n"                    \
    "limit e 10/s requests per total leaky queue 5\n"                                              \
    "guard control off\n"                                                                          \
    "guard newcomers 20k/s\n"

/* Every release must open these bytes. Never change them: add a string for each new version. */
static const char version_1[] =
    "XDPLIMIT\0\0\0\1"
    "\0\0\x02\x08" STATEMENTS
    /* The list: two IPv4 entries and one of IPv6. */
    "\0\0\0\2\0\0\0\1"
    "\xc0\x00\x02\x00\xc0\x00\x02\x7f"
    "\xcb\x00\x71\x05\xcb\x00\x71\x06"
    "\x20\x01\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\0"
    "\x20\x01\x0d\xb8\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"
    /* The keys "abc123", labelled, and "k2". */
    "\0\0\0\2"
    "\x0f\x1f\x17\x7e\x5d\x3d\xcd\x6e\x1b\x38\x3d\xf5\xf0\x6e\x1e\x58\4Shop"
    "\x3d\x59\xbe\x97\xb0\xb8\x83\xfe\x7a\xe8\xd9\xbe\x18\xcb\xb5\xae\0";

enum {
    SIZE = sizeof(version_1) - 1,
    VERSION_AT = 8,
    TEXT_AT = 16,
    LIST_AT = TEXT_AT + sizeof(STATEMENTS) - 1,
    KEYS_AT = LIST_AT + 8 + 2 * 8 + 32,
};

/* From a copy of the exact size, so that the sanitizer sees any read past the end. */
static enum result open_bytes(const void *bytes, size_t size, struct policy **policy)
{
    AUTO_FREE void *copy = allocate(size, 1);

    memcpy(copy, bytes, size);
    return document_read((struct document){copy, size}, DOCUMENT_WHOLE, policy);
}

static void assert_unreadable(const void *bytes, size_t size, const char *cause)
{
    AUTO_POLICY *policy = NULL;

    ASSERT_COUNT(open_bytes(bytes, size, &policy), RESULT_FAILED);
    cr_assert(!policy);
    ASSERT_CONTAINS(error_message(), cause);
    ASSERT_CONTAINS(error_message(), "xdplimit unload");
}

Test(document, version_1_opens)
{
    static const char *const entries[] = {"192.0.2.0/25", "203.0.113.5-203.0.113.6",
                                          "2001:db8::/32"};
    AUTO_POLICY *policy = NULL;
    char text[RANGE_TEXT_SIZE];

    ASSERT_OK(open_bytes(version_1, SIZE, &policy));
    ASSERT_TEXT(policy_text(policy), STATEMENTS);
    ASSERT_COUNT(policy->lists[1].entries.count, ARRAY_SIZE(entries));
    for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
        ASSERT_TEXT(range_format(policy->lists[1].entries.items[i], text), entries[i]);
    ASSERT_TEXT(digest_name(policy, key_digest("abc123", 6), text), "Shop");
    cr_assert(key_list_find(&policy->key_lists[0], key_digest("k2", 2)));
}

Test(document, version_1_is_what_is_written)
{
    AUTO_POLICY *policy = NULL;

    ASSERT_OK(open_bytes(version_1, SIZE, &policy));

    CLEANUP(document_free) struct document written = document_from_policy(policy);
    ASSERT_COUNT(written.size, SIZE);
    cr_assert(memcmp(written.bytes, version_1, SIZE) == 0);
}

/* Its entries are those of version 1. */
static const char version_2[] = "XDPLIMIT\0\0\0\2"
                                "\0\0\x02\x08" STATEMENTS "\0\0\0\3\0\0\0\2";

Test(document, version_2_opens_with_or_without_its_files_and_is_what_is_written)
{
    const struct document outline = {(void *)version_2, sizeof(version_2) - 1};
    AUTO_POLICY *whole = NULL;

    ASSERT_OK(open_bytes(version_1, SIZE, &whole));

    CLEANUP(document_free) struct document files = document_of_files(whole);

    for (unsigned parts = 0; parts < 4; parts++) {
        const struct document_part part = {parts & 1, parts & 2,
                                           .files = parts ? files : (struct document){0}};
        AUTO_POLICY *policy = NULL;

        ASSERT_OK(document_read(outline, part, &policy));
        ASSERT_COUNT(policy->lists[1].entries.count, part.addresses ? 3 : 0);
        ASSERT_COUNT(policy->key_lists[0].count, part.keys ? 2 : 0);
        ASSERT_COUNT(policy_print_difference(whole, policy, NULL), parts != 3);

        CLEANUP(document_free) struct document written = document_outline(policy);

        ASSERT_COUNT(written.size, outline.size);
        cr_assert(memcmp(written.bytes, outline.bytes, outline.size) == 0);
    }
    assert_unreadable(outline.bytes, outline.size, "cut short");
}

Test(document, an_empty_policy_opens_without_its_interfaces)
{
    AUTO_POLICY *policy = policy_of("interface eth0");
    AUTO_POLICY *opened = NULL;
    CLEANUP(document_free) struct document document = document_from_policy(policy);

    ASSERT_OK(document_read(document, DOCUMENT_WHOLE, &opened));
    ASSERT_TEXT(policy_text(opened), "");
}

Test(document, cut_or_padded)
{
    static const char interface[] = "XDPLIMIT\0\0\0\1\0\0\0\14interface e\n";

    for (size_t size = 0; size < SIZE; size++)
        assert_unreadable(version_1, size, "cut short");
    assert_unreadable(version_1, SIZE + 1, "more than a policy");
    assert_unreadable(interface, sizeof(interface) - 1, "more than a policy");
}

Test(document, damaged)
{
    static const struct {
        size_t at;
        uint8_t byte;
        const char *cause;
    } cases[] = {
        {0, 'x', "does not start as a policy does"},
        {VERSION_AT + 3, 0, "does not start as a policy does"},
        {VERSION_AT + 3, 3, "has format 3, and this xdplimit reads up to 2"},
        {TEXT_AT - 4, 0xff, "cut short"},
        {TEXT_AT, 'x', "unknown statement"},
        {TEXT_AT, 0, "NUL byte"},
        {LIST_AT, 0xff, "impossible size"},
        {LIST_AT + 8, 0xc1, "out of order"},
        {LIST_AT + 16, 0x01, "out of order"},
        {KEYS_AT, 0xff, "impossible size"},
        {KEYS_AT + 3, 0, "more than a policy"},
        {KEYS_AT + 4, 0xff, "out of order"},
        {KEYS_AT + 20, KEY_LABEL_SIZE, "label is too long"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        uint8_t bytes[SIZE];

        memcpy(bytes, version_1, SIZE);
        bytes[cases[i].at] = cases[i].byte;
        assert_unreadable(bytes, SIZE, cases[i].cause);
    }
}
