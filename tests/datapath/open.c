/* Rules on open connections. No socket is here, so these are followed as a router's are. */
#include "kernel/state/open.h"
#include "harness/sent_back.h"
#include "model/random.h"

#define CAP(count) "limit cap " #count " open tcp port 80"

enum {
    NEXT = SEQUENCE + 1,
    OWN_NEXT = OWN_SEQUENCE + 1,
    HEADERS_ROOM = 100, /* an IP packet of this size has data, in either family */
};

static struct frame syn_from(struct prefix client, uint16_t number)
{
    return SYN(client, 80, .source_port = 1024 + number);
}

/* `used` and `seen` are how far each side has got past its SYN. */
static struct frame from_peer(struct frame syn, uint8_t flags, uint32_t used, uint32_t seen)
{
    syn.tcp_flags = flags;
    syn.sequence = NEXT + used;
    syn.acknowledgment = OWN_NEXT + seen;
    return syn;
}

static struct frame from_here(struct frame syn, uint8_t flags, uint32_t used, uint32_t seen)
{
    syn = reversed(syn);
    syn.tcp_flags = flags;
    syn.sequence = OWN_NEXT + used;
    syn.acknowledgment = NEXT + seen;
    return syn;
}

static uint32_t count_of(const struct rig *rig, const char *name, struct prefix client)
{
    const struct xl_rule *rule = rule_of(rig, name);

    return open_count(rig->limiter, rule, subject_under(rule, client, NULL));
}

/* Connections of earlier cases have lapsed by then. */
static void begin(struct rig *rig, const char *policy)
{
    wait_ms(rig, 6 * DAY_MS);
    BEGIN(rig, "%s", policy);
    ASSERT_OK(open_review(rig->limiter, policy_in_force(rig->limiter)));
    ASSERT_COUNT(open_use(rig->limiter).connections, 0);
}

static struct frame connect_from(struct rig *rig, struct prefix client, uint16_t number)
{
    ASSERT_COUNT(shake_hands(rig, syn_from(client, number)), PASSED);
    return syn_from(client, number);
}

static void a_key_has_so_many_places(struct rig *rig, struct prefix client)
{
    begin(rig, CAP(3));
    for (uint16_t i = 0; i < 3; i++)
        connect_from(rig, client, i);
    EXPECT(rig, "ll", syn_from(client, 3));
    ASSERT_TEXT(refuser(rig), "cap");
    EXPECT(rig, "+", from_peer(syn_from(client, 0), TH_ACK, 0, 0));
    EXPECT(rig, "+", SYN(client, 81));
    connect_from(rig, nth_source(client.family, 99), 0);
    apply(rig, CAP(4) " reject");
    connect_from(rig, client, 3);
    EXPECT(rig, "R", syn_from(client, 4));
    apply(rig, CAP(4) " observe");
    connect_from(rig, client, 4);
    ASSERT_COUNT(count_of(rig, "cap", client), 5);
}

static void syns_at_once_get_no_further(struct rig *rig, struct prefix client)
{
    begin(rig, CAP(2));
    for (uint16_t i = 0; i < 4; i++) {
        EXPECT(rig, "+", syn_from(client, i));
        send_out(rig, syn_ack_of(syn_from(client, i)));
    }
    ASSERT_COUNT(count_of(rig, "cap", client), 0);
    for (uint16_t i = 0; i < 4; i++)
        EXPECT(rig, i < 2 ? "++" : "ll", last_of_handshake(syn_from(client, i)));
    send_out(rig, from_here(syn_from(client, 0), TH_RST, 0, 0));
    EXPECT(rig, "+", last_of_handshake(syn_from(client, 3)));
    EXPECT(rig, "l", last_of_handshake(syn_from(client, 2)));

    /* The client takes only a reset at the number that it awaits. */
    apply(rig, CAP(2) " reject");
    EXPECT(rig, "R", last_of_handshake(syn_from(client, 2)));
    assert_sent_back(rig, syn_from(client, 2), TH_RST);
    ASSERT_COUNT(sequence_sent_back(rig), OWN_NEXT);
}

static void forgeries_neither_take_nor_free(struct rig *rig, struct prefix client)
{
    static const uint8_t flags[] = {TH_RST, TH_RST | TH_ACK, TH_FIN | TH_ACK, TH_SYN, TH_ACK};

    begin(rig, CAP(1));
    EXPECT(rig, "+", syn_from(client, 1));
    send_out(rig, syn_ack_of(syn_from(client, 1)));
    EXPECT(rig, "++", from_peer(syn_from(client, 1), TH_ACK, 0, 12345));
    EXPECT(rig, "++", from_peer(syn_from(client, 2), TH_ACK, 0, 0));
    ASSERT_COUNT(count_of(rig, "cap", client), 0);

    const struct frame syn = connect_from(rig, client, 0);

    for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
        send_frame(rig, from_peer(syn, flags[i], 1 << 20, 0));
    wait_ms(rig, HOUR_MS);
    EXPECT(rig, "l", syn_from(client, 3));

    /* A reset that is near the mark draws an ACK from a connection that lives. */
    EXPECT(rig, "+", from_peer(syn, TH_RST, 100, 0));
    send_out(rig, from_here(syn, TH_ACK, 0, 0));
    wait_ms(rig, HOUR_MS);
    EXPECT(rig, "l", syn_from(client, 3));

    /* Nor does the forged FIN count as the peer's when this side closes. */
    send_out(rig, from_here(syn, TH_FIN | TH_ACK, 0, 0));
    EXPECT(rig, "l", syn_from(client, 3));
}

