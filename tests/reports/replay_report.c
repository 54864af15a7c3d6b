/* What replay makes of a capture: its clock, its sources and their peaks. */
#include <netinet/tcp.h>
#include <sys/param.h>

#include "recording.h"

#define YEAR_MS (365 * 86400000ULL)

static struct recording recording = {.link = LINK_ETHERNET};

static void start(void)
{
    lab_open();
    recording_start(&recording);
}

TestSuite(replay_report, .init = start);

Test(replay_report, keeps_the_capture_s_clock)
{
    /* From the first moment of 1970 to past 2038. Each burst straddles the edge of a minute. */
    RECORD(&recording, 9, .at_ms = 0);
    for (uint64_t at_ms = 10 * YEAR_MS; at_ms <= 80 * YEAR_MS; at_ms += 10 * YEAR_MS) {
        RECORD(&recording, 9, .at_ms = at_ms - 1);
        RECORD(&recording, 9, .at_ms = at_ms);
    }
    recording_end(&recording);
    ASSERT_COUNT(json_integer_at(replay("limit x 5/min fixed", ""), "passed.packets"), 85);
    ASSERT_COUNT(json_integer_at(replay("limit x 5/min sliding", ""), "passed.packets"), 45);
    ASSERT_COUNT(json_integer_at(replay("limit x 5/min bucket", ""), "passed.packets"), 45);
    ASSERT_COUNT(json_integer_at(replay("limit x 5/min anchored ban 1h", ""), "passed.packets"),
                 45);
    ASSERT_TEXT(json_string_at(replay("", ""), "capture.last"), "2049-12-12T00:00:00Z");
}

Test(replay_report, a_step_back_makes_no_burst)
{
    for (uint64_t second = 0; second < 20; second++) {
        const uint64_t at_ms = START_MS - (second >= 10 ? YEAR_MS : 0) + second * 1000;

        RECORD(&recording, 1, .at_ms = at_ms + 2);
        RECORD(&recording, 1, .at_ms = at_ms);
    }
    recording_end(&recording);

    const char *report = replay("limit x 4/s", "");

    ASSERT_COUNT(json_integer_at(report, "passed.packets"), 40);
    ASSERT_COUNT(json_integer_at(report, "capture.steps_back"), 1);
}

Test(replay_report, a_peak_is_the_least_limit_that_drops_nothing)
{
    enum {
        PACKETS = 2000
    };
    static uint64_t times[PACKETS];
    unsigned seed = 5, peak = 0;

    for (unsigned i = 0, first = 0; i < PACKETS; i++) {
        seed = seed * 1103515245 + 12345;
        times[i] = (i ? times[i - 1] : START_MS) + (seed >> 16) % 300;
        RECORD(&recording, 1, .at_ms = times[i]);
        while (times[i] - times[first] >= 1000)
            first++;
        peak = MAX(peak, i - first + 1);
    }
    recording_end(&recording);

    const char *report = replay(text("limit x %u/s", peak), "");

    ASSERT_COUNT(json_integer_at(report, "sources.0.peak.packets"), peak);
    ASSERT_COUNT(json_integer_at(report, "sources.0.peak.bytes"), peak * 100LL);
    ASSERT_COUNT(json_integer_at(report, "dropped.packets"), 0);
    ASSERT_BETWEEN(json_integer_at(replay(text("limit x %u/s", peak - 1), ""), "dropped.packets"),
                   1, PACKETS);
}

Test(replay_report, counts_connections_as_rules_do)
{
    static const char *const sources[] = {CLIENT4, CLIENT6};

    for (size_t i = 0; i < 4; i++) {
        const char *from = sources[i % 2];

        RECORD(&recording, 3, .from = from, .disguised = i / 2, .tcp_flags = TH_SYN);
        RECORD(&recording, 2, .from = from, .disguised = i / 2, .tcp_flags = TH_SYN | TH_ACK);
        RECORD(&recording, 1, .from = from, .disguised = i / 2);
    }
    recording_end(&recording);

    const char *report = replay("limit syn 100/s connections", "");

    ASSERT_COUNT(json_integer_at(report, "rules.syn.passed.packets"), 12);
    ASSERT_COUNT(json_integer_at(report, "sources.0.peak.connections"), 6);
    ASSERT_COUNT(json_integer_at(report, "sources.1.peak.connections"), 6);
}

Test(replay_report, says_what_refused_each_source)
{
    static const char policy[] = "deny 198.51.100.0/24\nlimit dns 2/s udp port 53\n"
                                 "limit try 1/s udp port 9000 observe\n";

    RECORD(&recording, 9, .at_ms = START_MS, .port = 53);
    RECORD(&recording, 5, .at_ms = START_MS, .from = GATEWAY4);
    RECORD(&recording, 4, .at_ms = START_MS, .from = OTHER4);
    recording_end(&recording);
    ASSERT_TEXT(json_string_at(replay(policy, ""), "sources.2.refused_by.0"), "try");
    ASSERT_CONTAINS(
        run("xdplimit replay " CAPTURE_FILE " --policy " POLICY_FILE),
        "SOURCE         PASSED  DROPPED  OBSERVED  PEAK PKT/S  BYTES/S  CONN/S  REFUSED BY\n"
        "203.0.113.7         2        7         0           9    900 B       0  dns\n"
        "198.51.100.2        0        5         0           5    500 B       0  deny list\n"
        "203.0.113.200       4        0         3           4    400 B       0  try\n");

    const char *report = replay(text("observe\n%s", policy), "--per /24");

    ASSERT_COUNT(json_integer_at(report, "dropped.packets"), 0);
    ASSERT_TEXT(json_string_at(report, "sources.0.source"), "203.0.113.0/24");
    ASSERT_COUNT(json_integer_at(report, "sources.0.observed"), 10);
    ASSERT_COUNT(json_integer_at(report, "peaks.highest.packets"), 13);
    report = replay(policy, "--filter 'udp dst port 53'");
    ASSERT_COUNT(json_integer_at(report, "capture.filtered"), 9);
    ASSERT_COUNT(json_integer_at(report, "dropped.packets"), 7);
}

