/* API keys in the reports: always by label or digest. */
#include "e2e/harness.h"

#define FIRST_KEY  "s3cret-first-0123456789"
#define SECOND_KEY "s3cret-second-0123456789"
#define BARE_KEY   "s3cret-bare-0123456789"

/* Returns how many of the requests are admitted. */
static long ask(unsigned count, const char *key)
{
    return strtol(run("curl -s -o /dev/null -w '%%{http_code}\\n' -H 'X-Real-IP: " CLIENT4 "' "
                      "-H 'X-Api-Key: %s' 'http://127.0.0.1:9464/check/r[1-%u]' | grep -c ^200",
                      key, count),
                  NULL, 10);
}

static void start(void)
{
    lab_open();
    write_file("/run/keys.txt",
               FIRST_KEY " Müller & Co\n" SECOND_KEY " Müller & Co\n" BARE_KEY "\n");
    apply("tier paid keys keys.txt\n"
          "limit free 2/h requests not from @paid\n"
          "limit pro 5/h requests from @paid per key\n");
    process_start("xdplimit serve --state-dir /run/state", false);
    run("until curl -so /dev/null http://127.0.0.1:9464/metrics; do sleep 0.05; done");
}

TestSuite(customers, .init = start);

Test(customers, show_by_label)
{
    ASSERT_COUNT(ask(2, SECOND_KEY) + ask(3, "invented") + ask(9, FIRST_KEY), 9);

    const char *top = run("xdplimit top --json");

    ASSERT_TEXT(json_string_at(top, "sources.0.source"), "Müller & Co");
    ASSERT_COUNT(json_integer_at(top, "sources.0.dropped"), 4);
    ASSERT_CONTAINS(run("xdplimit events"), "Müller & Co went over rule pro");

    const char *answer = run("xdplimit explain 'Müller & Co'");

    ASSERT_CONTAINS(answer, "Müller & Co has no room under rule pro");
    ASSERT_CONTAINS(answer, "by key, from /run/keys.txt");
    ASSERT_CONTAINS(answer, "has 0 of 5 left");
    ASSERT_CONTAINS(answer, "has 3 of 5 left");
    ASSERT_CONTAINS(answer, "not under  free");
    ASSERT_CONTAINS(run("xdplimit explain " CLIENT4), "has no room under rule free");
}

Test(customers, with_no_label_show_by_digest)
{
    ASSERT_COUNT(ask(4, BARE_KEY), 4);

    const char *name = json_string_at(run("xdplimit top --json"), "sources.0.source");

    ASSERT_CONTAINS(name, "key:");
    ASSERT_COUNT(
        json_integer_at(run("xdplimit explain %s --json", name), "rules.pro.budget.remaining"), 1);
    ASSERT_LACKS(attempt("xdplimit explain " BARE_KEY " 2>&1").out, "s3cret");
}
