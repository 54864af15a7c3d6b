#include "policy/text/quantity.h"

#include "fixture.h"

enum {
    SECOND = 1000,
    MINUTE = 60 * SECOND,
    HOUR = 60 * MINUTE,
    DAY = 24 * HOUR
};

Test(quantity, rates)
{
    static const struct {
        const char *text;
        struct rate rate;
        enum xl_unit unit;
        const char *printed;
    } cases[] = {
        {"0/s", {0, SECOND}, XL_PACKETS, "0/s"},
        {"1k/SEC", {1000, SECOND}, XL_PACKETS, "1000/s"},
        {"10K/second", {10000, SECOND}, XL_PACKETS, "10k/s"},
        {"1.5k/m", {1500, MINUTE}, XL_PACKETS, "1500/min"},
        {"5/10s", {5, 10000}, XL_PACKETS, "5/10s"},
        {"1/100ms", {1, 100}, XL_PACKETS, "1/100ms"},
        {"1/0.5s", {1, 500}, XL_PACKETS, "1/500ms"},
        {"7/1h30m", {7, 5400000}, XL_PACKETS, "7/90min"},
        {"1M/day", {1000000, DAY}, XL_PACKETS, "1M/day"},
        {"2G/31d", {2000000000, XL_MAX_PERIOD_MS}, XL_PACKETS, "2G/31d"},
        {"1000000T/h", {XL_MAX_AMOUNT, HOUR}, XL_PACKETS, "1000000000G/h"},
        {"0B/s", {0, SECOND}, XL_BYTES, "0B/s"},
        {"10MB/s", {10000000, SECOND}, XL_BYTES, "10MB/s"},
        {"10MiB/s", {10485760, SECOND}, XL_BYTES, "10MiB/s"},
        {"100Mbit/s", {12500000, SECOND}, XL_BYTES, "100mbit/s"},
        {"2.5gbit/s", {312500000, SECOND}, XL_BYTES, "2500mbit/s"},
        {"1.1MiB/s", {1153433, SECOND}, XL_BYTES, "1153433B/s"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char text[QUANTITY_TEXT_SIZE];
        enum xl_unit unit = XL_REQUESTS;
        struct rate rate;

        ASSERT_OK(rate_parse(cases[i].text, &rate, &unit));
        ASSERT_COUNT(rate.amount, cases[i].rate.amount);
        ASSERT_COUNT(rate.period_ms, cases[i].rate.period_ms);
        ASSERT_COUNT(unit, cases[i].unit);
        ASSERT_TEXT(rate_format(rate, unit, text), cases[i].printed);
    }
}

Test(quantity, bad_rates)
{
    static const struct text_case cases[] = {
        {"100", "not a rate"},
        {"/s", "not a rate"},
        {"100/", "no valid period"},
        {"100/10", "no valid period"},
        {"100/M", "no valid period"},
        {"100/2month", "no valid period"},
        {"100/s/s", "no valid period"},
        {"1/99ms", "too short"},
        {"1/0s", "too short"},
        {"1/31d1ms", "too long"},
        {"1/18446744073709552616ms", "too long"},
        {"-5/s", "not an amount"},
        {"1e3/s", "not an amount"},
        {"1Ki/s", "not an amount"},
        {"10Mb/s", "bits or bytes"},
        {"10m/s", "ambiguous"},
        {"1.000/s", "not a plain whole number"},
        {"0.5/s", "1/2s"},
        {"1.0005k/s", "not a whole number"},
        {"9bit/s", "whole number of bytes"},
        {"1000000000000000001/s", "too large"},
        {"18446744073709551617/s", "too large"},
        {"999999999999999999999999TiB/s", "too large"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_bad_input(rate_parse(cases[i].input, &(struct rate){0}, &(enum xl_unit){0}),
                         cases[i].expected);
}

Test(quantity, durations)
{
    static const struct {
        const char *text;
        uint64_t ms;
        const char *printed;
    } cases[] = {
        {"3600", HOUR, "1h"},
        {"10m", 600000, "10min"},
        {"1.5h", 5400000, "1h30m"},
        {"3h59m58s", 14398000, "3h59m58s"},
        {"60001ms", 60001, "1m1ms"},
        {"2w", 1209600000, "14d"},
        {"Forever", XL_FOREVER, "forever"},
        {"-1", XL_FOREVER, "forever"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char text[QUANTITY_TEXT_SIZE];
        uint64_t ms = 0;

        ASSERT_OK(duration_parse(cases[i].text, &ms));
        ASSERT_COUNT(ms, cases[i].ms);
        ASSERT_TEXT(duration_format(ms, text), cases[i].printed);
    }
}

Test(quantity, bad_durations)
{
    static const struct text_case cases[] = {
        {"", "not a duration"},      {"h", "not a duration"},    {"-2", "not a duration"},
        {"1h30", "not a duration"},  {"1s1h", "not a duration"}, {"1M", "not a duration"},
        {"0.5ms", "not a duration"}, {"0", "no time at all"},    {"36501d", "over 100 years"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_bad_input(duration_parse(cases[i].input, &(uint64_t){0}), cases[i].expected);
}

Test(quantity, counts_and_integers)
{
    static const char *const not_ports[] = {
        "", "65536", "+1", "-1", " 1", "1 ", "0x10", "4294967297", "18446744073709551617"};
    uint64_t count = 0;
    uint32_t value = 0;

    ASSERT_OK(count_parse("1.5M", &count));
    ASSERT_COUNT(count, 1500000);
    assert_bad_input(count_parse("10kB", &count), "is a size");
    assert_bad_input(count_parse("many", &count), "not a count");

    cr_assert(integer_parse("65535", UINT16_MAX, &value));
    ASSERT_COUNT(value, 65535);
    for (size_t i = 0; i < ARRAY_SIZE(not_ports); i++)
        cr_assert(!integer_parse(not_ports[i], UINT16_MAX, &value), "took '%s'", not_ports[i]);
}
