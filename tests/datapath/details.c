/* Flags, length, TTL, ICMP type, payload, fragments, exceptions and scoped allows. */
#include "harness/rig.h"

#define QUERY      "\xff\xff\xff\xffTSource Engine Query"
#define DATA(text) .payload = (text), .payload_size = sizeof(text) - 1

static void fields(struct rig *rig, struct prefix source)
{
    apply(rig, "limit a 0/s flags syn,fin not flags ack,rst");
    EXPECT(rig, "l", TCP(source, 80, .tcp_flags = TH_SYN | TH_FIN | TH_URG));
    EXPECT(rig, "+", TCP(source, 80, .tcp_flags = TH_SYN | TH_FIN | TH_RST));
    EXPECT(rig, "+", SYN(source, 80));
    EXPECT(rig, "+", UDP(source, 80));

    apply(rig, "limit a 0/s length 100,513- not ttl 6-");
    EXPECT(rig, "l", UDP(source, 53, .size = 100, .hop_limit = 5));
    EXPECT(rig, "l", UDP(source, 53, .size = 513, .hop_limit = 1));
    EXPECT(rig, "+", UDP(source, 53, .size = 512, .hop_limit = 1));
    EXPECT(rig, "+", UDP(source, 53, .size = 513, .hop_limit = 6));

    apply(rig, "limit a 0/s icmp type echo-request,13");
    EXPECT(rig, "l", PING(source));
    EXPECT(rig, "l", ICMP(source, 13));
    EXPECT(rig, "+", ICMP(source, source.family == XL_IPV4 ? 128 : 8));

    apply(rig, "limit a 0/s payload ff54 at 3\nlimit b 0/s port 9 payload 0000 at 62");
    EXPECT(rig, "l", UDP(source, 1, DATA(QUERY), .options = 2, .tags = 1));
    EXPECT(rig, "l", TCP(source, 1, DATA("\xff\xff\xff\xffT")));
    EXPECT(rig, "+", UDP(source, 1, DATA("\xff\xff\xff\xffU")));
    EXPECT(rig, "+", UDP(source, 1, DATA("\xff\xff\xff\xff")));
    EXPECT(rig, "l", UDP(source, 9, .size = source.family == XL_IPV4 ? 92 : 112));
    EXPECT(rig, "+", UDP(source, 9, .size = source.family == XL_IPV4 ? 91 : 111, .padding = 9));
}

static void assert_no_gain(struct rig *rig, const char *words, struct frame frame)
{
    apply(rig, "limit a 0/s %s", words);
    EXPECT(rig, "l", frame);
    apply(rig, "limit a 1k/s %s\nlimit rest 0/s otherwise", words);
    EXPECT(rig, "l", frame);
    apply(rig, "allow %s\nlimit a 0/s", words);
    EXPECT(rig, "l", frame);
}

static void hidden_fields(struct rig *rig, struct prefix source)
{
    const struct frame cut = TCP(source, 80, .cut = 8);
    const struct frame first = UDP(source, 1, .fragment = FIRST_FRAGMENT, .size = 80);

    assert_no_gain(rig, "flags ack", cut);
    assert_no_gain(rig, "not flags syn", cut);
    assert_no_gain(rig, "payload ff", cut);
    assert_no_gain(rig, "port 80", cut);
    assert_no_gain(rig, "icmp type 13", ICMP(source, 13, .cut = 7));
    assert_no_gain(rig, "payload ff at 60", first);
    assert_no_gain(rig, "length 513-", first);
    assert_no_gain(rig, "length 0-512", first);
}

static void fragments(struct rig *rig, struct prefix source)
{
    /* In a fragment, the bytes include the UDP header. */
    const struct frame query = UDP(source, 0, .fragment = FIRST_FRAGMENT, .datagram = 1,
                                   .size = 1500, DATA("\x9c\x40\x00\x35\x07\x00\x00\x00" QUERY));
    const struct frame other =
        UDP(source, 53, .fragment = FIRST_FRAGMENT, .datagram = 2, .size = 1500);
    const struct frame rest_of_query =
        UDP(source, 0, .fragment = LATER_FRAGMENT, .datagram = 1, .size = 100);
    const struct frame rest_of_other =
        UDP(source, 0, .fragment = LATER_FRAGMENT, .datagram = 2, .size = 100);

    BEGIN(rig, "limit a 0/s fragment");
    EXPECT(rig, "l", rest_of_query);
    EXPECT(rig, "l", other);
    EXPECT(rig, "+", UDP(source, 53));

    BEGIN(rig, "allow payload ffffffff54 length 513-\nlimit a 0/s");
    EXPECT(rig, "+", query);
    EXPECT(rig, "l", other);
    /* This ends all cached refusals, but the first fragment's match still holds. */
    unban(rig, source);
    EXPECT(rig, "+", rest_of_query);
    EXPECT(rig, "l", rest_of_other);

    BEGIN(rig, "limit a 1/s payload ffffffff54\nlimit b 1MB/s payload ffffffff54");
    EXPECT(rig, "+", query);
    EXPECT(rig, "+", other);
    EXPECT(rig, "+", rest_of_query);
    ASSERT_COUNT(rig->result.seen.verdict.rules, bit_of(rig, "b"));
    EXPECT(rig, "+", rest_of_other);
    ASSERT_COUNT(rig->result.seen.verdict.rules, 0);
}

static void addresses(struct rig *rig)
{
    apply(rig, "tier a 192.0.2.0/24\ntier b 192.0.2.128/25\ntier web 203.0.113.1\n"
               "limit x 0/s from @a not from @b to @web");
    EXPECT(rig, "l", UDP(ip("192.0.2.1"), 1));
    EXPECT(rig, "+", UDP(ip("192.0.2.129"), 1));
    EXPECT(rig, "+", UDP(ip("198.51.100.1"), 1));
    EXPECT(rig, "+", UDP(ip("192.0.2.1"), 1, .to = "203.0.113.2"));

    apply(rig, "allow 192.0.2.53 tcp port 53\ndeny 192.0.2.0/24");
    EXPECT(rig, "+", SYN(ip("192.0.2.53"), 53));
    EXPECT(rig, "d", UDP(ip("192.0.2.53"), 53));
    EXPECT(rig, "d", SYN(ip("192.0.2.54"), 53));
}

ON_BOTH_HOOKS(details, match_as_written)
{
    for_each_family(rig, fields);
    for_each_family(rig, hidden_fields);
    for_each_family(rig, fragments);
    addresses(rig);
}

static void merged_packets(struct rig *rig)
{
    const struct frame merged =
        UDP(ip("192.0.2.1"), 1, DATA("aaaabbbbcccc"), .segment_size = 4, .segments = 3);

    apply(rig, "limit a 0/s length 32");
    EXPECT(rig, "l", merged);
    apply(rig, "limit a 0/s length 33-\nlimit b 0/s payload 6162 at 3");
    EXPECT(rig, "+", merged);
    apply(rig, "limit a 0/s payload 63636363");
    EXPECT(rig, "l", merged);
    apply(rig, "allow payload 61\nlimit a 0/s");
    EXPECT(rig, "l", merged);
    EXPECT(rig, "+", UDP(ip("192.0.2.1"), 1, DATA("abcdaxyz"), .segment_size = 4, .segments = 2));
}

Test(details, go_by_the_segments_of_a_merged_packet)
{
    rig_run(PROGRAM_TC, (struct rig_options){0}, merged_packets);
}
