/* Control traffic: what rules must not hold, and a guard does. */
#include "harness/rig.h"

enum {
    FLOOD_SOURCES = 1024,
    RATE = 100,
    TOTAL = 4 * RATE,
};

#define GUARDED "limit all 0/s\nguard control 100/s"

static void expect_control_traffic(struct rig *rig, const char *fate)
{
    static const uint8_t errors[] = {3, 11, 12};
    const struct prefix router = ip("192.0.2.1"), router6 = ip("2001:db8::1"), link = ip("fe80::1");

    for (size_t i = 0; i < ARRAY_SIZE(errors); i++)
        EXPECT(rig, fate, ICMP(router, errors[i]));
    for (uint8_t type = 1; type <= 4; type++)
        EXPECT(rig, fate, ICMP(router6, type));
    for (uint8_t type = 130; type <= 132; type++)
        EXPECT(rig, fate, ICMP(link, type, .hop_limit = 1, .options = 1));
    for (uint8_t type = 133; type <= 137; type++)
        EXPECT(rig, fate, ICMP(type % 2 ? router6 : link, type, .hop_limit = 255));
    EXPECT(rig, fate, ICMP(ip("::"), 135, .hop_limit = 255));
    EXPECT(rig, fate, ICMP(ip("::"), 143, .hop_limit = 1, .options = 1));
    EXPECT(rig, fate, FRAME(router, .protocol = IPPROTO_IGMP, .hop_limit = 1, .options = 1));
    EXPECT(rig, fate, UDP(router, 68, .source_port = 67));
    EXPECT(rig, fate, UDP(link, 546, .source_port = 547));
}

static void expect_lookalikes(struct rig *rig, const char *fate)
{
    const struct prefix far = ip("192.0.2.1"), far6 = ip("2001:db8::1");

    EXPECT(rig, fate, PING(far));
    EXPECT(rig, fate, PING(far6));
    EXPECT(rig, fate, ICMP(far, 5));
    EXPECT(rig, fate, ICMP(far, 135, .hop_limit = 255));
    EXPECT(rig, fate, ICMP(far, 3, .fragment = LATER_FRAGMENT));
    EXPECT(rig, fate, ICMP(far6, 11));
    EXPECT(rig, fate, ICMP(far6, 135, .hop_limit = 254));
    EXPECT(rig, fate, ICMP(far6, 130, .hop_limit = 1));
    EXPECT(rig, fate, FRAME(far, .protocol = IPPROTO_IGMP));
    EXPECT(rig, fate, UDP(far, 53, .source_port = 67));
    EXPECT(rig, fate, UDP(far, 68));
    EXPECT(rig, fate, UDP(far6, 546));
    EXPECT(rig, fate, TCP(far, 68, .source_port = 67));
}

static void control_traffic_skips_rules_and_bans(struct rig *rig)
{
    BEGIN(rig, "limit all 0/s");
    expect_control_traffic(rig, "++");
    expect_lookalikes(rig, "l");
    ban(rig, ip("0.0.0.0/0"), HOUR_MS);
    ban(rig, ip("::/0"), HOUR_MS);
    expect_control_traffic(rig, "++");
    expect_lookalikes(rig, "b");
    apply(rig, "deny 0.0.0.0/0 ::/0");
    expect_control_traffic(rig, "d");
}

static void the_control_guard_holds_each_source(struct rig *rig, struct prefix source)
{
    BEGIN(rig, "limit all 0/s");
    ASSERT_COUNT(send_many(rig, 1100, ICMP(source, 3)), 1000);
    EXPECT(rig, "c", ICMP(source, 3));
    EXPECT(rig, "+", ICMP(nth_source(source.family, 1), 3));
    wait_ms(rig, 2);
    EXPECT(rig, "++c", ICMP(source, 3));
    apply(rig, "limit all 0/s\nguard control off");
    EXPECT(rig, "+++", ICMP(source, 3));

    BEGIN(rig, "limit web 0/s tcp\nlimit watch 0/s observe\nguard control 2/s");
    EXPECT(rig, "+++++", ICMP(source, 3));
    ban(rig, source, HOUR_MS);
    EXPECT(rig, "++c", ICMP(source, 3));
}

static void a_noisy_neighbour_does_not_silence_the_router(struct rig *rig)
{
    BEGIN(rig, "limit all 0/s\nguard control 2/s");
    EXPECT(rig, "++c", ICMP(ip("fe80::bad"), 135, .hop_limit = 255));
    EXPECT(rig, "++c", ICMP(ip("fe80::1"), 134, .hop_limit = 255));
}

static struct frame dhcp_reply(struct prefix server)
{
    return server.family == XL_IPV4 ? UDP(server, 68, .source_port = 67)
                                    : UDP(server, 546, .source_port = 547);
}

static unsigned flood_with(struct rig *rig, struct frame frame, unsigned count)
{
    const struct prefix first = frame.from;
    unsigned passed = 0;

    for (unsigned i = 0; i < count; i++) {
        frame.from = nth_source(first.family, i % FLOOD_SOURCES);
        if (xl_scope_of(first.family, first.address.high) == XL_SCOPE_LINK_LOCAL)
            frame.from.address =
                (struct xl_address){first.address.high, 0x1000 + i % FLOOD_SOURCES};
        passed += send_frame(rig, frame) == PASSED;
    }
    return passed;
}

