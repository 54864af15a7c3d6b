/* Which packets are replies, from what the egress program has seen. */
#include "harness/forged.h"
#include "harness/sent_back.h"
#include "xdplimit/flow.h"

#define CLOSED "limit all 0/s"

enum {
    OWN_PORT = 50000,
    SOURCES = 1024,
};

static void only_the_very_flow_is_a_reply(struct rig *rig, struct prefix peer)
{
    const char *other_address = peer.family == XL_IPV4 ? "203.0.113.2" : "2001:db8:ffff::2";
    const struct frame answer = TCP(peer, OWN_PORT, .source_port = 443);

    BEGIN(rig, CLOSED);
    ban(rig, peer, HOUR_MS);
    EXPECT(rig, "b", answer);
    send_out(rig, reversed(SYN(peer, OWN_PORT, .source_port = 443)));
    EXPECT(rig, "+", TCP(peer, OWN_PORT, .source_port = 443, .tcp_flags = TH_SYN | TH_ACK));
    EXPECT(rig, "++", answer);
    EXPECT(rig, "b", SYN(peer, OWN_PORT, .source_port = 443));
    EXPECT(rig, "b", UDP(peer, OWN_PORT, .source_port = 443));
    EXPECT(rig, "b", TCP(peer, OWN_PORT, .source_port = 444));
    EXPECT(rig, "b", TCP(peer, OWN_PORT + 1, .source_port = 443));
    EXPECT(rig, "b", TCP(peer, OWN_PORT, .source_port = 443, .to = other_address));
    EXPECT(rig, "l", TCP(nth_source(peer.family, 1), OWN_PORT, .source_port = 443));
    apply(rig, CLOSED "\nlimit downloads 2/s replies");
    EXPECT(rig, "++l", answer);
}

static void tcp_lasts_days_until_it_closes(struct rig *rig, struct prefix peer)
{
    const struct frame answer = TCP(peer, OWN_PORT, .source_port = 22);
    const struct frame syn = reversed(SYN(peer, OWN_PORT, .source_port = 22));

    BEGIN(rig, CLOSED);
    send_out(rig, syn);
    wait_ms(rig, 3 * MINUTE_MS);
    EXPECT(rig, "l", answer);
    send_out(rig, syn);
    for (unsigned i = 0; i < 30; i++) {
        EXPECT(rig, "+", answer);
        wait_ms(rig, 5 * DAY_MS);
    }
    send_out(rig, reversed(TCP(peer, OWN_PORT, .source_port = 22, .tcp_flags = TH_FIN | TH_ACK)));
    wait_ms(rig, DAY_MS);
    EXPECT(rig, "+", TCP(peer, OWN_PORT, .source_port = 22, .tcp_flags = TH_RST));
    wait_ms(rig, DAY_MS);
    EXPECT(rig, "+", TCP(peer, OWN_PORT, .source_port = 22, .tcp_flags = TH_FIN | TH_ACK));
    EXPECT(rig, "+", answer);
    wait_ms(rig, 3 * MINUTE_MS);
    EXPECT(rig, "l", answer);
}

static void both_sides_may_open_at_once(struct rig *rig, struct prefix peer)
{
    const struct frame syn = SYN(peer, OWN_PORT + 2, .source_port = 179);

    BEGIN(rig, "limit all 1/h");
    send_out(rig, reversed(syn));
    EXPECT(rig, "+", syn);
    send_out(rig, syn_ack_of(syn));
    EXPECT(rig, "+++", last_of_handshake(syn));
}

static void a_lapsed_flow_is_this_sides_again_once_it_answers(struct rig *rig, struct prefix peer)
{
    const struct frame packet = UDP(peer, OWN_PORT, .source_port = 51820);

    BEGIN(rig, "limit all 1/h");
    send_out(rig, reversed(packet));
    wait_ms(rig, HOUR_MS);
    EXPECT(rig, "+l", packet);
    send_out(rig, reversed(packet));
    EXPECT(rig, "+++", packet);
}

/* The egress program sees a guest's address, and the peer the host's. */
static void a_translated_flow_is_known_by_its_answer(struct rig *rig, struct prefix peer)
{
    const struct prefix guest = nth_source(peer.family, 1), other = nth_source(peer.family, 2);
    struct frame syn_ack = TCP(peer, OWN_PORT + 99, .source_port = 443, .acknowledgment = 7,
                               .tcp_flags = TH_SYN | TH_ACK);

    BEGIN(rig, CLOSED);
    send_out(rig, reversed(UDP(peer, 1)));
    send_out(rig, SYN(guest, 443, .to_address = peer, .sequence = 7, .is_forwarded = true));
    EXPECT(rig, "l", syn_ack);
    syn_ack.acknowledgment++;
    EXPECT(rig, "+", syn_ack);
    EXPECT(rig, "++", TCP(peer, OWN_PORT + 99, .source_port = 443));
    syn_ack.port++;
    EXPECT(rig, "l", syn_ack);

    send_out(rig, UDP(guest, 443, .to_address = peer, .is_forwarded = true));
    EXPECT(rig, "l", UDP(peer, CLIENT_PORT, .source_port = 443, .to_address = other));
    EXPECT(rig, "l", UDP(peer, CLIENT_PORT + 1, .source_port = 443));
    EXPECT(rig, "++", UDP(peer, CLIENT_PORT, .source_port = 443));
}

