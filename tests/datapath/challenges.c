/* The syn guard, its challenges, and what an answer proves. */
#include <linux/if_ether.h>

#include "harness/forged.h"
#include "harness/sent_back.h"

#define WEB "limit web 1k/s tcp port 80\n"

/* Only a proof or a retransmission gets a SYN in. */
#define CLOSED WEB "guard syn 0/s\n"

enum {
    COOKIE_SPAN_MS = 4096,
};

/* A SYN that has not been sent before. */
static struct frame new_syn(struct prefix source)
{
    static uint32_t sequence;

    return SYN(source, 80, .sequence = ++sequence);
}

static unsigned forged_syns(struct rig *rig, unsigned count, enum fate fate)
{
    unsigned met = 0;

    while (count--)
        met += send_frame(rig, new_syn(new_source())) == fate;
    return met;
}

static void expect_challenge(struct rig *rig, struct frame syn)
{
    static uint16_t port;

    next_day(rig);
    syn.source_port = port += 7919;
    EXPECT(rig, "C", syn);
    assert_sent_back(rig, syn, TH_ACK);
    EXPECT(rig, "a", answer_to(rig, syn));
    EXPECT(rig, "+", syn);
}

static void challenges_are_valid(struct rig *rig, struct prefix source)
{
    BEGIN(rig, CLOSED);
    expect_challenge(rig, SYN(source, 80));
    expect_challenge(rig, SYN(source, 80, .tags = 2));
    expect_challenge(rig, SYN(source, 80, .pppoe = true, .size = 100));
    expect_challenge(rig, SYN(source, 80, .pppoe = true, .tags = 1));
    expect_challenge(rig, SYN(source, 80, .options = 3, .hop_limit = 1));
    expect_challenge(rig, SYN(source, 80, .size = 1001));
    for (uint32_t i = 1; i <= scaled(100, 5); i++)
        expect_challenge(rig, SYN(nth_source(source.family, i * 83001), 80));
}

static void no_group_is_challenged(struct rig *rig, struct prefix source)
{
    const bool is_ipv4 = source.family == XL_IPV4;
    const char *group = is_ipv4 ? "224.0.0.1" : "ff02::1";

    BEGIN(rig, CLOSED);
    EXPECT(rig, "s", SYN(source, 80, .sequence = 1, .to = group));
    EXPECT(rig, "s", SYN(source, 80, .sequence = 2, .broadcast = true));
    EXPECT(rig, "s", SYN(source, 80, .sequence = 3, .to = is_ipv4 ? "255.255.255.255" : group));
    EXPECT(rig, "s", SYN(ip(group), 80));
    EXPECT(rig, "s", SYN(ip(is_ipv4 ? "0.0.0.0" : "::"), 80));
    EXPECT(rig, "s", TCP(source, 80, .sequence = 4, .tcp_flags = TH_SYN | TH_RST));
    EXPECT(rig, "+", SYN(source, 81));
}

static void only_the_right_answer_proves(struct rig *rig, struct prefix source)
{
    const struct frame syn = new_syn(source);
    const struct prefix other = nth_source(source.family, 1 << 20);

    BEGIN(rig, CLOSED);
    EXPECT(rig, "C", syn);

    const struct frame right = answer_to(rig, syn);
    struct frame wrong[] = {right, right, right, right, right};

    wrong[0].from = other;
    wrong[1].source_port = CLIENT_PORT + 1;
    wrong[2].port = 81;
    wrong[3].to = source.family == XL_IPV4 ? "203.0.113.2" : "2001:db8:ffff::2";
    wrong[4].tcp_flags = TH_ACK;
    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
        EXPECT(rig, "+", wrong[i]);
    for (unsigned bit = 0; bit < 32; bit++) {
        struct frame guess = right;

        guess.sequence ^= 1U << bit;
        EXPECT(rig, "+", guess);
    }
    EXPECT(rig, "C", new_syn(source));
    EXPECT(rig, "C", new_syn(other));
    EXPECT(rig, "a", right);
    EXPECT(rig, "+", new_syn(source));
    EXPECT(rig, "C", new_syn(other));
}

static void cookies_and_proofs_end(struct rig *rig, struct prefix source)
{
    const struct frame syn = new_syn(source);

    BEGIN(rig, CLOSED);
    wait_ms(rig, COOKIE_SPAN_MS - 1 - rig->now_ms % COOKIE_SPAN_MS);
    EXPECT(rig, "C", syn);

    const struct frame answer = answer_to(rig, syn);

    wait_ms(rig, COOKIE_SPAN_MS);
    EXPECT(rig, "a", answer);

    /* Others are challenged all along, so that answers are looked for. */
    for (unsigned span = 0; span < 5 * MINUTE_MS / COOKIE_SPAN_MS; span++) {
        wait_ms(rig, span ? COOKIE_SPAN_MS : 1);
        forged_syns(rig, 1, CHALLENGED);
        EXPECT(rig, "+", answer);
        EXPECT(rig, "+", new_syn(source));
    }
    wait_ms(rig, 15 * SECOND_MS);
    EXPECT(rig, "C", new_syn(source));
}

