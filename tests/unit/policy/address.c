#include "policy/text/address.h"

#include "fixture.h"

static struct range range_of(const char *text)
{
    struct range range;

    ASSERT_OK(range_parse(text, &range));
    return range;
}

Test(address_sort, a_long_list_comes_out_whole_and_in_order)
{
    enum {
        DISTINCT = 1 << 17
    };
    CLEANUP(ranges_free) struct ranges ranges = {0};

    /* An odd factor gives each number its own address. Each comes twice. */
    for (uint32_t i = 0; i < 2 * DISTINCT; i++) {
        const uint32_t bytes[4] = {i % DISTINCT * 2654435761U};

        APPEND(ranges.items, ranges.count,
               prefix_range(prefix_from_bytes(i % 2 ? XL_IPV6 : XL_IPV4, bytes)));
    }
    ranges_sort(&ranges);
    ASSERT_COUNT(ranges.count, DISTINCT);
    for (size_t i = 1; i < ranges.count; i++)
        if (range_compare(&ranges.items[i - 1], &ranges.items[i]) >= 0)
            cr_assert_fail("entry %zu is out of order", i);
}

Test(address, each_range_has_one_spelling)
{
    static const struct text_case cases[] = {
        {"192.0.2.7/32", "192.0.2.7"},
        {"192.0.2.77/24", "192.0.2.0/24"},
        {"0.0.0.0-255.255.255.255", "0.0.0.0/0"},
        {"192.0.2.0-192.0.2.127", "192.0.2.0/25"},
        {"192.0.2.1-192.0.2.2", "192.0.2.1-192.0.2.2"},
        {"192.0.2.0-192.0.2.5", "192.0.2.0-192.0.2.5"},
        {"192.0.2.9-192.0.2.9", "192.0.2.9"},
        {"2001:0DB8:0:0:0:0:0:1", "2001:db8::1"},
        {"2001:db8:ffff::/33", "2001:db8:8000::/33"},
        {"2001:db8::ffff:0:0:1/65", "2001:db8:0:0:8000::/65"},
        {"2001:db8::1-2001:db8::ff", "2001:db8::1-2001:db8::ff"},
        {"::/0", "::/0"},
        {"::ffff:192.0.2.7", "192.0.2.7"},
        {"::ffff:192.0.2.0/120", "192.0.2.0/24"},
        {"::ffff:0:0/96", "::ffff:0.0.0.0/96"},
    };
    char text[RANGE_TEXT_SIZE];

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        ASSERT_TEXT(range_format(range_of(cases[i].input), text), cases[i].expected);
}

Test(address, ipv4_is_left_aligned)
{
    const struct range range = range_of("192.0.2.0/24");

    ASSERT_COUNT(range.family, XL_IPV4);
    cr_assert(range.first.high == 0xc000020000000000 && range.first.low == 0);
    cr_assert(range.last.high == 0xc00002ffffffffff && range.last.low == UINT64_MAX);
}

Test(address, bad_ranges)
{
    static const struct text_case cases[] = {
        {"", "not an IP address"},
        {"192.0.2", "not an IP address"},
        {"192.0.2.256", "not an IP address"},
        {"192.0.2.010", "not an IP address"},
        {"192.0.2.1:80", "not an IP address"},
        {"fe80::1%eth0", "not an IP address"},
        {"example.org", "not an IP address"},
        {"192.0.2.0/", "from 0 to 32"},
        {"192.0.2.0/33", "from 0 to 32"},
        {"192.0.2.0/-1", "from 0 to 32"},
        {"192.0.2.0/4294967320", "from 0 to 32"},
        {"192.0.2.0/255.255.255.0", "from 0 to 32"},
        {"2001:db8::/129", "from 0 to 128"},
        {"192.0.2.10-20", "both ends in full"},
        {"192.0.2.2-192.0.2.1", "backwards"},
        {"192.0.2.1-2001:db8::1", "mixes IPv4 and IPv6"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_bad_input(range_parse(cases[i].input, &(struct range){0}), cases[i].expected);
}

Test(address, overlap_and_containment)
{
    const struct range network = range_of("192.0.2.0/24");

    cr_assert(range_overlaps(network, range_of("192.0.2.255-192.0.3.4")));
    cr_assert(!range_overlaps(network, range_of("192.0.3.0")));
    cr_assert(!range_overlaps(network, range_of("192.0.1.255")));
    cr_assert(!range_overlaps(network, range_of("::/0")));
    cr_assert(range_contains(network, network));
    cr_assert(range_contains(network, range_of("192.0.2.255")));
    cr_assert(!range_contains(network, range_of("192.0.2.0/23")));
    cr_assert(!range_contains(range_of("::/0"), network));
}

Test(address, sorting_drops_repeats_and_keeps_overlaps)
{
    static const char *const given[] = {"::1", "192.0.2.0/24", "192.0.2.0", "10.0.0.0/8",
                                        "192.0.2.0-192.0.2.255"};
    static const char *const sorted[] = {"10.0.0.0/8", "192.0.2.0", "192.0.2.0/24", "::1"};
    CLEANUP(ranges_free) struct ranges ranges = {0};

    for (size_t i = 0; i < ARRAY_SIZE(given); i++)
        APPEND(ranges.items, ranges.count, range_of(given[i]));
    ranges_sort(&ranges);
    ASSERT_COUNT(ranges.count, ARRAY_SIZE(sorted));
    for (size_t i = 0; i < ARRAY_SIZE(sorted); i++)
        cr_assert(ranges_find(&ranges, range_of(sorted[i])) == &ranges.items[i]);
    cr_assert(!ranges_find(&ranges, range_of("10.0.0.1")));
    cr_assert(ranges_overlap(&ranges, range_of("10.0.0.1")));
    cr_assert(!ranges_overlap(&ranges, range_of("11.0.0.1")));
}

Test(address, mistyped_addresses_differ_from_titles)
{
    static const char *const meant[] = {"192.0.2", "192.0.2.300", "10/8",
                                        "2001:db8:", "2001:db8::g"};
    static const char *const titles[] = {"",          "network",  "22.08.2026", "2026.08.22",
                                         "8/22/2026", "17:14:02", "Date:",      "v1.2"};

    for (size_t i = 0; i < ARRAY_SIZE(meant); i++)
        cr_assert(resembles_address(meant[i]), "%s", meant[i]);
    for (size_t i = 0; i < ARRAY_SIZE(titles); i++)
        cr_assert(!resembles_address(titles[i]), "%s", titles[i]);
}
