/* The strays guard, and the connections that it must know. */
#include "harness/forged.h"
#include "harness/sent_back.h"
#include "xdplimit/flow.h"

#define WEB    "limit web 1k/s tcp port 80\n"
#define CLOSED WEB "guard strays 0/s\n"

static void floods_are_held_to_the_rate(struct rig *rig)
{
    static const uint8_t flags[] = {TH_ACK, TH_RST, TH_RST | TH_ACK, TH_SYN | TH_ACK, TH_FIN};

    for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
        unsigned passed = 0;

        BEGIN(rig, WEB "guard strays 50/s");
        for (unsigned sent = 0; sent <= 200; sent++, wait_ms(rig, 5))
            passed += send_frame(rig, TCP(new_source(), 80, .tcp_flags = flags[i])) == PASSED;
        ASSERT_BETWEEN(passed, 99, 100);
        EXPECT(rig, "+", TCP(new_source(), 81, .tcp_flags = flags[i]));
    }
    BEGIN(rig, WEB "guard strays off");
    EXPECT(rig, "+", TCP(new_source(), 80));
    BEGIN(rig, "limit web 1k/s observe\nguard strays 0/s");
    EXPECT(rig, "+", TCP(new_source(), 80));
}

static void open_half(struct rig *rig, struct prefix client)
{
    EXPECT(rig, "+", SYN(client, 80));
    send_out(rig, syn_ack_of(SYN(client, 80)));
}

static void connect_from(struct rig *rig, struct prefix client)
{
    ASSERT_COUNT(shake_hands(rig, SYN(client, 80)), PASSED);
}

/* Connections last for days, and cases share their sources. */
static void begin(struct rig *rig, const char *policy)
{
    wait_ms(rig, 6 * DAY_MS);
    BEGIN(rig, "%s", policy);
}

static void a_connection_lasts_until_it_closes(struct rig *rig, struct prefix client)
{
    begin(rig, CLOSED);
    EXPECT(rig, "x", TCP(client, 80));
    connect_from(rig, client);
    EXPECT(rig, "x", TCP(client, 80, .source_port = CLIENT_PORT + 1));
    for (uint64_t idle_ms = HOUR_MS; idle_ms < 5 * DAY_MS; idle_ms *= 3) {
        wait_ms(rig, idle_ms);
        EXPECT(rig, "+", TCP(client, 80));
    }
    EXPECT(rig, "+", TCP(client, 80, .tcp_flags = TH_FIN | TH_ACK));
    wait_ms(rig, DAY_MS);
    EXPECT(rig, "+", TCP(client, 80));
    send_out(rig, reversed(TCP(client, 80, .tcp_flags = TH_FIN | TH_ACK)));
    /* What the peer goes on sending does not keep it open. */
    for (unsigned i = 0; i < 2; i++, wait_ms(rig, 100 * SECOND_MS))
        EXPECT(rig, "+", TCP(client, 80));
    EXPECT(rig, "x", TCP(client, 80));

    /* The same ports serve again, even at once. */
    connect_from(rig, client);
    EXPECT(rig, "+", TCP(client, 80, .tcp_flags = TH_RST));
    connect_from(rig, client);
    wait_ms(rig, HOUR_MS);
    EXPECT(rig, "+", TCP(client, 80));
}

static void only_this_sides_reset_ends_it(struct rig *rig, struct prefix client)
{
    begin(rig, CLOSED);
    connect_from(rig, client);
    EXPECT(rig, "+", TCP(client, 80, .tcp_flags = TH_RST));
    wait_ms(rig, DAY_MS);
    EXPECT(rig, "+", TCP(client, 80));
    send_out(rig, reversed(TCP(client, 80, .tcp_flags = TH_RST)));
    EXPECT(rig, "+", TCP(client, 80));
    wait_ms(rig, 3 * MINUTE_MS);
    EXPECT(rig, "x", TCP(client, 80));
}

static void a_half_open_socket_shows_no_connection(struct rig *rig, struct prefix client)
{
    begin(rig, CLOSED);
    open_half(rig, client);
    send_out(rig, reversed(TCP(client, 443, .tcp_flags = TH_SYN | TH_ACK, .sequence = 5)));
    send_out(rig, reversed(TCP(client, 80, .sequence = OWN_SEQUENCE + 1)));
    EXPECT(rig, "x", TCP(client, 80));
}

static void an_unanswered_syn_opens_only_a_one_way_path(struct rig *rig, struct prefix client)
{
    const struct frame syn = SYN(client, 80), next = last_of_handshake(syn);

    for (unsigned is_forwarded = 0; is_forwarded < 2; is_forwarded++) {
        begin(rig, CLOSED);
        send_out(rig, reversed(UDP(client, 53, .is_forwarded = is_forwarded)));
        EXPECT(rig, "+", syn);
        EXPECT(rig, "xx", next);
    }
    begin(rig, CLOSED);
    EXPECT(rig, "+", syn);
    EXPECT(rig, "x", TCP(client, 80, .sequence = 5));
    EXPECT(rig, "++", next);
    wait_ms(rig, DAY_MS);
    EXPECT(rig, "+", TCP(client, 80, .sequence = 5));
}

