/* What `usage` prints. */
#include "fixture.h"
#include "usage/credits.h"
#include "usage/tally.h"

USAGE_SUITE(reports);

/* 1, 10, 100 and 1000 requests in the hours from 22:00 on the last of January. */
static void store_four_hours(void)
{
    struct meter *meter = open_meter();

    for (uint64_t hour = 10, requests = 1; hour < 14; hour++, requests *= 10)
        for (uint64_t i = 0; i < requests; i++)
            meter_count(meter, (struct metered){"acme", "paid", "pro", .surcharge = 0}, true,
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
    query("INSERT INTO usage VALUES (0, 'web2', 'acme', 'paid', 'pro', 4, 9, 20),"
          " (0, 'web2', '', '', '', 2, 0, 0)");
    ASSERT_TEXT(run(USAGE), "CUSTOMER  TIER  RULE  ADMITTED  REFUSED  UNITS\n"
                            "(no key)  -     -            2        0      2\n"
                            "acme      paid  pro      1,115        9  1,135\n");
}

#define OTHER_STATE "/run/disk/other"
#define BOTH        USAGE " --state-dir " OTHER_STATE

/* On the last of January and the first of February, with costs. */
static void store_on_another_server(const char *host)
{
    struct meter *meter = NULL;

    MUST(sethostname(host, strlen(host)) == 0);
    ASSERT_COUNT(meter_open(OTHER_STATE, &meter), RESULT_OK);
    meter_count(meter, (struct metered){"acme", "paid", "pro", .surcharge = 4}, true,
                NOON_MS + 10ULL * HOUR_MS);
    meter_count(meter, (struct metered){"acme", "paid", "pro", .surcharge = 99}, false, NOON_MS);
    meter_count(meter, (struct metered){"zeta", "paid", "pro", .surcharge = 0}, true, NOON_MS);
    meter_count(meter, (struct metered){NULL, "", "free", .surcharge = 1}, true,
                NOON_MS + 24ULL * HOUR_MS);
    meter_close(&meter);
}

Test(reports, sum_over_servers_by_hour_day_and_month)
{
    store_four_hours();
    store_on_another_server("web2");
    ASSERT_TEXT(run(BOTH " --by month --csv"),
                HEADER "2026-01-01T00:00:00Z,,acme,paid,pro,12,1,16\n"
                       "2026-01-01T00:00:00Z,,zeta,paid,pro,1,0,1\n"
                       "2026-02-01T00:00:00Z,,(no key),,free,1,0,2\n"
                       "2026-02-01T00:00:00Z,,acme,paid,pro,1100,0,1100\n");
    ASSERT_TEXT(run("TZ=Asia/Tokyo " BOTH " --by day --customer acme"),
                "DAY         CUSTOMER  TIER  RULE  ADMITTED  REFUSED  UNITS\n"
                "2026-01-31  acme      paid  pro         12        1     16\n"
                "2026-02-01  acme      paid  pro      1,100        0  1,100\n");
    ASSERT_TEXT(run(BOTH " --by hour --since 2026-01-31T22:00 --until 2026-01-31T23:00 --json |"
                         "jq -c '.usage[] | [.hour_utc, .host, .admitted, .units]'"),
                "[\"2026-01-31T22:00:00Z\",null,2,6]\n");
    ASSERT_CONTAINS(run(BOTH " --csv"), "\n2026-01-31T22:00:00Z,web1,acme,paid,pro,1,0,1\n"
                                        "2026-01-31T22:00:00Z,web2,acme,paid,pro,1,0,5\n");
    ASSERT_CONTAINS(run(BOTH " --customer '(no key)' | tr -s ' '"),
                    "UNITS\n(no key) - free 1 0 2\n");
    ASSERT_TEXT(run(BOTH " --customer \"x' OR 1 --\""), "no usage\n");
}

Test(reports, servers_of_one_name_add_up_but_a_copy_is_refused)
{
    store_four_hours();
    store_on_another_server("web1");
    ASSERT_CONTAINS(run(BOTH " --csv --since 2026-01-31T22:00"), ",web1,acme,paid,pro,2,0,6\n");
    assert_refused(2, "billed twice", BOTH " --state-dir " STATE "/");
    ASSERT_CONTAINS(attempt(BOTH " --state-dir /run").err, "/run/usage.db is missing");
    run("cp -r " STATE " /run/copy");
    store_four_hours();
    assert_refused(2, "billed twice", BOTH " --state-dir /run/copy");
    /* Taken before the first hour had all its customers. */
    run("sqlite3 /run/copy/usage.db 'DELETE FROM usage WHERE hour = (SELECT min(hour) FROM "
        "usage)'");
    assert_refused(2, "billed twice", BOTH " --state-dir /run/copy");
}

static void count_credit(const struct stored_credit *credit, void *total)
{
    cr_assert(credit->id && credit->subject.high == 1 && credit->subject.low == ~0ULL);
    *(uint64_t *)total += credit->amount;
}

Test(reports, show_credits)
{
    struct stored_credit credit = {.utc_ms = NOON_MS,
                                   .customer = "=acme",
                                   .rule = "pro",
                                   .subject = {.high = 1, .low = ~0ULL},
                                   .amount = 5000,
                                   .end_utc_ms = NOON_MS + 12ULL * HOUR_MS};
    uint64_t in_force = 0, later = 0;

    store_four_hours();
    ASSERT_COUNT(credit_store(STATE, &credit), RESULT_OK);
    ASSERT_COUNT(credit_store(OTHER_STATE, &credit), RESULT_OK);
    ASSERT_CONTAINS(run(USAGE " | tr -s ' '"), " 1,111\n\nCREDITED CUSTOMER RULE UNITS UNTIL\n" NOON
                                               " =acme pro 5,000 2026-02-01T00:00:00Z\n");
    ASSERT_TEXT(run(USAGE " --credits --csv"), "time_utc,host,customer,rule,until_utc,units\n" NOON
                                               ",web1,'=acme,pro,2026-02-01T00:00:00Z,5000\n");
    ASSERT_TEXT(run(BOTH " --json | jq -c '[.credits[].units]'"), "[5000,5000]\n");
    ASSERT_TEXT(run(USAGE " --credits --since 2026-02"), "no credits\n");
    ASSERT_TEXT(run(USAGE " --credits --customer acme --json"), "{\"credits\": []}\n");
    ASSERT_COUNT(credits_visit(STATE, credit.end_utc_ms - 1, count_credit, &in_force), RESULT_OK);
    ASSERT_COUNT(credits_visit(STATE, credit.end_utc_ms, count_credit, &later), RESULT_OK);
    ASSERT_COUNT(in_force, 5000);
    ASSERT_COUNT(later, 0);
}

Test(reports, of_nothing)
{
    run("mkdir " STATE);
    ASSERT_TEXT(run(USAGE), "no usage\n");
    ASSERT_TEXT(run(USAGE " --csv"), HEADER);
    ASSERT_TEXT(run(USAGE " --json"), "{\"usage\": [], \"credits\": []}\n");
    ASSERT_TEXT(run("ls " STATE), "");
}

Test(reports, mistakes_are_refused)
{
    store_four_hours();
    assert_refused(2, "choose one", USAGE " --csv --json");
    assert_refused(2, "hour, day or month", USAGE " --by week");
    assert_refused(2, "leave out --by", USAGE " --by day --credits");
    assert_refused(2, "--customer is empty", USAGE " --customer ''");
    assert_refused(1, "/run/typo", USAGE " --state-dir /run/typo");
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
        ASSERT_CONTAINS(csv, text("\n" NOON ",web1,%s,paid,pro,%u,0,", cases[i].field, i + 1));
    ASSERT_LACKS(table, "\x1b");
    ASSERT_CONTAINS(table, "\n(no key) ");
    ASSERT_CONTAINS(table, "\n'(no key) ");
    ASSERT_TEXT(run(USAGE " --json | jq -c '.usage | sort_by(.admitted) | map(.customer)"
                          " | [.[0, 9, 13, 14]]'"),
                "[\"=1+1\",\"Example, \\\"Inc.\\\"\",\"(no key)\",null]\n");
}