Test(replay_report, stands_for_one_interface)
{
    static const char two[] = "limit a 1/s on eth7\nlimit b 3/s on eth8\n";

    RECORD(&recording, 5, .at_ms = START_MS);
    recording_end(&recording);
    ASSERT_COUNT(json_integer_at(replay("interface wan\nlimit a 2/s on wan", ""), "passed.packets"),
                 2);
    assert_no_trace();
    ASSERT_COUNT(json_integer_at(replay(two, "--interface eth8"), "passed.packets"), 3);
    assert_refused(2, "--interface", "xdplimit replay " CAPTURE_FILE " --policy " POLICY_FILE);
}

Test(replay_report, finds_a_late_abuser_among_more_sources_than_it_keeps)
{
    enum {
        FORGED = 500000,
        ABUSE = 1000
    };

    for (unsigned i = 0; i < FORGED; i++) {
        char from[16];

        snprintf(from, sizeof(from), "10.%u.%u.%u", i >> 16, i >> 8 & 255, i & 255);
        RECORD(&recording, 1, .at_ms = START_MS + i / 100, .from = from, .size = 40);
        if (i >= FORGED - 50 * ABUSE && i % 50 == 0)
            RECORD(&recording, 1, .at_ms = START_MS + i / 100);
    }
    recording_end(&recording);

    const char *report = replay("limit x 10/s\nguard newcomers off", "--rows 1");

    ASSERT_TEXT(json_string_at(report, "sources.0.source"), CLIENT4);
    ASSERT_COUNT(json_integer_at(report, "sources.0.peak.packets"), ABUSE);
    ASSERT_COUNT(json_integer_at(report, "sources.0.dropped"), ABUSE - 10);
    ASSERT_BETWEEN(json_integer_at(report, "capture.sources"), 262144, FORGED - 1);
    ASSERT_COUNT(json_integer_at(report, "capture.sources") +
                     json_integer_at(report, "capture.sources_forgotten"),
                 FORGED + 1);
}

Test(replay_report, takes_every_challenge_as_answered_and_says_so)
{
    RECORD(&recording, 12, .tcp_flags = TH_SYN);
    recording_end(&recording);

    const char *report = replay("limit ssh 10/min connections ban 1h\nguard syn 1/s", "");

    ASSERT_COUNT(json_integer_at(report, "passed.packets"), 10);
    ASSERT_TEXT(json_string_at(report, "sources.0.refused_by.0"), "ssh");
    ASSERT_CONTAINS(report, "\"challenges_taken_as_answered\"");
    ASSERT_CONTAINS(run("xdplimit replay " CAPTURE_FILE " --policy " POLICY_FILE),
                    "every challenge is taken as answered");
}

Test(replay_report, an_open_connection_makes_no_strays)
{
    /* One is older than the capture, one falls idle, and one is only ever reset. */
    RECORD(&recording, 1, .port = 1, .tcp_flags = TH_ACK, .to_client = true);
    RECORD(&recording, 1, .port = 2, .tcp_flags = TH_SYN);
    RECORD(&recording, 1, .port = 3, .tcp_flags = TH_RST, .to_client = true);
    RECORD(&recording, 100, .port = 1, .tcp_flags = TH_ACK, .at_ms = 3600000);
    RECORD(&recording, 20, .port = 2, .tcp_flags = TH_ACK, .at_ms = 3600000);
    RECORD(&recording, 7, .port = 3, .tcp_flags = TH_ACK, .at_ms = 3600000);
    recording_end(&recording);
    ASSERT_COUNT(
        json_integer_at(replay("limit x 1k/s port 1-3\nguard strays 0/s", ""), "dropped.packets"),
        7);
}

Test(replay_report, names_each_neighbour_as_the_rules_count_it)
{
    RECORD(&recording, 5, .from = "fe80::1");
    RECORD(&recording, 4, .from = "fe80::2");
    recording_end(&recording);

    const char *report = replay("limit x 3/day", "");

    ASSERT_COUNT(json_integer_at(report, "capture.sources"), 2);
    ASSERT_TEXT(json_string_at(report, "sources.0.source"), "fe80::1");
    ASSERT_COUNT(json_integer_at(report, "sources.0.passed"), 3);
    ASSERT_TEXT(json_string_at(replay("limit x 3/day", "--per /48"), "sources.0.source"),
                "fe80::/48");
}
