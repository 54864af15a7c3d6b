#include "policy/list_file.h"

#include "fixture.h"
#include "support/skip.h"

POLICY_SUITE(list_file);

#define SAMPLES "../shared/samples"
#define THREE   "192.0.2.0/25 198.51.100.0/24 2001:db8:bad::/48"

static const char *entries_of(const char *path)
{
    CLEANUP(list_free) struct list list = {0};

    ASSERT_OK(list_read_file(path, WHOLE, &list.entries));
    return entries_text(&list);
}

Test(list_file, layouts_however_saved)
{
    static const char *const layouts[] = {
        "2001:db8:bad::/48\n198.51.100.0/24\n192.0.2.0/25\n198.51.100.0/24",
        "; Made 22.08.2026 17:14:02\n192.0.2.0/25 ; R1\n198.51.100.0/24;R2\n2001:db8:bad::/48#R3\n",
        "# net\thits\n192.0.2.0-192.0.2.127\t4\n  198.51.100.0/24\t-\t9  "
        "\n\n2001:db8:bad::/48\t1\n",
        "Refused "
        "ranges\n22.08.2026\n\nnet,place\n\"192.0.2.0/25\",Zürich\n,,\n198.51.100.0/24,\"a, "
        "b\"\n2001:DB8:BAD::/48,c",
        "sep=;\nnet;place\n'192.0.2.0/25';a\n;\n198.51.100.0/24|b\n\u00a02001:db8:bad::/48\u00a0\n",
        "[Refused ranges]\n192.0.2.0 - 192.0.2.127\n198.51.100.0 /24\n\ufeff2001:db8:bad::/48\n",
        "192.0.2.0 \u2013 192.0.2.127\n198.51.100.0 to 198.51.100.255\n2001:db8:bad::/ 48\n",
        "{\n \"made\": \"2026/08/22\", \"url\": \"https://example.org/a\",\n \"v4\": [{\"net\": "
        "\"192.0.2.0/25\", \"place\": \"Zürich\"}, {\"net\": \"198.51.100.0\\/24\"}],\n \"v6\": "
        "{\"2001:db8:bad::/48\": 1e3}\n}\n",
        "{\"net\":\"192.0.2.0/25\"}\n{\"net\":\"198.51.100.0/24\"}\n{\"net\":\"2001:db8:bad::/"
        "48\"}\n{\"count\":3}\n",
        "[\n\"192.0.2.0/25\", \" 198.51.100.0/24 \", \"2001:db8:bad::/48\", null]",
    };

    for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
        for (unsigned form = 0; form < SAVED_FORMS; form++) {
            put_saved_form("l", layouts[i], form);
            ASSERT_TEXT(entries_of("l"), THREE);
        }
    }
    ASSERT_TEXT(take_warnings(), "");
}

Test(list_file, other_columns_may_be_in_any_encoding)
{
    put_file("l", "R\xe9seaux\n192.0.2.1,Z\xfcrich\n");
    ASSERT_TEXT(entries_of("l"), "192.0.2.1");
    put_file("l", "[\"Z\xfcrich\", \"192.0.2.1/32\"]");
    ASSERT_TEXT(entries_of("l"), "192.0.2.1");
}

Test(list_file, bad_lists_give_no_entry)
{
    static const struct text_case cases[] = {
        {"", "l: the list has no entry"},
        {"# only a comment\n\n", "l: the list has no entry"},
        {"<html>\n<h1>503</h1>\n", "l:1: this is a web page"},
        {"Service Unavailable\nTry later\n", "l:2: no entry up to here"},
        {"192.0.2.300\n192.0.2.1\n", "l:1: '192.0.2.300' is not"},
        {"192.0.2.1\r\n\r\nTotal: 1\r\n", "l:3: 'Total:' is not"},
        {"192.0.2.1\n198.51.", "l:2: '198.51.' is not"},
        {"192.0.2.1\n,192.0.2.2\n", "l:2: the first field is empty"},
        {"192.0.2.1 - 9\n", "both ends in full"},
        {"{\"error\": \"slow down\"}", "no entry in this JSON"},
        {"[\"192.0.2.0/24\",\n\"198.51", "l:2: bad JSON"},
        {"[\"192.0.2.0/24\", \"192.0.2.0/33\"]", "bad prefix length"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct ranges entries;

        put_file("l", cases[i].input);
        assert_bad_input(list_read_file("l", WHOLE, &entries), cases[i].expected);
        ASSERT_COUNT(entries.count, 0);
    }
}

/* In a suite that stays in the checkout. */
Test(list_samples, load_as_they_are)
{
    static const struct text_case cases[] = {
        {"lists/cloud-ranges.json", THREE},
        {"lists/lines.json", THREE},
        {"lists/scored.tsv", THREE},
        {"lists/semicolon-comments.txt", THREE},
        {"lists/spreadsheet.csv", THREE},
        {"layouts/first-last.csv", "192.0.2.0/24 198.51.100.0/24"},
        {"layouts/first-last.tsv", "192.0.2.0/24 198.51.100.0/24"},
        {"layouts/address-length.csv", "192.0.2.0/24 198.51.100.0/24"},
        {"layouts/mixed.jsonl", "192.0.2.0/24 198.51.100.7"},
        {"layouts/ipset.save", "192.0.2.0/24 198.51.100.7"},
        {"layouts/nginx-deny.conf", "192.0.2.0/24 198.51.100.7"},
        {"layouts/hosts.deny", "192.0.2.0/24 198.51.100.7"},
        {"layouts/list.txt.gz", "192.0.2.0/24 198.51.100.7"},
        {"layouts/set.nft", "192.0.2.0/25 192.0.2.128/25 198.51.100.7"},
        {"layouts/bare.json", "192.0.2.7 198.51.100.7"},
        {"layouts/later-column.csv", "192.0.2.7 198.51.100.7"},
        {"layouts/ip-port.txt", "192.0.2.7 198.51.100.7"},
        {"layouts/tor-exits.txt", "192.0.2.7"},
    };
    CLEANUP(ranges_free) struct ranges entries = {0};
    struct ranges refused;

    if (access(SAMPLES, R_OK) != 0)
        SKIP("the sample lists are not in " SAMPLES);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        ASSERT_TEXT(entries_of(TEXT(SAMPLES "/%s", cases[i].input)), cases[i].expected);
    ASSERT_OK(list_read_file(SAMPLES "/lists/amazon-ipv4.txt", WHOLE, &entries));
    ASSERT_COUNT(entries.count, 7904);
    assert_bad_input(list_read_file(SAMPLES "/refuse/cut-download.txt", WHOLE, &refused),
                     "cut short");
    assert_bad_input(list_read_file(SAMPLES "/refuse/hosts-file.txt", WHOLE, &refused),
                     "hosts file");
    assert_bad_input(list_read_file(SAMPLES "/refuse/alerts.json", WHOLE, &refused), "source.ip");
}
