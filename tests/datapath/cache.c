/*
 * Each CPU caches refusals. So each case keeps to one CPU and one time, and lets a source's refusal
 * be cached before it sends what must not share that fate.
 */
#include "harness/rig.h"

enum {
    OTHER_PORTS = 200,
    RESETS_A_SECOND = 1000,
};

static struct prefix neighbour_of(struct prefix source)
{
    return ip(source.family == XL_IPV4 ? "192.0.2.200" : "2001:db8:200::1");
}

static const char *own_address(struct prefix source)
{
    return source.family == XL_IPV4 ? "198.51.100.7" : "2001:db8:7::7";
}

static void kinds_are_told_apart(struct rig *rig, struct prefix source)
{
    BEGIN(rig, "limit syn 1/s connections\nlimit dns 1/s udp port 53");
    EXPECT(rig, "+lll", UDP(source, 53));
    EXPECT(rig, "+", TCP(source, 53));
    for (unsigned port = 54; port < 54 + OTHER_PORTS; port++) {
        EXPECT(rig, "l", UDP(source, 53));
        EXPECT(rig, "+", UDP(source, port));
    }
    EXPECT(rig, "+lll", SYN(source, 80));
    EXPECT(rig, "+", TCP(source, 80));
    EXPECT(rig, "+", UDP(source, 80));
}

static void families_are_told_apart(struct rig *rig)
{
    BEGIN(rig, "limit dns 1/s udp port 53");
    EXPECT(rig, "+lll", UDP(ip("32.1.13.184"), 53));

    /* The same first 64 bits. */
    EXPECT(rig, "+lll", UDP(ip("2001:db8::1"), 53));
}

static void both_ends_still_count(struct rig *rig, struct prefix source)
{
    BEGIN(rig, "limit dns 1/s udp not sport 123");
    EXPECT(rig, "+lll", UDP(source, 53));
    EXPECT(rig, "+", UDP(source, 53, .source_port = 123));

    BEGIN(rig, "limit dns 1/s udp port 53 to %s", own_address(source));
    EXPECT(rig, "+lll", UDP(source, 53, .to = own_address(source)));
    EXPECT(rig, "+", UDP(source, 53));

    BEGIN(rig, "limit time 2/s sport 123\nlimit rest 1/s otherwise");
    EXPECT(rig, "+lll", UDP(source, 53));
    EXPECT(rig, "++ll", UDP(source, 53, .source_port = 123));
    cr_assert_str_eq(refuser(rig), "time");
}

/* All these sources share one key, and so one cached refusal. */
static void lists_still_count(struct rig *rig)
{
    BEGIN(rig, "allow 192.0.2.2\ndeny 192.0.2.3\nlimit net 1/s per /24");
    EXPECT(rig, "+lll", UDP(ip("192.0.2.1"), 53));
    EXPECT(rig, "+", UDP(ip("192.0.2.2"), 53));
    EXPECT(rig, "d", UDP(ip("192.0.2.3"), 53));

    BEGIN(rig, "limit net 1/s not from 192.0.2.2 per /24");
    EXPECT(rig, "+lll", UDP(ip("192.0.2.1"), 53));
    EXPECT(rig, "+", UDP(ip("192.0.2.2"), 53));
}

static void bans_hold_at_once(struct rig *rig, struct prefix source)
{
    const struct prefix other = neighbour_of(source);

    BEGIN(rig, "limit dns 100/s udp\nlimit ssh 1/s port 22 ban 1s all");
    EXPECT(rig, "+++", UDP(source, 53));
    EXPECT(rig, "+++", UDP(other, 53));
    EXPECT(rig, "+lb", SYN(source, 22));
    EXPECT(rig, "b", UDP(source, 53));
    EXPECT(rig, "+", UDP(other, 53));
    ban(rig, other, SECOND_MS);
    EXPECT(rig, "b", UDP(other, 53));
}

static void a_ban_of_one_address_spares_its_network(struct rig *rig)
{
    BEGIN(rig, "limit dns 100/s udp");
    ban(rig, ip("2001:db8::2/128"), SECOND_MS);
    EXPECT(rig, "+++", UDP(ip("2001:db8::1"), 53));
    EXPECT(rig, "b", UDP(ip("2001:db8::2"), 53));
}

static void changes_hold_at_once(struct rig *rig, struct prefix source)
{
    BEGIN(rig, "limit dns 100/s udp port 53");
    EXPECT(rig, "+++", UDP(source, 53));
    apply(rig, "limit dns 4/s udp port 53");
    EXPECT(rig, "+lll", UDP(source, 53));
    unban(rig, source.family == XL_IPV4 ? source : ip("2001:db8:1:2::/64"));
    EXPECT(rig, "+++", UDP(source, 53));
    apply(rig, "limit dns 4/s udp port 54");
    EXPECT(rig, "+++", UDP(source, 53));
}

static void a_narrower_rule_still_refuses_first(struct rig *rig, struct prefix source)
{
    BEGIN(rig, "limit one 3/s ban 1h\nlimit dns 1/s port 53 per total");
    EXPECT(rig, "+lll", UDP(source, 53));
    EXPECT(rig, "++", UDP(source, 54));
    EXPECT(rig, "lb", UDP(source, 53));
}

static void exemptions_hold(struct rig *rig, struct prefix source)
{
    const uint16_t client = source.family == XL_IPV4 ? 68 : 546;
    const uint16_t server = source.family == XL_IPV4 ? 67 : 547;

    BEGIN(rig, "limit all 1/s");
    EXPECT(rig, "+lll", UDP(source, client));
    EXPECT(rig, "+", UDP(source, client, .source_port = server));
    EXPECT(rig, "lll", UDP(source, 53));
    EXPECT(rig, "+", UDP(source, 53, .is_reply = true));
}

static void an_observing_rule_sees_each_packet(struct rig *rig, struct prefix source)
{
    BEGIN(rig, "limit real 100/s\nlimit trial%d 2/s observe", source.family);
    EXPECT(rig, "++++++", UDP(source, 53));
    ASSERT_COUNT(counters_of(rig, source.family ? "trial1" : "trial0").observed.packets, 4);
}

static void each_refusal_brings_its_reset_or_strike(struct rig *rig, struct prefix source)
{
    BEGIN(rig, "limit web 1/s reject");
    EXPECT(rig, "+", SYN(source, 80));
    for (unsigned i = 0; i < RESETS_A_SECOND; i++)
        EXPECT(rig, "R", SYN(source, 80));
    EXPECT(rig, "lll", SYN(source, 80));

    BEGIN(rig, "limit dns 1/s ban 1s after 5");
    EXPECT(rig, "+lllllb", UDP(source, 53));
}

ON_BOTH_HOOKS(cache, repeats_only_refusals_that_still_hold)
{
    MUST(pin_to_cpu(0));
    for_each_family(rig, kinds_are_told_apart);
    families_are_told_apart(rig);
    for_each_family(rig, both_ends_still_count);
    lists_still_count(rig);
    for_each_family(rig, bans_hold_at_once);
    a_ban_of_one_address_spares_its_network(rig);
    for_each_family(rig, changes_hold_at_once);
    for_each_family(rig, a_narrower_rule_still_refuses_first);
    for_each_family(rig, exemptions_hold);
    for_each_family(rig, an_observing_rule_sees_each_packet);
    for_each_family(rig, each_refusal_brings_its_reset_or_strike);
}