/* A new SYN is now and then taken for a retransmission, so the bounds leave some room. */
static void the_guard_admits_its_rate(struct rig *rig)
{
    BEGIN(rig, WEB "guard syn 200/s");
    ASSERT_COUNT(forged_syns(rig, 200, PASSED), 200);
    ASSERT_BETWEEN(forged_syns(rig, 300, CHALLENGED), 295, 300);
    wait_ms(rig, 500);
    ASSERT_BETWEEN(forged_syns(rig, 300, PASSED), 100, 105);
    apply(rig, WEB "guard syn off");
    ASSERT_COUNT(forged_syns(rig, 300, PASSED), 300);
}

static void one_abuser_brings_no_challenge_on_the_rest(struct rig *rig)
{
    BEGIN(rig, "limit web 5/s connections unverified\nguard syn 20/s");
    ASSERT_COUNT(send_many(rig, 100, new_syn(new_source())), 5);
    ASSERT_COUNT(forged_syns(rig, 15, PASSED), 15);
}

static void challenges_are_bounded(struct rig *rig)
{
    const struct frame syn = new_syn(new_source());

    BEGIN(rig, CLOSED "guard challenges 50/s");
    ASSERT_BETWEEN(forged_syns(rig, 300, CHALLENGED), 50, 55);
    EXPECT(rig, "s+", syn);
    wait_ms(rig, 500);
    ASSERT_BETWEEN(forged_syns(rig, 300, CHALLENGED), 25, 30);
    apply(rig, CLOSED "guard challenges off");
    ASSERT_BETWEEN(forged_syns(rig, 300, CHALLENGED), 295, 300);
}

static void challenges_are_bounded_for_each_source(struct rig *rig, struct prefix victim)
{
    const struct frame real = new_syn(victim);
    unsigned challenged = 0;

    BEGIN(rig, "limit web 0/s connections ban 1h");
    for (unsigned i = 0; i < 400; i++) {
        challenged += send_frame(rig, new_syn(victim)) == CHALLENGED;
        ASSERT_COUNT(forged_syns(rig, scaled(10, 1), CHALLENGED), scaled(10, 1));
    }
    ASSERT_BETWEEN(challenged, 200, 205);
    wait_ms(rig, 1);
    EXPECT(rig, "sC", real);
}

/* Its challenge leaves in place of a later SYN of the flood. */
static void a_retransmission_is_challenged_in_a_fast_flood(struct rig *rig, struct prefix victim)
{
    const struct frame real = new_syn(victim);
    unsigned challenged = 0;

    BEGIN(rig, "limit web 2/h connections");
    for (unsigned i = 0; i < 400; i++)
        send_frame(rig, i == 300 ? real : new_syn(victim));
    EXPECT(rig, "s", real);
    for (unsigned i = 0; i < 16; i++) {
        if (send_frame(rig, new_syn(victim)) != CHALLENGED)
            continue;
        challenged++;
        EXPECT(rig, "a", answer_to(rig, real));
    }
    ASSERT_COUNT(challenged, 1);
    EXPECT(rig, "+", real);
}

static void the_guard_spares_those_it_knows(struct rig *rig, struct prefix client)
{
    char text[PREFIX_TEXT_SIZE];

    BEGIN(rig, CLOSED "tier probes %s", prefix_format(client, text));
    EXPECT(rig, "+", new_syn(client));

    /* A health check, for longer than one proof lasts. */
    BEGIN(rig, WEB);
    ASSERT_COUNT(shake_hands(rig, new_syn(client)), PASSED);
    apply(rig, CLOSED);
    for (unsigned i = 0; i < 10; i++, wait_ms(rig, 4 * MINUTE_MS))
        ASSERT_COUNT(shake_hands(rig, new_syn(client)), PASSED);

    BEGIN(rig, CLOSED "limit dns 1k/s udp per total");
    for (unsigned second = 0; second < 12; second++, wait_ms(rig, SECOND_MS))
        EXPECT(rig, "+", UDP(client, 53));
    EXPECT(rig, "+", new_syn(client));

    /* A forger can grow senior too, so that goes only as far as the allowance. */
    unsigned passed = 1;

    for (unsigned i = 0; i < 150; i++)
        passed += send_frame(rig, new_syn(client)) == PASSED;
    ASSERT_COUNT(passed, 100);

    /* Bare SYNs make no regular. */
    BEGIN(rig, "limit all 1k/s per total");
    for (unsigned second = 0; second < 12; second++, wait_ms(rig, SECOND_MS))
        EXPECT(rig, "+", new_syn(client));
    apply(rig, CLOSED);
    EXPECT(rig, "C", new_syn(client));
}

