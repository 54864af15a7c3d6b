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
        for_each_family(rig, an_answer_counts_once);
        for_each_family(rig, unverified_takes_every_syn_as_real);
        for_each_family(rig, a_forger_leaves_the_owner_half);
    }
}