enum ending {
    PEER_CLOSES,
    THIS_SIDE_CLOSES,
    PEER_RESETS,
    THIS_SIDE_RESETS,
    PORTS_ARE_REUSED,
    RESET_FOLLOWS_DATA, /* from here on, it takes time */
    FIN_IS_UNANSWERED,
    DATA_IS_UNANSWERED,
    SERVER_IS_GONE,
    BOTH_VANISH,
    ENDINGS,
};

static void end_by(struct rig *rig, struct frame syn, enum ending ending)
{
    struct frame data = from_here(syn, TH_ACK, 0, 0);

    data.size = HEADERS_ROOM;
    if (ending == PEER_CLOSES || ending == SERVER_IS_GONE)
        EXPECT(rig, "+", from_peer(syn, TH_FIN | TH_ACK, 0, 0));
    if (ending == PEER_CLOSES || ending == THIS_SIDE_CLOSES || ending == FIN_IS_UNANSWERED)
        send_out(rig, from_here(syn, TH_FIN | TH_ACK, 0, ending == PEER_CLOSES));
    if (ending == THIS_SIDE_CLOSES) {
        EXPECT(rig, "+", from_peer(syn, TH_FIN | TH_ACK, 0, 1));
        send_out(rig, from_here(syn, TH_ACK, 1, 1));
    }
    if (ending == PEER_RESETS || ending == RESET_FOLLOWS_DATA)
        EXPECT(rig, "+", from_peer(syn, TH_RST, ending == PEER_RESETS ? 0 : 1400, 0));
    if (ending == THIS_SIDE_RESETS)
        send_out(rig, from_here(syn, TH_RST, 0, 0));
    if (ending == PORTS_ARE_REUSED)
        send_out(rig, syn_ack_of(syn));
    for (unsigned i = 0; ending == DATA_IS_UNANSWERED && i < 2; i++)
        send_out(rig, data);
}

static void each_ending_frees_the_place(struct rig *rig, struct prefix client)
{
    static const uint64_t waits_ms[ENDINGS] = {
        [RESET_FOLLOWS_DATA] = 5 * SECOND_MS,  [FIN_IS_UNANSWERED] = 63 * SECOND_MS,
        [DATA_IS_UNANSWERED] = 63 * SECOND_MS, [SERVER_IS_GONE] = 63 * SECOND_MS,
        [BOTH_VANISH] = 128 * MINUTE_MS,
    };

    begin(rig, CAP(1));
    for (enum ending ending = 0; ending < ENDINGS; ending++) {
        end_by(rig, connect_from(rig, client, ending), ending);
        if (waits_ms[ending]) {
            wait_ms(rig, waits_ms[ending] / 3);
            EXPECT(rig, "l", syn_from(client, 100));
            wait_ms(rig, waits_ms[ending] - waits_ms[ending] / 3);
        }
        EXPECT(rig, "+", syn_from(client, 100));
    }
}

static void what_lives_keeps_its_place(struct rig *rig, struct prefix client)
{
    begin(rig, CAP(1));

    const struct frame syn = connect_from(rig, client, 0);

    /* A keepalive probe, and its answer. */
    send_out(rig, from_here(syn, TH_ACK, -1, 0));
    EXPECT(rig, "+", from_peer(syn, TH_ACK, 0, 0));
    wait_ms(rig, HOUR_MS);
    EXPECT(rig, "l", syn_from(client, 1));

    /* It lapses, and is counted again when it is used. */
    wait_ms(rig, DAY_MS);
    EXPECT(rig, "+", syn_from(client, 1));
    EXPECT(rig, "+", from_peer(syn, TH_ACK, 0, 0));
    EXPECT(rig, "l", syn_from(client, 1));

    /* Half closed, it may still carry a download. */
    EXPECT(rig, "+", from_peer(syn, TH_FIN | TH_ACK, 0, 0));
    send_out(rig, from_here(syn, TH_ACK, 0, 1));
    wait_ms(rig, HOUR_MS);
    EXPECT(rig, "l", syn_from(client, 1));
}

