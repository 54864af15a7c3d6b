/* The syn guard, its challenges, and what an answer proves. */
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
    BEGIN(rig, "limit web 5/s connections\nguard syn 20/s");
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
    the_guard_admits_its_rate(rig);
    one_abuser_brings_no_challenge_on_the_rest(rig);
    challenges_are_bounded(rig);
    retransmissions_have_an_allowance(rig);
    a_newcomer_is_challenged_and_not_dropped(rig);
}
