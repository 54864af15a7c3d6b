/* What rules match, what they count, and under which key. */
#include "harness/rig.h"
#include "util/text.h"

static void protocols(struct rig *rig, struct prefix source)
{
    static const struct {
        const char *words, *fates;
    } cases[] = {
        {"", "lllll"},     {"tcp", "l++++"},      {"udp", "+l+++"},     {"tcp,udp", "ll+++"},
        {"icmp", "++l++"}, {"proto 47", "+++l+"}, {"port 80", "ll+++"}, {"not port 81", "ll+++"},
    };
    const struct frame frames[] = {
        TCP(source, 80),
        UDP(source, 80),
        PING(source),
        FRAME(source, .protocol = IPPROTO_GRE, .port = 80),
        FRAME(source, .protocol = IPPROTO_SCTP, .port = 80, .size = 100),
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char fates[ARRAY_SIZE(frames) + 1] = "";

        apply(rig, "limit closed 0/s %s", cases[i].words);
        for (size_t j = 0; j < ARRAY_SIZE(frames); j++)
            fates[j] = (char)send_frame(rig, frames[j]);
        ASSERT_TEXT(fates, cases[i].fates);
    }
}

static void ports(struct rig *rig, struct prefix source)
{
    static const uint16_t listed[] = {1, 80, 8000, 8050, 8100, 65535};
    static const uint16_t unlisted[] = {2, 79, 81, 7999, 8101, 65534};
    const char *list = "1,80,8000-8100,65535";

    apply(rig, "limit a 0/s tcp port %s\nlimit b 0/s udp not port %s", list, list);
    for (size_t i = 0; i < ARRAY_SIZE(listed); i++) {
        EXPECT(rig, "l", TCP(source, listed[i]));
        EXPECT(rig, "+", TCP(source, unlisted[i], .source_port = listed[i]));
        EXPECT(rig, "+", UDP(source, listed[i]));
        EXPECT(rig, "l", UDP(source, unlisted[i]));
    }
    EXPECT(rig, "l", UDP(source, 0));
    apply(rig, "limit a 0/s tcp sport %s\nlimit b 0/s udp port 53 not sport %s", list, list);
    for (size_t i = 0; i < ARRAY_SIZE(listed); i++) {
        EXPECT(rig, "l", TCP(source, 53, .source_port = listed[i]));
        EXPECT(rig, "+", TCP(source, listed[i], .source_port = unlisted[i]));
        EXPECT(rig, "+", UDP(source, 53, .source_port = listed[i]));
        EXPECT(rig, "l", UDP(source, 53, .source_port = unlisted[i]));
        EXPECT(rig, "+", UDP(source, 54, .source_port = unlisted[i]));
    }
}

static void addresses(struct rig *rig)
{
    BEGIN(rig, "tier paid 198.51.100.0/25\n"
               "limit a 0/s port 1 from 192.0.2.0/24,2001:db8::7,@paid\n"
               "limit b 0/s port 2 not from 192.0.2.0/24\n"
               "limit c 0/s port 3 to 203.0.113.8/30,2001:db8:f::/48");
    EXPECT(rig, "l", UDP(ip("192.0.2.255"), 1));
    EXPECT(rig, "+", UDP(ip("192.0.3.0"), 1));
    EXPECT(rig, "l", UDP(ip("198.51.100.127"), 1));
    EXPECT(rig, "+", UDP(ip("198.51.100.128"), 1));
    EXPECT(rig, "l", UDP(ip("2001:db8::7"), 1));
    EXPECT(rig, "+", UDP(ip("2001:db8::8"), 1));
    EXPECT(rig, "+", UDP(ip("c000:201::"), 1));
    EXPECT(rig, "+", UDP(ip("192.0.2.1"), 2));
    EXPECT(rig, "l", UDP(ip("192.0.1.255"), 2));
    EXPECT(rig, "l", UDP(ip("2001:db8::7"), 2));
    EXPECT(rig, "l", UDP(ip("192.0.2.1"), 3, .to = "203.0.113.11"));
    EXPECT(rig, "+", UDP(ip("192.0.2.1"), 3, .to = "203.0.113.12"));
    EXPECT(rig, "+", UDP(ip("203.0.113.8"), 3));
    EXPECT(rig, "l", UDP(ip("2001:db8::7"), 3, .to = "2001:db8:f:ffff::1"));
    EXPECT(rig, "+", UDP(ip("2001:db8::7"), 3));
}

static void otherwise(struct rig *rig, struct prefix source)
{
    BEGIN(rig, "limit rest 0/s otherwise not port 9\nlimit web 9/s connections port 80\n"
               "limit dns 9/s udp port 53\nlimit watch 9/s port 25 observe\n"
               "limit more 9/s otherwise\nlimit api 9/s requests");
    EXPECT(rig, "+", SYN(source, 80));
    EXPECT(rig, "l", TCP(source, 80));
    EXPECT(rig, "+", UDP(source, 53));
    EXPECT(rig, "l", UDP(source, 25));
    EXPECT(rig, "+++++++++l", UDP(source, 9));
}

