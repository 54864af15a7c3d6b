/* Under a `verified` rule, a forger can neither ban an address nor lock its owner out. */
#include "harness/sent_back.h"
#include "model/random.h"

enum {
    AMOUNT = 10
};

static const char *const algorithms[] = {"sliding", "fixed", "anchored", "bucket burst 10"};
static const char *algorithm;
static struct random randomness = {1};

static void begin(struct rig *rig, const char *words)
{
    BEGIN(rig, "limit ssh %d/h connections port 22 %s %s", AMOUNT, algorithm, words);
}

static struct frame new_syn(struct prefix source)
{
    return SYN(source, 22, .sequence = random_next(&randomness),
               .source_port = random_between(&randomness, 1024, 65535));
}

static unsigned logins(struct rig *rig, struct prefix source, unsigned count)
{
    unsigned passed = 0;

    while (count--)
        passed += send_and_answer(rig, new_syn(source)) == PASSED;
    return passed;
}

/* For half an hour. A host with no firewall answers every challenge, whoever has caused it. */
static unsigned forge(struct rig *rig, struct prefix victim, bool is_answered, uint32_t sequence)
{
    unsigned passed = 0;

    for (unsigned i = 0; i < 360; i++) {
        struct frame syn = new_syn(victim);

        syn.sequence = sequence ?: syn.sequence;

        const enum fate fate = send_frame(rig, syn);

        passed += fate == PASSED;
        if (fate == CHALLENGED && is_answered)
            EXPECT(rig, "a", answer_to(rig, syn));
        wait_ms(rig, 5 * SECOND_MS);
    }
    return passed;
}

static void a_forger_leaves_the_owner_half(struct rig *rig, struct prefix owner)
{
    static const struct {
        bool is_answered;
        uint32_t sequence;
    } forgers[] = {{false, 0}, {false, 7}, {true, 0}, {true, 7}};

    for (size_t i = 0; i < ARRAY_SIZE(forgers); i++) {
        /* The victim's first answer for a sequence number lets one SYN of it in. */
        const unsigned answered = forgers[i].is_answered && forgers[i].sequence;
        const unsigned refill = strstr(algorithm, "bucket") ? AMOUNT / 2 : 0;

        begin(rig, "ban 1h");
        ASSERT_BETWEEN(forge(rig, owner, forgers[i].is_answered, forgers[i].sequence), AMOUNT / 2,
                       AMOUNT / 2 + answered + refill);
        ASSERT_COUNT(logins(rig, owner, AMOUNT / 2 - answered), AMOUNT / 2 - answered);

        /* Nor does a budget that is all spent help the forger. */
        forge(rig, owner, forgers[i].is_answered, forgers[i].sequence);
        ASSERT_COUNT(ban_count(rig), 0);
    }
}

static void only_the_second_half_is_challenged(struct rig *rig, struct prefix client)
{
    begin(rig, "verified");
    for (unsigned i = 0; i < AMOUNT / 2; i++)
        EXPECT(rig, "+", new_syn(client));
    EXPECT(rig, "C", new_syn(client));
    ASSERT_COUNT(logins(rig, client, 3 * AMOUNT), AMOUNT / 2);
    EXPECT(rig, "l", new_syn(client));
}

static void an_abuser_is_banned(struct rig *rig, struct prefix abuser)
{
    begin(rig, "ban 1h");
    ASSERT_COUNT(logins(rig, abuser, AMOUNT), AMOUNT);
    ASSERT_COUNT(ban_count(rig), 0);
    ASSERT_COUNT(logins(rig, abuser, 1), 0);
    EXPECT(rig, "b", new_syn(abuser));
}

static unsigned deaf_logins(struct rig *rig, struct prefix source, unsigned count)
{
    unsigned passed = 0;

    for (; count; count--, wait_ms(rig, SECOND_MS))
        passed += shake_hands(rig, new_syn(source)) == PASSED;
    return passed;
}

static void handshakes_need_no_challenge(struct rig *rig, struct prefix client)
{
    const uint64_t challenges = rig->tally.challenges;

    begin(rig, "");
    ASSERT_COUNT(deaf_logins(rig, client, 2 * AMOUNT), AMOUNT);
    begin(rig, "per /24,/48");
    ASSERT_COUNT(deaf_logins(rig, client, 2 * AMOUNT), AMOUNT);
    begin(rig, "per total verified");
    ASSERT_COUNT(deaf_logins(rig, client, 2 * AMOUNT), AMOUNT);
    begin(rig, "ban 1h");
    ASSERT_COUNT(deaf_logins(rig, client, AMOUNT), AMOUNT);
    ASSERT_COUNT(ban_count(rig), 0);
    EXPECT(rig, "lb", new_syn(client));
    ASSERT_COUNT(rig->tally.challenges, challenges);

    /* They are cleared with the budget, or a forger could now take all of it. */
    unban(rig, prefix_widen(client, client.family == XL_IPV4 ? 32 : 64));
    ASSERT_COUNT(send_many(rig, AMOUNT, new_syn(client)), AMOUNT / 2);

    BEGIN(rig, "limit once 1/h connections");
    ASSERT_COUNT(deaf_logins(rig, client, 2), 1);
}