/* The guard has room for two strays in each case. */
static void a_one_way_stream_is_picked_up(struct rig *rig, struct prefix client)
{
    const uint32_t payload = 1000, size = payload + (client.family == XL_IPV4 ? 40 : 60);

    begin(rig, WEB "guard strays 2/h");
    EXPECT(rig, "++x", TCP(client, 80, .sequence = 1, .size = size));
    EXPECT(rig, "+++", TCP(client, 80, .sequence = 1 + payload, .size = size));
    begin(rig, WEB "guard strays 2/h");
    EXPECT(rig, "++x", TCP(client, 80, .sequence = 1));

    /* Not where this side would be seen to answer. */
    begin(rig, WEB "guard strays 2/h");
    send_out(rig, reversed(UDP(client, 53)));
    EXPECT(rig, "++x", TCP(client, 80, .sequence = 1, .size = size));
    EXPECT(rig, "x", TCP(client, 80, .sequence = 1 + payload, .size = size));
}

static void otherwise_decides_only_who_may_start(struct rig *rig, struct prefix client)
{
    static const struct {
        const char *words;
        const char *fates;
    } cases[] = {
        {"1/h", "++"},        {"1/h per total", "++"}, {"1/h not udp", "++"},
        {"1/h ban 1h", "++"}, {"2/h tcp", "++l"},      {"1B/h", "+l"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        begin(rig, WEB);
        connect_from(rig, client);
        apply(rig, "limit rest %s otherwise", cases[i].words);
        if (!strchr(cases[i].fates, 'l'))
            ASSERT_COUNT(send_many(rig, 3, TCP(client, 81)), 1);
        EXPECT(rig, cases[i].fates, TCP(client, 80));
    }
}

static void otherwise_leaves_a_tunnel_that_this_side_uses(struct rig *rig, struct prefix peer)
{
    const struct frame esp = FRAME(peer, .protocol = IPPROTO_ESP);

    begin(rig, "limit rest 0/s otherwise");
    EXPECT(rig, "l", esp);
    send_out(rig, reversed(esp));
    EXPECT(rig, "++", esp);
    EXPECT(rig, "l", FRAME(peer, .protocol = IPPROTO_GRE));
    apply(rig, "limit ipsec 1/h proto 50");
    EXPECT(rig, "+l", esp);
}

static void a_blind_ack_completes_no_handshake(struct rig *rig, struct prefix client)
{
    begin(rig, CLOSED);
    open_half(rig, client);
    for (unsigned bit = 0; bit < 32; bit++)
        EXPECT(rig, "x", TCP(client, 80, .acknowledgment = (OWN_SEQUENCE + 1) ^ 1U << bit));
    EXPECT(rig, "+", TCP(client, 80, .acknowledgment = OWN_SEQUENCE + 1));
}

static void a_syn_that_is_reset_opens_nothing(struct rig *rig, struct prefix client)
{
    begin(rig, CLOSED);
    EXPECT(rig, "+", SYN(client, 80));
    send_out(rig, reversed(TCP(client, 80, .tcp_flags = TH_RST | TH_ACK)));
    EXPECT(rig, "x", TCP(client, 80));
}

/* At TC a challenge leaves through the egress program. */
static void a_challenge_opens_nothing(struct rig *rig, struct prefix client)
{
    struct probe_result result;

    begin(rig, CLOSED "guard syn 0/s");
    for (uint32_t sequence = 1; sequence <= 2; sequence++) {
        EXPECT(rig, "C", SYN(client, 80, .sequence = sequence));
        ASSERT_OK(probe_run(
            &rig->egress,
            &(struct probe_frame){rig->answer, rig->result.answer_size, .now_ms = rig->now_ms},
            &result));
        EXPECT(rig, "x", TCP(client, 80));
    }
}

static void what_this_side_sends_shows_an_older_connection(struct rig *rig, struct prefix client)
{
    begin(rig, CLOSED);
    send_out(rig, reversed(TCP(client, 80)));
    EXPECT(rig, "+", TCP(client, 80));
    send_out(rig, reversed(TCP(client, 80)));
    wait_ms(rig, DAY_MS);
    EXPECT(rig, "+", TCP(client, 80));
}

static void a_syn_flood_evicts_no_idle_connection(struct rig *rig, struct prefix client)
{
    const unsigned places = rig->limiter->control->geometry.flow_buckets * XL_FLOW_WAYS;

    begin(rig, CLOSED "guard syn off\nguard newcomers off");
    connect_from(rig, client);
    wait_ms(rig, 5 * HOUR_MS);
    for (unsigned i = 0; i < scaled(3 * places, 100); i++)
        open_half(rig, new_source());
    EXPECT(rig, "+", TCP(client, 80));
}

ON_BOTH_HOOKS(strays, are_of_no_connection, .sources = 1024)
{
    floods_are_held_to_the_rate(rig);
    for_each_family(rig, a_connection_lasts_until_it_closes);
    for_each_family(rig, only_this_sides_reset_ends_it);
    for_each_family(rig, a_half_open_socket_shows_no_connection);
    for_each_family(rig, an_unanswered_syn_opens_only_a_one_way_path);
    for_each_family(rig, a_one_way_stream_is_picked_up);
    for_each_family(rig, otherwise_decides_only_who_may_start);
    for_each_family(rig, otherwise_leaves_a_tunnel_that_this_side_uses);
    for_each_family(rig, a_blind_ack_completes_no_handshake);
    for_each_family(rig, a_syn_that_is_reset_opens_nothing);
    for_each_family(rig, a_challenge_opens_nothing);
    for_each_family(rig, what_this_side_sends_shows_an_older_connection);
    for_each_family(rig, a_syn_flood_evicts_no_idle_connection);
}