static void a_ceiling_leaves_packets_to_otherwise(struct rig *rig)
{
    const struct prefix source = ip("192.0.2.1");

    BEGIN(rig, "limit rest 100/s otherwise\nlimit ceiling 200k/s per total");
    ASSERT_COUNT(send_many(rig, scaled(100000, 200), UDP(source, 53)), 100);
    ASSERT_COUNT(counters_of(rig, "ceiling").passed.packets, 100);

    BEGIN(rig, "limit rest 2/s otherwise\nlimit dns 3/s udp port 53 per total\n"
               "limit ntp 3/s udp port 123 also");
    EXPECT(rig, "+++l", UDP(source, 53));
    EXPECT(rig, "++l", UDP(source, 123));
    ASSERT_TEXT(refuser(rig), "rest");
}

static void sixty_four_rules(struct rig *rig)
{
    for (unsigned round = 0; round < 3; round++) {
        char text[XL_MAX_RULES * 48] = "", name[XL_NAME_SIZE];

        for (unsigned i = 0; i < XL_MAX_RULES; i++)
            sprintf(text + strlen(text), "limit r%u-%u %u/s port %u,999\n", round, i, 64 - i + 1,
                    100 + i);
        BEGIN(rig, "%s", text);
        EXPECT(rig, "++l", UDP(ip("192.0.2.1"), 999));
        for (unsigned i = 0; i < XL_MAX_RULES; i++) {
            snprintf(name, sizeof(name), "r%u-%u", round, i);
            ASSERT_COUNT(send_many(rig, 64, UDP(ip("192.0.2.1"), 100 + i)), 63 - i);
            ASSERT_TEXT(refuser(rig), name);
            ASSERT_COUNT(counters_of(rig, name).passed.packets, 65 - i);
        }
    }
}

ON_BOTH_HOOKS(rules, matches)
{
    EXPECT(rig, "+++", UDP(ip("192.0.2.1"), 53));
    for_each_family(rig, protocols);
    for_each_family(rig, ports);
    addresses(rig);
    for_each_family(rig, otherwise);
    a_ceiling_leaves_packets_to_otherwise(rig);
    sixty_four_rules(rig);
}

static void units(struct rig *rig, struct prefix source)
{
    BEGIN(rig, "limit packets 3/s port 1\nlimit syns 2/s connections unverified port 2\n"
               "limit bytes 1000B/s port 3\nlimit bits 8kbit/s fixed port 4");
    EXPECT(rig, "+++l", UDP(source, 1, .size = 1500));

    EXPECT(rig, "+++", TCP(source, 2, .tcp_flags = TH_SYN | TH_ACK));
    EXPECT(rig, "+++", UDP(source, 2));
    EXPECT(rig, "+", SYN(source, 2));
    EXPECT(rig, "+l", TCP(source, 2, .tcp_flags = TH_SYN | TH_PUSH | 0xc0));
    EXPECT(rig, "+++", TCP(source, 2));

    EXPECT(rig, "++++l", UDP(source, 3, .size = 250, .tags = 1, .padding = 10));
    EXPECT(rig, "+", UDP(source, 4, .size = 999));
    EXPECT(rig, "+l", UDP(source, 4, .size = 1401));
    wait_ms(rig, 1);
    EXPECT(rig, "+l", UDP(source, 3, .size = 1500));
    wait_ms(rig, 1499);
    EXPECT(rig, "l", UDP(source, 3));
    EXPECT(rig, "l", UDP(source, 4));
    wait_ms(rig, 1);
    EXPECT(rig, "+l", UDP(source, 3));
    wait_ms(rig, 499);
    EXPECT(rig, "++++++l", UDP(source, 4, .size = 100));
}

static void algorithms(struct rig *rig, struct prefix source)
{
    static const uint64_t seconds[] = {30, 50, 55, 60, 65, 89, 90, 91, 110, 120};
    static const char *const expected[] = {"++llll+l+l", "++l++llll+", "++llll++ll", "++l+ll+ll+"};
    char fates[ARRAY_SIZE(expected)][ARRAY_SIZE(seconds) + 1] = {""};

    BEGIN(rig, "limit s 2/min port 1\nlimit f 2/min fixed port 2\nlimit a 2/min anchored port 3\n"
               "limit b 2/min bucket port 4\nlimit burst 1/s bucket burst 5 port 5");
    for (size_t i = 0; i < ARRAY_SIZE(seconds); i++) {
        wait_ms(rig, seconds[i] * SECOND_MS - rig->now_ms % DAY_MS);
        for (size_t rule = 0; rule < ARRAY_SIZE(expected); rule++)
            fates[rule][i] = (char)send_frame(rig, UDP(source, rule + 1));
    }
    for (size_t rule = 0; rule < ARRAY_SIZE(expected); rule++)
        ASSERT_TEXT(fates[rule], expected[rule]);
    EXPECT(rig, "+++++l", UDP(source, 5));
    wait_ms(rig, 2 * SECOND_MS);
    EXPECT(rig, "++l", UDP(source, 5));
}

