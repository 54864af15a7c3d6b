/* The strays guard, and the connections that it must know. */
#include "harness/forged.h"
#include "harness/sent_back.h"
#include "xdplimit/flow.h"

#define WEB    "limit web 1k/s tcp port 80\n"
#define CLOSED WEB "guard strays 0/s\n"

enum {
    OWN_SEQUENCE = 77777,
};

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
    send_out(rig,
             reversed(TCP(client, 80, .tcp_flags = TH_SYN | TH_ACK, .sequence = OWN_SEQUENCE)));
}

static void connect_from(struct rig *rig, struct prefix client)
{
    open_half(rig, client);
    EXPECT(rig, "+", TCP(client, 80, .acknowledgment = OWN_SEQUENCE + 1));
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
    EXPECT(rig, "+", TCP(client, 80));
    wait_ms(rig, 3 * MINUTE_MS);
    EXPECT(rig, "x", TCP(client, 80));

    /* The same ports serve again, even at once. */
    connect_from(rig, client);
    EXPECT(rig, "+", TCP(client, 80, .tcp_flags = TH_RST));
    connect_from(rig, client);
    wait_ms(rig, HOUR_MS);
    EXPECT(rig, "+", TCP(client, 80));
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
    for_each_family(rig, a_blind_ack_completes_no_handshake);
    for_each_family(rig, a_syn_that_is_reset_opens_nothing);
    for_each_family(rig, a_challenge_opens_nothing);
    for_each_family(rig, what_this_side_sends_shows_an_older_connection);
    for_each_family(rig, a_syn_flood_evicts_no_idle_connection);
}
