#include "policy/readers/list_file.h"

#include "fixture.h"

POLICY_SUITE(list_file);

#define THREE "192.0.2.0/25 198.51.100.0/24 2001:db8:bad::/48"
#define NETS  "192.0.2.0/24 198.51.100.0/24"
#define MIXED "192.0.2.0/24 198.51.100.7"
#define HOSTS "192.0.2.7 198.51.100.7"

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
        {"192.0.2.0/24\n203.0.113.0/2", "cut short"},
        {"# names, not addresses\n0.0.0.0 ads.example\n0.0.0.0 track.example\n", "hosts file"},
        {"[{\"decisions\":[{\"scope\":\"Ip\",\"value\":\"192.0.2.7\",\"type\":\"ban\"}],"
         "\"source\":{\"ip\":\"192.0.2.7\",\"range\":\"192.0.2.0/24\","
         "\"scope\":\"Ip\",\"value\":\"192.0.2.7\"}}]\n",
         "source.ip"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct ranges entries;

        put_file("l", cases[i].input);
        assert_bad_input(list_read_file("l", WHOLE, &entries), cases[i].expected);
        ASSERT_COUNT(entries.count, 0);
    }
}

/* Made up, each in the layout of some publisher or program. */
Test(list_file, samples_load_as_they_are)
{
    static const struct text_case cases[] = {
        {"{\n"
         "  \"syncToken\": \"1\",\n"
         "  \"prefixes\": [{\"ip_prefix\": \"192.0.2.0/25\", \"region\": \"a\"}, "
         "{\"ip_prefix\": \"198.51.100.0/24\", \"region\": \"b\"}],\n"
         "  \"ipv6_prefixes\": [{\"ipv6_prefix\": \"2001:db8:bad::/48\"}]\n"
         "}\n",
         THREE},
        {"{\"cidr\":\"192.0.2.0/25\",\"sblid\":\"SBL000001\"}\n"
         "{\"cidr\":\"198.51.100.0/24\",\"sblid\":\"SBL000002\"}\n"
         "{\"cidr\":\"2001:db8:bad::/48\",\"sblid\":\"SBL000003\"}\n"
         "{\"type\":\"metadata\",\"records\":3}\n",
         THREE},
        {"# address\tscore\n"
         "192.0.2.0-192.0.2.127\t10\n"
         "  198.51.100.0/24\t9  \n"
         "\n"
         "2001:db8:bad::/48\t3\n",
         THREE},
        {"; A list in the layout of Spamhaus DROP\n"
         "; Expires: Sat, 22 Aug 2026 17:14:02 GMT\n"
         "192.0.2.0/25 ; SBL000001\n"
         "198.51.100.0/24 ; SBL000002\n"
         "2001:db8:bad::/48 ; SBL000003\n",
         THREE},
        {"\ufeffBlocked networks\r\n"
         "\r\n"
         "network,country,city\r\n"
         "\"192.0.2.0/25\",BR,São Paulo\r\n"
         "198.51.100.0/24,NL,Amsterdam\r\n"
         "2001:DB8:BAD::/48,US,Fremont",
         THREE},
        {"start_ip,end_ip,country\n"
         "192.0.2.0,192.0.2.255,ZZ\n"
         "198.51.100.0,198.51.100.255,ZZ\n",
         NETS},
        {"# made-up noisy networks\n"
         "# first\tlast\tbits\thits\towner\n"
         "192.0.2.0\t192.0.2.255\t24\t41\tExampleNet\n"
         "198.51.100.0\t198.51.100.255\t24\t7\t-\n",
         NETS},
        {"address,length\n"
         "192.0.2.0,24\n"
         "198.51.100.0,24\n",
         NETS},
        {"{\"network\":\"192.0.2.0/24\",\"vpn\":true}\n"
         "{\"network\":\"198.51.100.7\",\"vpn\":true}\n",
         MIXED},
        {"create demo hash:net family inet\n"
         "add demo 192.0.2.0/24\n"
         "add demo 198.51.100.7\n",
         MIXED},
        {"deny 192.0.2.0/24;\n"
         "deny 198.51.100.7; # made up\n",
         MIXED},
        {"ALL: 192.0.2.0/255.255.255.0\n"
         "sshd: 198.51.100.7\n",
         MIXED},
        {"table ip t {\n"
         "\tset s {\n"
         "\t\ttype ipv4_addr\n"
         "\t\tflags interval\n"
         "\t\telements = { 192.0.2.0/25, 192.0.2.128/25,\n"
         "\t\t\t     198.51.100.7 }\n"
         "\t}\n"
         "}\n",
         "192.0.2.0/25 192.0.2.128/25 198.51.100.7"},
        {"{\"data\":[{\"ipAddress\":\"192.0.2.7\",\"abuseConfidenceScore\":100},"
         "{\"ipAddress\":\"198.51.100.7\",\"abuseConfidenceScore\":90}]}\n",
         HOSTS},
        {"\"seen\",\"dst_ip\",\"dst_port\"\n"
         "\"2026-01-02 03:04:05\",\"192.0.2.7\",\"443\"\n"
         "\"2026-01-03 03:04:05\",\"198.51.100.7\",\"80\"\n",
         HOSTS},
        {"192.0.2.7:1080\n"
         "198.51.100.7:8080\n",
         HOSTS},
        {"ExitNode 0000000000000000000000000000000000000000\n"
         "Published 2026-01-02 03:04:05\n"
         "ExitAddress 192.0.2.7 2026-01-02 04:00:00\n",
         "192.0.2.7"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        put_file("l", cases[i].input);
        ASSERT_TEXT(entries_of("l"), cases[i].expected);
    }
    ASSERT_TEXT(take_warnings(), "");
}

static size_t count_entries(const char *path)
{
    CLEANUP(ranges_free) struct ranges entries = {0};

    ASSERT_OK(list_read_file(path, WHOLE, &entries));
    return entries.count;
}

/* As a cloud publishes its ranges: thousands of prefixes of many lengths, some side by side. */
Test(long_list, keeps_every_entry)
{
    /* A real one, which is no part of the project. */
    AUTO_FREE char *public_list = realpath("../shared/samples/lists/amazon-ipv4.txt", NULL);

    scratch_enter();

    FILE *out = fopen("l", "we");

    cr_assert(out);
    for (unsigned i = 0; i < 8000; i++)
        fprintf(out, "10.%u.%u.0/%u\n", i / 64, i % 64 * 4, 22 + i % 11);
    fclose(out);
    ASSERT_COUNT(count_entries("l"), 8000);
    if (public_list)
        ASSERT_COUNT(count_entries(public_list), 7904);
    scratch_leave();
}