static void keys(struct rig *rig)
{
    static const struct {
        const char *source, *by_source, *by_network, *by_host;
    } senders[] = {
        {"192.0.2.1", "+l", "+l", "+l"},
        {"192.0.2.255", "+l", "l", "+l"},
        {"192.0.3.1", "+l", "+l", "+l"},
        {"c000:201::", "+l", "+l", "+l"}, /* the same bits as the first */
        {"0.0.0.0", "+l", "+l", "+l"},
        {"::", "+l", "+l", "+l"},
        {"2001:db8:1:2::1", "+l", "+l", "+l"},
        {"2001:db8:1:2:ffff::1", "l", "l", "+l"},
        {"2001:db8:1:2::2", "l", "l", "+l"},
        {"2001:db8:1:3::1", "+l", "l", "+l"},
        {"2001:db8:0:2::1", "+l", "+l", "+l"},
    };

    BEGIN(rig, "limit source 1/s port 1\nlimit network 1/s port 2 per /24,/48\n"
               "limit host 1/s port 3 per /32,/128\nlimit total 8/s port 4 per total");
    for (size_t i = 0; i < ARRAY_SIZE(senders); i++) {
        const struct prefix source = ip(senders[i].source);

        EXPECT(rig, senders[i].by_source, UDP(source, 1));
        EXPECT(rig, senders[i].by_network, UDP(source, 2));
        EXPECT(rig, senders[i].by_host, UDP(source, 3));
        EXPECT(rig, i < 8 ? "+" : "l", UDP(source, 4));
    }
}

static void one_abuser_cannot_drain_a_wider_budget(struct rig *rig)
{
    BEGIN(rig, "limit all 7/s per total\nlimit net 5/s per /24,/48\nlimit one 3/s");
    ASSERT_COUNT(send_many(rig, 100, UDP(ip("192.0.2.1"), 53)), 3);
    EXPECT(rig, "++l", UDP(ip("192.0.2.2"), 53));
    ASSERT_TEXT(refuser(rig), "net");
    EXPECT(rig, "++l", UDP(ip("198.51.100.1"), 53));
    ASSERT_TEXT(refuser(rig), "all");

    /* A total that has just refused is asked first, but never ahead of a rule that bans. */
    EXPECT(rig, "l", UDP(ip("192.0.2.1"), 53));
    ASSERT_TEXT(refuser(rig), "all");
    BEGIN(rig, "limit all 4/s per total\nlimit one 3/s ban 1h after 2");
    EXPECT(rig, "+++", UDP(ip("192.0.2.1"), 53));
    EXPECT(rig, "+lll", UDP(ip("192.0.2.2"), 53));
    EXPECT(rig, "llb", UDP(ip("192.0.2.1"), 53));
}

/* Just after a change, the wider rule is found to be full only once the narrower has been charged.
 */
static void a_refused_packet_is_charged_to_no_rule(struct rig *rig, struct prefix source)
{
    static const char *const narrow[] = {"sliding", "fixed", "anchored", "bucket"};

    for (size_t i = 0; i < ARRAY_SIZE(narrow); i++) {
        BEGIN(rig, "limit one 3/h %s\nlimit all 3/s per total", narrow[i]);
        EXPECT(rig, "++", UDP(nth_source(source.family, 1), 53));
        apply(rig, "limit one 3/h %s\nlimit all 2/s per total", narrow[i]);
        EXPECT(rig, "lllll", UDP(source, 53));
        wait_ms(rig, SECOND_MS);
        EXPECT(rig, "++lll", UDP(source, 53));
        wait_ms(rig, SECOND_MS);
        EXPECT(rig, "+l", UDP(source, 53));
    }
}

static void interfaces_share_one_budget(struct rig *rig)
{
    const struct probe first = rig->probe;
    const enum program other_hook = first.program == PROGRAM_XDP ? PROGRAM_TC : PROGRAM_XDP;
    const struct prefix source = ip("192.0.2.1");

    text_copy(rig->limiter->control->links[0].name, XL_IFNAME_SIZE, "wan");
    text_copy(rig->limiter->control->links[1].name, XL_IFNAME_SIZE, "lan");
    BEGIN(rig, "limit both 3/s port 1\nlimit outside 0/s port 2 on wan\n"
               "limit inside 0/s port 3 on lan\nlimit absent 0/s on eth9");
    EXPECT(rig, "++", UDP(source, 1));
    EXPECT(rig, "l", UDP(source, 2));
    EXPECT(rig, "+", UDP(source, 3));
    ASSERT_OK(probe_open(rig->limiter, (struct probe_options){other_hook, .link = 1}, &rig->probe));
    EXPECT(rig, "+l", UDP(source, 1));
    EXPECT(rig, "+", UDP(source, 2));
    EXPECT(rig, "l", UDP(source, 3));
    probe_close(&rig->probe);
    rig->probe = first;
    EXPECT(rig, "l", UDP(source, 1));
}

ON_BOTH_HOOKS(rules, budgets)
{
    for_each_family(rig, units);
    for_each_family(rig, algorithms);
    keys(rig);
    one_abuser_cannot_drain_a_wider_budget(rig);
    for_each_family(rig, a_refused_packet_is_charged_to_no_rule);
    interfaces_share_one_budget(rig);
}