static void lost_challenges_are_noticed(struct rig *rig, struct prefix client)
{
    const __u16 *lost = &rig->limiter->control->links[0].lost_challenges;
    const struct frame syn = new_syn(client), later = new_syn(client);

    BEGIN(rig, CLOSED);
    ASSERT_COUNT(send_and_answer(rig, new_syn(new_source())), PASSED);
    EXPECT(rig, "C+", new_syn(new_source()));
    ASSERT_COUNT(*lost, 0);
    EXPECT(rig, "C", syn);
    ASSERT_COUNT(shake_hands(rig, syn), PASSED);
    ASSERT_COUNT(*lost, 1);

    /* Past half of a `verified` budget, until an earlier SYN lapses. */
    apply(rig, "limit web 2/s connections");
    EXPECT(rig, "+", new_syn(client));
    EXPECT(rig, "C", later);
    wait_ms(rig, SECOND_MS);
    ASSERT_COUNT(shake_hands(rig, later), PASSED);
    ASSERT_COUNT(shake_hands(rig, new_syn(client)), PASSED);
    ASSERT_COUNT(*lost, 2);
}

static uint8_t next_hop(const struct rig *rig)
{
    return rig->answer[ETH_ALEN - 1];
}

static void they_go_where_this_sides_answers_go(struct rig *rig, struct prefix client)
{
    const uint64_t balancer = 0x0200000000b0 + client.family, gateway = 0x0200000000c0;
    struct frame syn = SYN(client, 80, .from_mac = balancer), answer = syn_ack_of(syn);
    struct frame flood = SYN(nth_source(client.family, 1 << 22), 80, .from_mac = balancer);

    BEGIN(rig, CLOSED);
    answer.to_mac = gateway;
    EXPECT(rig, "C+", syn);
    send_out(rig, answer);
    EXPECT(rig, "C", flood);
    ASSERT_COUNT(next_hop(rig), (uint8_t)balancer);
    EXPECT(rig, "+", last_of_handshake(syn));
    flood.sequence = 1;
    EXPECT(rig, "C", flood);
    ASSERT_COUNT(next_hop(rig), (uint8_t)gateway);

    /* What comes from elsewhere goes back there. */
    flood.from_mac = 0x0200000000d0;
    flood.sequence = 2;
    EXPECT(rig, "C", flood);
    ASSERT_COUNT(next_hop(rig), 0xd0);
}

static void retransmissions_have_a_tenth_of_any_rate(struct rig *rig)
{
    apply(rig, WEB "guard syn 1999/s");
    ASSERT_COUNT(policy_in_force(rig->limiter)->rules[XL_RULE_RETRANSMISSIONS].limit.amount, 199);
    apply(rig, WEB "guard syn 150k/min");
    ASSERT_COUNT(policy_in_force(rig->limiter)->rules[XL_RULE_RETRANSMISSIONS].limit.amount, 250);
}

static void retransmissions_have_an_allowance(struct rig *rig)
{
    const struct frame syn = new_syn(new_source());
    unsigned passed = 0;

    BEGIN(rig, CLOSED "guard challenges 0/s");
    for (unsigned i = 0; i < 300; i++)
        passed += send_many(rig, 2, new_syn(new_source()));
    ASSERT_COUNT(passed, 100);

    /* Past both bounds, a client that keeps trying can still prove itself. */
    EXPECT(rig, "s", syn);
    ASSERT_COUNT(send_and_answer(rig, syn), PASSED);
}

static void a_newcomer_is_challenged_and_not_dropped(struct rig *rig)
{
    BEGIN(rig, "limit all 9/s\nguard newcomers 1/h");
    exhaust_guard(rig);

    const struct frame syn = new_syn(new_source());

    EXPECT(rig, "C", syn);
    EXPECT(rig, "a", answer_to(rig, syn));
    EXPECT(rig, "+", syn);
}

static void observing_sends_nothing(struct rig *rig, struct prefix source)
{
    BEGIN(rig, "observe\n" CLOSED);
    EXPECT(rig, "o", new_syn(source));
    BEGIN(rig, "observe\nlimit ssh 4/min connections ban 1h");
    EXPECT(rig, "++++oo", new_syn(source));
    BEGIN(rig, "limit web 2/s connections verified observe\nguard syn 0/s");
    EXPECT(rig, "++++", new_syn(source));
}

ON_BOTH_HOOKS(challenges, prove_sources)
{
    for_each_family(rig, challenges_are_valid);
    for_each_family(rig, no_group_is_challenged);
    for_each_family(rig, only_the_right_answer_proves);
    for_each_family(rig, cookies_and_proofs_end);
    for_each_family(rig, observing_sends_nothing);
    for_each_family(rig, challenges_are_bounded_for_each_source);
    for_each_family(rig, a_retransmission_is_challenged_in_a_fast_flood);
    for_each_family(rig, the_guard_spares_those_it_knows);
    for_each_family(rig, lost_challenges_are_noticed);
    for_each_family(rig, they_go_where_this_sides_answers_go);
    retransmissions_have_a_tenth_of_any_rate(rig);
    the_guard_admits_its_rate(rig);
    one_abuser_brings_no_challenge_on_the_rest(rig);
    challenges_are_bounded(rig);
    retransmissions_have_an_allowance(rig);
    a_newcomer_is_challenged_and_not_dropped(rig);
}
