/* What `usage` prints. */
#include "fixture.h"
#include "usage/tally.h"

USAGE_SUITE(reports);

/* 1, 10, 100 and 1000 requests in the hours from 22:00 on the last of January. */
static void store_four_hours(void)
{
    struct meter *meter = open_meter();

    for (uint64_t hour = 10, requests = 1; hour < 14; hour++, requests *= 10)
        for (uint64_t i = 0; i < requests; i++)
            meter_count(meter, (struct metered){"acme", "paid", "pro"}, true,
                        NOON_MS + hour * HOUR_MS);
    meter_close(&meter);
}

static long admitted(const char *period)
{
    return strtol(run(USAGE " --json %s | jq '[.usage[].admitted] | add'", period), NULL, 10);
}

Test(reports, periods_that_meet_share_no_hour)
{
    store_four_hours();
    ASSERT_COUNT(admitted(""), 1111);
    ASSERT_COUNT(admitted("--since 2026-01 --until 2026-02"), 11);
    ASSERT_COUNT(admitted("--since 2026-02"), 1100);
    ASSERT_COUNT(admitted("--until 2026-02-01T05:00+05:30"), 1);
    ASSERT_COUNT(admitted("--since 2026-02-01T05:00+05:30"), 1110);
}

Test(reports, the_table_sums_the_period)
{
    store_four_hours();
    query("INSERT INTO usage VALUES (0, 'web2', 'acme', 'paid', 'pro', 4, 9),"
          " (0, 'web2', '', '', '', 2, 0)");
    ASSERT_TEXT(run(USAGE), "CUSTOMER  TIER  RULE  ADMITTED  REFUSED\n"
                            "(no key)  -     -            2        0\n"
                            "acme      paid  pro      1,115        9\n");
}

Test(reports, of_nothing)
{
    run("mkdir " STATE);
    ASSERT_TEXT(run(USAGE), "no usage\n");
    ASSERT_TEXT(run(USAGE " --csv"), HEADER);
    ASSERT_TEXT(run(USAGE " --json"), "{\"usage\": []}\n");
    ASSERT_TEXT(run("ls " STATE), "");
}

Test(reports, mistakes_are_refused)
{
    store_four_hours();
    assert_refused(2, "choose one", USAGE " --csv --json");
    assert_refused(2, "soon", USAGE " --since soon");
    assert_refused(2, "no hour lies between", USAGE " --since 2026-02 --until 2026-01");
    assert_refused(1, "/run/typo", "xdplimit usage --state-dir /run/typo");
    assert_refused(1, "cannot write the output", USAGE " --csv > /dev/full");
}

Test(reports, labels_stay_text)
{
    static const struct {
        const char *label, *field;
    } cases[] = {
        {"=1+1", "'=1+1"},
        {"+1", "'+1"},
        {"-1", "'-1"},
        {"@SUM(A1)", "'@SUM(A1)"},
        {"  =1+1", "'  =1+1"},
        {"＝1+1", "'＝1+1"},
        {"'=1+1", "''=1+1"},
        {"\"=1+1", "\"'\"\"=1+1\""},
        {"a;=1+1;b", "\"a;'=1+1;b\""},
        {"Example, \"Inc.\"", "\"Example, \"\"Inc.\"\"\""},
        {"\t=1\r\n\x1b[2J\xff", "?=1???[2J?"},
        {"x'); DROP TABLE usage --", "\"x'); DROP TABLE usage --\""},
        {"Müller-Lüdenscheid 商店 %s%n", "Müller-Lüdenscheid 商店 %s%n"},
        {"(no key)", "'(no key)"},
        {NULL, "(no key)"},
    };
    struct meter *meter = open_meter();

    for (unsigned i = 0; i < ARRAY_SIZE(cases); i++)
        admit(meter, cases[i].label, i + 1);
    meter_close(&meter);

    const char *csv = run(USAGE " --csv"), *table = run(USAGE);

    for (unsigned i = 0; i < ARRAY_SIZE(cases); i++)
        ASSERT_CONTAINS(csv, text("\n" NOON ",web1,%s,paid,pro,%u,0\n", cases[i].field, i + 1));
    ASSERT_LACKS(table, "\x1b");
    ASSERT_CONTAINS(table, "\n(no key) ");
    ASSERT_CONTAINS(table, "\n'(no key) ");
    ASSERT_TEXT(run(USAGE " --json | jq -c '.usage | sort_by(.admitted) | map(.customer)"
                          " | [.[0, 9, 13, 14]]'"),
                "[\"=1+1\",\"Example, \\\"Inc.\\\"\",\"(no key)\",null]\n");
}