static void handshakes_give_a_forger_nothing(struct rig *rig, struct prefix owner)
{
    begin(rig, "ban 1h");
    ASSERT_COUNT(deaf_logins(rig, owner, 3), 3);
    /* A bucket has refilled part of a handshake meanwhile, which then counts for none. */
    ASSERT_COUNT(send_many(rig, AMOUNT, new_syn(owner)),
                 AMOUNT / 2 - !!strstr(algorithm, "bucket"));
    ASSERT_COUNT(logins(rig, owner, 2), 2);
    send_many(rig, AMOUNT, new_syn(owner));
    ASSERT_COUNT(ban_count(rig), 0);

    /* Nor once they have lapsed. */
    begin(rig, "ban 1h");
    ASSERT_COUNT(deaf_logins(rig, owner, AMOUNT), AMOUNT);
    wait_ms(rig, HOUR_MS + MINUTE_MS);
    ASSERT_COUNT(send_many(rig, AMOUNT, new_syn(owner)), AMOUNT / 2);
}

static unsigned attempts_ending_in(struct rig *rig, struct prefix source, uint8_t flags,
                                   bool is_one_way)
{
    unsigned passed = 0;

    for (unsigned i = 0; i < 2 * AMOUNT; i++) {
        struct frame syn = new_syn(source);

        if (is_one_way)
            syn.to_address = nth_source(source.family, 1);

        struct frame last = last_of_handshake(syn);

        last.tcp_flags = flags;
        if (send_frame(rig, syn) != PASSED)
            continue;
        passed++;
        if (!is_one_way)
            send_out(rig, syn_ack_of(syn));
        send_frame(rig, last);
    }
    return passed;
}

/* As a load balancer's check ends, or any connection that a one-way router sees. */
static void what_a_forger_could_cause_counts_only_where_no_ban_can_follow(struct rig *rig,
                                                                          struct prefix source)
{
    for (unsigned is_one_way = 0; is_one_way < 2; is_one_way++) {
        const uint8_t flags = is_one_way ? TH_ACK : TH_RST | TH_ACK;

        begin(rig, "");
        ASSERT_COUNT(attempts_ending_in(rig, source, flags, is_one_way), AMOUNT);
        begin(rig, "ban 1h");
        ASSERT_COUNT(attempts_ending_in(rig, source, flags, is_one_way), AMOUNT / 2);
    }
}

static void fast_open_counts_too(struct rig *rig, struct prefix client)
{
    begin(rig, "");
    for (unsigned i = 0; i < AMOUNT; i++) {
        const struct frame syn = new_syn(client);
        struct frame early = syn_ack_of(syn);

        EXPECT(rig, "+", syn);
        send_out(rig, early);
        early.tcp_flags = TH_ACK;
        early.size = 500;
        send_out(rig, early);
        EXPECT(rig, "+", last_of_handshake(syn));
    }
}

static void an_answer_counts_once(struct rig *rig, struct prefix client)
{
    const struct frame syn = new_syn(client);

    begin(rig, "ban 1h");
    ASSERT_COUNT(logins(rig, client, AMOUNT / 2), AMOUNT / 2);
    EXPECT(rig, "C", syn);

    const struct frame answer = answer_to(rig, syn);

    EXPECT(rig, "aa", answer);
    EXPECT(rig, "C", new_syn(client));
    EXPECT(rig, "+C", syn);
    EXPECT(rig, "a", answer);
    EXPECT(rig, "C", syn);
}

static void unverified_takes_every_syn_as_real(struct rig *rig, struct prefix client)
{
    begin(rig, "ban 1h unverified");
    EXPECT(rig, "++++++++++lb", new_syn(client));
}

ON_BOTH_HOOKS(verified, budgets_resist_forgers)
{
    for (size_t i = 0; i < scaled(ARRAY_SIZE(algorithms), 1); i++) {
        algorithm = algorithms[i];
        for_each_family(rig, only_the_second_half_is_challenged);
        for_each_family(rig, an_abuser_is_banned);
        for_each_family(rig, handshakes_need_no_challenge);
        for_each_family(rig, handshakes_give_a_forger_nothing);
        for_each_family(rig, what_a_forger_could_cause_counts_only_where_no_ban_can_follow);
        for_each_family(rig, fast_open_counts_too);
        for_each_family(rig, an_answer_counts_once);
        for_each_family(rig, unverified_takes_every_syn_as_real);
        for_each_family(rig, a_forger_leaves_the_owner_half);
    }
}