static void many_sources_share_one_total(struct rig *rig, struct prefix source)
{
    const struct frame floods[] = {ICMP(source, 3), dhcp_reply(source)};

    for (size_t i = 0; i < ARRAY_SIZE(floods); i++) {
        BEGIN(rig, "limit all 100/s per total");
        if (!is_emulated()) {
            ASSERT_COUNT(flood_with(rig, floods[i], 5 * FLOOD_SOURCES), 4000);
            wait_ms(rig, 100);
            ASSERT_COUNT(flood_with(rig, floods[i], FLOOD_SOURCES), 400);
        }
        BEGIN(rig, "guard control 100/s");
        ban(rig, prefix_widen(source, 0), HOUR_MS);
        ASSERT_COUNT(flood_with(rig, floods[i], TOTAL + 50), TOTAL);
        EXPECT(rig, "c", floods[i]);
    }
}

/* As routers send it: with the IP header, and 8 bytes of what follows. Valid until the next call.
 */
static struct frame error_about(struct prefix router, struct frame sent)
{
    static struct wire quoted;
    const bool is_ipv4 = router.family == XL_IPV4;

    sent.size = 1500;
    frame_build(&sent, false, &quoted);
    return ICMP(router, is_ipv4 ? 3 : 2, .icmp_code = is_ipv4 ? 4 : 0, .payload = quoted.bytes,
                .payload_size = (is_ipv4 ? 20 : 40) + 8);
}

static void a_flood_costs_no_path_mtu(struct rig *rig, struct prefix peer)
{
    const struct prefix router = nth_source(peer.family, 1);
    const struct frame own[] = {
        reversed(SYN(peer, 50000, .source_port = 443)),
        reversed(TCP(peer, 80)),
        reversed(UDP(peer, 50000, .source_port = 443)),
        reversed(PING(peer)),
    };
    const struct frame to_another = reversed(SYN(router, 50000, .source_port = 443));

    BEGIN(rig, GUARDED);
    flood_with(rig, ICMP(peer, 3), TOTAL);
    for (size_t i = 0; i < ARRAY_SIZE(own); i++) {
        EXPECT(rig, "c", error_about(router, own[i]));
        send_out(rig, own[i]);
        EXPECT(rig, "++", error_about(router, own[i]));
    }

    /* A peer that forges errors about its own connection spends only its own share. */
    ASSERT_COUNT(flood_with(rig, error_about(router, own[0]), TOTAL), RATE - 2 * ARRAY_SIZE(own));
    send_out(rig, to_another);
    EXPECT(rig, "+", error_about(router, to_another));
}

static void a_flood_costs_no_lease(struct rig *rig, struct prefix server)
{
    /* The transaction is bytes 4 to 7 in DHCP, and 1 to 3 in DHCPv6. The rest differs. */
    static const uint8_t messages[XL_FAMILIES][3][8] = {
        {{1, 1, 6, 0, 9, 8, 7, 6}, {2, 1, 6, 1, 9, 8, 7, 6}, {2, 1, 6, 1, 9, 8, 7, 5}},
        {{5, 9, 8, 7, 0, 1}, {7, 9, 8, 7, 0, 2}, {7, 9, 8, 6, 0, 2}},
    };
    struct frame reply = dhcp_reply(server), request = reversed(reply);

    request.to_address = ip(server.family == XL_IPV4 ? "255.255.255.255" : "ff02::1:2");
    request.payload = messages[server.family][0];
    reply.payload = messages[server.family][1];
    request.payload_size = reply.payload_size = sizeof(messages[0][0]);

    BEGIN(rig, GUARDED);
    flood_with(rig, reply, TOTAL);
    EXPECT(rig, "c", reply);
    send_out(rig, request);
    EXPECT(rig, "++", reply);
    reply.payload = messages[server.family][2];
    EXPECT(rig, "c", reply);
}

static void a_flood_costs_no_neighbour(struct rig *rig)
{
    static const uint8_t target[16] = {0xfe, 0x80, [15] = 1};
    const struct prefix router = ip("fe80::1"), far = ip("192.0.2.1");
    const struct frame igmp = FRAME(far, .protocol = IPPROTO_IGMP, .hop_limit = 1);

    BEGIN(rig, GUARDED);
    ASSERT_COUNT(flood_with(rig, igmp, TOTAL + 50), TOTAL);
    ASSERT_COUNT(flood_with(rig, ICMP(ip("2001:db8::1"), 2), 50), 0);
    EXPECT(rig, "+", ICMP(router, 135, .hop_limit = 255));
    EXPECT(rig, "+", FRAME(far, .to = "224.0.0.1", .protocol = IPPROTO_IGMP, .hop_limit = 1));

    /* From the link itself, it leaves the answers to this host's own questions. */
    ASSERT_COUNT(flood_with(rig, ICMP(router, 136, .hop_limit = 255), TOTAL + 50), TOTAL - 2);
    EXPECT(rig, "c", ICMP(router, 136, .hop_limit = 255));
    send_out(rig, ICMP(ip("fe80::2"), 135, .to = "ff02::1:ff00:1", .hop_limit = 255,
                       .payload = target, .payload_size = sizeof(target)));
    EXPECT(rig, "+", ICMP(router, 136, .hop_limit = 255));
    EXPECT(rig, "c", ICMP(ip("fe80::3"), 136, .hop_limit = 255));
}

ON_BOTH_HOOKS(control, is_exempt_but_bounded)
{
    control_traffic_skips_rules_and_bans(rig);
    for_each_family(rig, the_control_guard_holds_each_source);
    a_noisy_neighbour_does_not_silence_the_router(rig);
    for_each_family(rig, many_sources_share_one_total);
    for_each_family(rig, a_flood_costs_no_path_mtu);
    for_each_family(rig, a_flood_costs_no_lease);
    a_flood_costs_no_neighbour(rig);
}
