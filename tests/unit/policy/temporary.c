/* The words for answering floods. */
#include "fixture.h"

POLICY_SUITE(temporary);

Test(temporary, read_back)
{
    static const struct text_case good[] = {
        {"limit a 0/s FOR 600 udp", "limit a 0/s udp for 10min"},
        {"limit a 1/s requests ban 1h for 1h30m", NULL},
        {"limit a 1/s automatic for 30s", NULL},
        {"limit a 1/s stray", "limit a 1/s tcp stray"},
        {"limit a 1/s connections tcp per total verified", NULL},
        {"limit a 1/s not udp,tcp", "limit a 1/s not tcp,udp"},
        {"limit a 1/s not proto icmp,47", NULL},
        {"defend 50k/s", NULL},
        {"NOTIFY /opt/../opt/tell", "notify /opt/tell"},
        {"notify \"/opt/a b#;c\"", NULL},
        {"notify /opt/tell\nnotify off\nsampling off", "sampling off"},
        {"DEFEND 200mbit/s", "defend 25MB/s"},
        {"defend 1/s\ndefend off\nsampling OFF", "sampling off"},
        {"sampling off\nsampling on\ndefend 1/s", "defend 1/s"},
    };

    ASSERT_PRINTED(good);
}

Test(temporary, mistakes_are_named)
{
    static const struct text_case bad[] = {
        {"limit a 1/s for", "a duration"},
        {"limit a 1/s for forever", "cannot last"},
        {"limit a 1/s for 0", "cannot last"},
        {"limit a 9/s\nlimit a 1/s for 1h", "would be gone"},
        {"defend 1/month", "all traffic for a flood"},
        {"limit a 1/s for 1s for 2s", "conflicts"},
        {"limit a 1/s automatic", "must end"},
        {"limit a 1/s udp stray", "only tcp has connections"},
        {"limit a 1/s connections stray", "neither a SYN nor a reply"},
        {"limit a 1/s stray replies", "neither a SYN nor a reply"},
        {"limit a 1/s stray ban 1h", "anyone can forge"},
        {"limit a 1/s requests stray", "describes packets"},
        {"limit a 1/s not tcp port 80", "only tcp and udp have ports"},
        {"allow ::1 udp for 1h", "cannot go in an allow"},
        {"allow stray", "cannot go in an allow"},
        {"defend", "the rate past which"},
        {"defend 0/s", "all traffic for a flood"},
        {"defend 1/s udp", "defend RATE|off"},
        {"notify", "the path of a program"},
        {"notify /opt/tell --loud", "notify PROGRAM|off"},
        {"notify /opt/tell\nsampling off", "works from samples"},
        {"sampling of", "did you mean"},
        {"defend 1/s\nsampling off", "works from samples"},
    };

    ASSERT_BAD_POLICIES(bad);
}

Test(temporary, the_time_left_is_no_change)
{
    AUTO_POLICY *before = policy_of("limit a 1/s for 10s");
    AUTO_POLICY *after = policy_of("limit a 1/s for 9s");

    before->rules[0].end_ms = after->rules[0].end_ms = 12345;
    ASSERT_TEXT(difference_text(before, after), "");
    must_type(after, "limit a 2/s");
    ASSERT_COUNT(after->rules[0].end_ms, 12345);
    must_type(after, "limit a 1/s for 1h");
    ASSERT_COUNT(after->rules[0].end_ms, 0);
    ASSERT_TEXT(difference_text(before, after), "- limit a 1/s for 10s\n+ limit a 1/s for 1h\n");
}