ON_BOTH_HOOKS(open, places)
{
    for_each_family(rig, a_key_has_so_many_places);
    for_each_family(rig, syns_at_once_get_no_further);
    for_each_family(rig, forgeries_neither_take_nor_free);
    for_each_family(rig, each_ending_frees_the_place);
    for_each_family(rig, what_lives_keeps_its_place);
}

static void a_refusal_takes_no_place_under_other_rules(struct rig *rig)
{
    const struct prefix one = ip("192.0.2.1"), other = ip("192.0.2.2"), far = ip("2001:db8:5::1");

    begin(rig, "limit each 2 open\nlimit net 3 open per /24,/48\nlimit all 4 open per total");
    connect_from(rig, one, 0);
    connect_from(rig, one, 1);
    EXPECT(rig, "++", syn_from(other, 1));
    send_out(rig, syn_ack_of(syn_from(other, 1)));
    connect_from(rig, other, 0);
    EXPECT(rig, "l", last_of_handshake(syn_from(other, 1)));
    ASSERT_TEXT(refuser(rig), "net");
    ASSERT_COUNT(count_of(rig, "each", other), 1);
    connect_from(rig, far, 0);
    EXPECT(rig, "l", syn_from(far, 1));
    ASSERT_TEXT(refuser(rig), "all");
}

static void otherwise_is_among_open_rules(struct rig *rig)
{
    const struct prefix client = ip("192.0.2.1");

    begin(rig, CAP(5) "\nlimit others 0 open otherwise\nlimit rest 2/min otherwise");
    EXPECT(rig, "l", SYN(client, 81));
    ASSERT_TEXT(refuser(rig), "others");
    EXPECT(rig, "++l", syn_from(client, 0));
    ASSERT_TEXT(refuser(rig), "rest");
}

static void a_ban_covers_new_connections(struct rig *rig)
{
    const struct prefix client = ip("192.0.2.1");

    begin(rig, CAP(1) " ban 1min after 2");

    const struct frame syn = connect_from(rig, client, 0);

    EXPECT(rig, "llb", syn_from(client, 1));
    EXPECT(rig, "+", from_peer(syn, TH_RST, 0, 0));
    EXPECT(rig, "b", syn_from(client, 1));
    wait_ms(rig, MINUTE_MS);
    connect_from(rig, client, 1);
}

static void counts_follow_the_policy(struct rig *rig)
{
    const struct prefix client = ip("192.0.2.1");

    begin(rig, CAP(5));

    const struct frame syn = connect_from(rig, client, 0);

    connect_from(rig, client, 1);
    apply(rig, CAP(5) "\nlimit new 2 open per /24");
    ASSERT_OK(open_recount(rig->limiter, false));
    ASSERT_COUNT(count_of(rig, "cap", client), 2);
    EXPECT(rig, "l", syn_from(client, 2));
    unban(rig, client);
    end_by(rig, syn, PEER_CLOSES);
    ASSERT_COUNT(count_of(rig, "new", client), 1);
    apply(rig, CAP(5) "\nallow 192.0.2.1");
    ASSERT_OK(open_recount(rig->limiter, false));
    ASSERT_COUNT(count_of(rig, "cap", client), 0);
    ASSERT_COUNT(open_use(rig->limiter).connections, 0);
}

/* Many are open at once, and end in another order than they began. */
static void the_count_does_not_drift(struct rig *rig)
{
    enum {
        CLIENTS = 50,
        AT_ONCE = 1000
    };
    const unsigned connections = scaled(50000, 2000);
    struct random random = {21};
    struct frame held[AT_ONCE] = {0};

    begin(rig, "limit each 1M open\nlimit all 1M open per total\nguard syn off");
    for (unsigned i = 0; i < connections; i++, wait_ms(rig, 1000)) {
        struct frame *place = &held[random_between(&random, 0, AT_ONCE - 1)];

        if (place->port)
            end_by(rig, *place, random_between(&random, 0, ENDINGS - 1));
        *place = connect_from(rig, nth_source(i % 2, i % CLIENTS), i / CLIENTS);
    }
    ASSERT_BETWEEN(count_of(rig, "all", ip("192.0.2.1")), AT_ONCE / 2, 4LL * AT_ONCE);
    wait_ms(rig, 3 * HOUR_MS);
    ASSERT_OK(open_review(rig->limiter, policy_in_force(rig->limiter)));
    ASSERT_COUNT(count_of(rig, "all", ip("192.0.2.1")), 0);
    for (unsigned i = 0; i < CLIENTS; i++)
        ASSERT_COUNT(count_of(rig, "each", nth_source(i % 2, i)), 0);
}

ON_BOTH_HOOKS(open, rules)
{
    a_refusal_takes_no_place_under_other_rules(rig);
    otherwise_is_among_open_rules(rig);
    a_ban_covers_new_connections(rig);
    counts_follow_the_policy(rig);
    the_count_does_not_drift(rig);
}
