/* The times that --since and --until take. */
#include "report/moment.h"

#include "e2e/harness/assertions.h"
#include "util/memory.h"

#define NOW_MS 1798711200000 /* 2026-12-31T10:00:00Z */

Test(moment, forms)
{
    static const struct {
        const char *text;
        long long seconds;
    } cases[] = {
        {"10min", 1798710600},
        {"2h", 1798704000},
        {"30000d", 0},
        {"2026-12", 1796083200},
        {"2026-12-31", 1798675200},
        {"2024-02-29", 1709164800},
        {"2026-12-31T10:00", 1798711200},
        {"2026-12-31 10:00:07", 1798711207},
        {"2026-12-31t10:00:07z", 1798711207},
        {"2026-12-31T10:00+01:00", 1798707600},
        {"2026-12-31 10:00:00 -0530", 1798731000},
        {"2026-12-31T10:00:07.123Z", 1798711207},
        {"2026-12-31 11:00:07,123456789+01:00", 1798711207},
        {"2026-12-31 10:00:07 UTC", 1798711207},
        {"1969-12-31", 0},
        {"@1798711200", 1798711200},
    };

    setenv("TZ", "EAST-9", 1);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        uint64_t utc_ms = 1;

        cr_assert_eq(moment_parse(cases[i].text, NOW_MS, &utc_ms), RESULT_OK, "%s",
                     error_message());
        ASSERT_COUNT(utc_ms, cases[i].seconds * 1000);
    }
}

Test(moment, refusals)
{
    static const char *const texts[] = {"",
                                        "yesterday",
                                        "forever",
                                        "-1",
                                        "2026",
                                        "20261231",
                                        "2026-02-29",
                                        "2026-13",
                                        "2026-12-00",
                                        "2026-1-2",
                                        "31/12/2026",
                                        "2026-12-31T24:00",
                                        "2026-12-31T10:60",
                                        "2026-12-31T10:00:60",
                                        "2026-12-31T10",
                                        "2026-12-31T10:00+25:00",
                                        "2026-12-31T10:00Zulu",
                                        "2026-12-31T10:00:07.",
                                        "2026-12-31 10:00 CET",
                                        "@",
                                        "@-5",
                                        "@1798711200000"};

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        uint64_t utc_ms = 0;

        cr_assert_eq(moment_parse(texts[i], NOW_MS, &utc_ms), RESULT_BAD_INPUT, "%s", texts[i]);
    }
}