static void udp_and_pings_last_two_minutes(struct rig *rig, struct prefix peer)
{
    const struct frame answer = UDP(peer, 123, .source_port = 123);
    const struct frame echo = ICMP(peer, peer.family == XL_IPV4 ? 0 : 129);

    BEGIN(rig, CLOSED);
    send_out(rig, reversed(echo));
    EXPECT(rig, "l", echo);
    send_out(rig, reversed(answer));
    send_out(rig, reversed(PING(peer)));
    wait_ms(rig, 2 * MINUTE_MS);
    EXPECT(rig, "+", answer);
    EXPECT(rig, "+", echo);
    EXPECT(rig, "l", PING(peer));
    wait_ms(rig, 2 * MINUTE_MS + 5 * SECOND_MS);
    EXPECT(rig, "l", answer);
    EXPECT(rig, "l", echo);
}

static void a_server_that_answers_opens_no_flow(struct rig *rig, struct prefix client)
{
    const struct frame sent[] = {UDP(client, 5201), TCP(client, 5201)};

    for (size_t i = 0; i < ARRAY_SIZE(sent); i++) {
        struct frame opening = sent[i], answer = reversed(sent[i]);

        opening.tcp_flags = TH_SYN;
        answer.tcp_flags = TH_SYN | TH_ACK;
        BEGIN(rig, "limit all 100/s");
        EXPECT(rig, "+", opening);
        send_out(rig, answer);
        send_out(rig, reversed(sent[i]));
        ASSERT_COUNT(send_many(rig, scaled(3000, 150), sent[i]), 99);
        ban(rig, client, HOUR_MS);
        EXPECT(rig, "b", sent[i]);
    }
}

static void a_connection_from_outside_takes_over_the_ports(struct rig *rig, struct prefix peer)
{
    BEGIN(rig, CLOSED);
    send_out(rig, reversed(SYN(peer, 179, .source_port = 179)));
    EXPECT(rig, "+", TCP(peer, 179, .source_port = 179));
    send_out(rig, reversed(TCP(peer, 179, .source_port = 179, .tcp_flags = TH_SYN | TH_ACK)));
    EXPECT(rig, "l", TCP(peer, 179, .source_port = 179));
}

/* Three times as many flows as there are places for those from outside. */
static void a_flood_at_its_port_loses_no_reply(struct rig *rig)
{
    const struct frame answer = UDP(ip("192.0.2.1"), 53, .source_port = 53);
    const struct frame later = UDP(ip("192.0.2.2"), OWN_PORT, .source_port = 53);
    const unsigned places = rig->limiter->control->geometry.flow_buckets * XL_FLOW_WAYS;

    BEGIN(rig, "limit dns 0/s sport 53");
    send_out(rig, reversed(answer));
    flood(rig, 3, scaled(places, 100));
    send_out(rig, reversed(later));
    EXPECT(rig, "+", answer);
    EXPECT(rig, "+", later);
}

static void the_newcomers_guard_spares_open_connections(struct rig *rig)
{
    const struct prefix client = new_source(), server = new_source();

    BEGIN(rig, "limit all 9/s replies\nguard newcomers 1/h");
    exhaust_guard(rig);
    send_out(rig, reversed(TCP(client, 22)));
    send_out(rig, reversed(UDP(server, OWN_PORT)));
    EXPECT(rig, "+", TCP(client, 22));
    EXPECT(rig, "+", UDP(server, OWN_PORT));
}

ON_BOTH_HOOKS(replies, are_of_flows_that_this_side_opened, .sources = SOURCES)
{
    for_each_family(rig, only_the_very_flow_is_a_reply);
    for_each_family(rig, tcp_lasts_days_until_it_closes);
    for_each_family(rig, both_sides_may_open_at_once);
    for_each_family(rig, a_lapsed_flow_is_this_sides_again_once_it_answers);
    for_each_family(rig, a_translated_flow_is_known_by_its_answer);
    for_each_family(rig, udp_and_pings_last_two_minutes);
    for_each_family(rig, a_server_that_answers_opens_no_flow);
    for_each_family(rig, a_connection_from_outside_takes_over_the_ports);
    a_flood_at_its_port_loses_no_reply(rig);
    the_newcomers_guard_spares_open_connections(rig);
}
