/* The judge of requests, and what it shares with the packet path. */
#include "harness/rig.h"
#include "kernel/state/imports.h"
#include "policy/model/keys.h"
#include "requests/judge.h"

static struct judge judge;
static struct judgement answer;

/* Under the policy in force. `key` is NULL, or one that is in a tier. */
static struct ask request(const struct rig *rig, const char *from, const char *key)
{
    const uint64_t generation = generation_in_force(rig->limiter);
    const struct snapshot live = {generation, .compiled = bank_of(rig->limiter, generation)};

    ASSERT_OK(judge_follow(&judge, rig->limiter, &live));
    return (struct ask){
        .source = ip(from),
        .api_key = key ? key_digest(key, strlen(key)) : (struct xl_address){0},
        .has_key = key != NULL,
        .rules = ~0ULL,
        .cost = 1,
    };
}

static bool put(struct ask ask)
{
    answer.ask = ask;
    return judge_request(&judge, &answer);
}

static void expect_answers(int line, const char *fates, struct ask ask)
{
    char seen[16] = "";

    for (size_t i = 0; fates[i]; i++) {
        cr_assert(put(ask));
        seen[i] = "+ldb??????"[answer.verdict.reason % XL_REASONS];
    }
    cr_expect(strcmp(seen, fates) == 0, "line %d: %s, not %s", line, seen, fates);
}

#define EXPECT_ANSWERS(fates, ask) expect_answers(__LINE__, fates, ask)

/* `amount` is what was spent, or how long a ban lasts. */
static void import(const struct rig *rig, enum xl_import_kind kind, const char *rule,
                   const char *from, uint64_t amount)
{
    struct xl_import import =
        import_of(kind, generation_in_force(rig->limiter), __builtin_ctzll(bit_of(rig, rule)),
                  subject_under(rule_of(rig, rule), ip(from), NULL));

    import.amount = amount;
    import.ban_end_ms = rig->now_ms + amount;
    ASSERT_OK(import_run(rig->limiter, judge.importer, &import));
}

static void keys_and_tiers(struct rig *rig)
{
    BEGIN(rig, "tier paid keys keys.txt\ntier paid 198.51.100.0/24\n"
               "limit free 1/h requests not from @paid\nlimit pro 3/h requests from @paid per key");

    struct ask alpha = request(rig, "192.0.2.1", "alpha");
    struct ask roaming = request(rig, "2001:db8::1", "alpha");
    struct ask beta = request(rig, "192.0.2.1", "beta");

    alpha.key_rules = roaming.key_rules = beta.key_rules = bit_of(rig, "free") | bit_of(rig, "pro");
    EXPECT_ANSWERS("++", alpha);
    EXPECT_ANSWERS("+l", roaming);
    ASSERT_COUNT(answer.verdict.rules, bit_of(rig, "pro"));
    ASSERT_COUNT(1ULL << (answer.verdict.refuser - 1), bit_of(rig, "pro"));
    ASSERT_COUNT(answer.now_ms, rig->now_ms);
    EXPECT_ANSWERS("+++l", beta);
    EXPECT_ANSWERS("+l", request(rig, "192.0.2.1", NULL));
    EXPECT_ANSWERS("+l", request(rig, "2001:db8::1", NULL));
    EXPECT_ANSWERS("l", request(rig, "2001:db8::2", NULL));
    EXPECT_ANSWERS("+++l", request(rig, "198.51.100.1", NULL));
    EXPECT_ANSWERS("+++l", request(rig, "198.51.100.2", NULL));
    ASSERT_COUNT(stats_of(rig).requests_admitted, 14);
    ASSERT_COUNT(stats_of(rig).requests_refused, 7);
    ASSERT_COUNT(counters_of(rig, "pro").passed.packets, 12);
    ASSERT_COUNT(counters_of(rig, "pro").dropped.packets, 4);
}

static void routes(struct rig *rig)
{
    BEGIN(rig, "limit login 1/h requests route login\nlimit rest 2/h requests otherwise\n"
               "limit packets 0/s\nlimit watch 0/s requests observe");

    struct ask ask = request(rig, "192.0.2.1", NULL);

    EXPECT_ANSWERS("+l", ask);
    ask.rules = ~bit_of(rig, "login");
    EXPECT_ANSWERS("++l", ask);
    ASSERT_COUNT(counters_of(rig, "watch").observed.packets, 3);
}

static void a_leaky_queue(struct rig *rig)
{
    BEGIN(rig, "limit paced 10/s requests leaky queue 2");
    EXPECT_ANSWERS("+++l", request(rig, "192.0.2.1", NULL));
    wait_ms(rig, 99);
    EXPECT_ANSWERS("l", request(rig, "192.0.2.1", NULL));
    wait_ms(rig, 1);
    EXPECT_ANSWERS("+l", request(rig, "192.0.2.1", NULL));
}

static void a_question_about_an_old_policy_does_nothing(struct rig *rig)
{
    const struct ask old = request(rig, "192.0.2.1", NULL);

    BEGIN(rig, "limit api 1/h requests");
    cr_assert(!put(old));
    EXPECT_ANSWERS("+l", request(rig, "192.0.2.1", NULL));
}

static void lists_and_bans(struct rig *rig)
{
    BEGIN(rig, "allow 192.0.2.1\ndeny 192.0.2.0/30\nlimit ssh 0/s port 22 ban 1h all\n"
               "limit api 1/min requests per key ban 1h all after 2");
    ban(rig, ip("192.0.2.4"), HOUR_MS);
    EXPECT_ANSWERS("+++", request(rig, "192.0.2.1", NULL));
    EXPECT_ANSWERS("d", request(rig, "192.0.2.2", NULL));
    EXPECT_ANSWERS("b", request(rig, "192.0.2.4", "alpha"));

    /* A ban on all reaches from requests to packets, and back. */
    EXPECT_ANSWERS("+llb", request(rig, "192.0.2.5", NULL));
    EXPECT(rig, "b", SYN(ip("192.0.2.5"), 443));
    EXPECT(rig, "lb", SYN(ip("192.0.2.6"), 22));
    EXPECT_ANSWERS("b", request(rig, "192.0.2.6", NULL));

    /* A ban on a key follows the key, and spares the address. */
    EXPECT_ANSWERS("+llb", request(rig, "192.0.2.7", "alpha"));
    EXPECT_ANSWERS("b", request(rig, "192.0.2.8", "alpha"));
    EXPECT_ANSWERS("+", request(rig, "192.0.2.7", "beta"));
    EXPECT(rig, "+", SYN(ip("192.0.2.7"), 443));

    import(rig, XL_IMPORT_BAN, "api", "2001:db8::1", 2 * HOUR_MS);
    wait_ms(rig, 2 * HOUR_MS - 1);
    EXPECT_ANSWERS("+", request(rig, "192.0.2.7", "alpha"));
    EXPECT(rig, "b", SYN(ip("2001:db8::2"), 443));
    wait_ms(rig, 1);
    EXPECT(rig, "+", SYN(ip("2001:db8::2"), 443));
}

static void provisional_admissions(struct rig *rig)
{
    BEGIN(rig, "limit local 2/h requests\nlimit strict 9/h requests shared strict");

    const struct xl_stats before = stats_of(rig);
    struct ask ask = request(rig, "192.0.2.1", NULL);

    ask.provisional = bit_of(rig, "strict");
    EXPECT_ANSWERS("++", ask);
    ASSERT_COUNT(stats_of(rig).requests_admitted, before.requests_admitted);
    cr_assert(judge_confirm(&judge, &answer));
    answer.verdict.reason = XL_REASON_LIMIT;
    answer.verdict.refuser = __builtin_ctzll(bit_of(rig, "strict")) + 1;
    cr_assert(judge_confirm(&judge, &answer));
    ASSERT_COUNT(stats_of(rig).requests_admitted, before.requests_admitted + 1);
    ASSERT_COUNT(stats_of(rig).requests_refused, before.requests_refused + 1);
    ASSERT_COUNT(counters_of(rig, "local").passed.packets, 1);
    ASSERT_COUNT(counters_of(rig, "strict").dropped.packets, 1);
    ASSERT_COUNT(budget_of(rig, "strict", ip("192.0.2.1")).remaining, 8);
    EXPECT_ANSWERS("+l", ask);
}

static int32_t unsent(const struct rig *rig, const char *name, struct prefix source)
{
    const struct xl_rule *rule = rule_of(rig, name);
    const struct subject subject = subject_under(rule, source, NULL);
    const uint32_t slot =
        ledger_find(rig->limiter, xl_table_of(rule->unit, subject.kind), rule->ledger_id, subject);

    cr_assert_neq(slot, XL_NO_SLOT);
    return *ledger_unsent(rig->limiter, slot);
}

static void spending_is_shared_both_ways(struct rig *rig)
{
    const struct prefix source = ip("192.0.2.1");

    BEGIN(rig, "limit api 10/h requests shared\nlimit upload 1000B/h fixed port 1 shared\n"
               "limit own 9/h port 2");

    const struct ask ask = request(rig, "192.0.2.1", NULL);

    import(rig, XL_IMPORT_SPENDING, "api", "192.0.2.1", 7);
    EXPECT_ANSWERS("+++ll", ask);
    ASSERT_COUNT(unsent(rig, "api", source), 3);

    EXPECT(rig, "++", UDP(source, 1, .size = 100));
    import(rig, XL_IMPORT_SPENDING, "upload", "192.0.2.1", 1700);
    EXPECT(rig, "ll", UDP(source, 1, .size = 100));
    ASSERT_COUNT(unsent(rig, "upload", source), 200);
    EXPECT(rig, "++", UDP(source, 2));
    ASSERT_COUNT(unsent(rig, "own", source), 0);

    /* What went past the limit elsewhere is owed. */
    wait_ms(rig, HOUR_MS);
    EXPECT(rig, "+l", UDP(source, 1, .size = 100));
}

static void a_packet_flood_evicts_no_request_budget(struct rig *rig)
{
    BEGIN(rig, "limit api 2/h requests\nlimit dns 9/s\nguard newcomers off");
    EXPECT_ANSWERS("+", request(rig, "192.0.2.1", NULL));
    for (uint32_t i = 0; i < 15 * rig->options.sources; i++) {
        wait_ms(rig, 1);
        EXPECT(rig, "+", UDP(nth_source(XL_IPV4, i), 53));
    }
    EXPECT_ANSWERS("+l", request(rig, "192.0.2.1", NULL));
}

ON_BOTH_HOOKS(requests, beside_packets, .sources = 1024)
{
    keys_and_tiers(rig);
    routes(rig);
    a_leaky_queue(rig);
    a_question_about_an_old_policy_does_nothing(rig);
    lists_and_bans(rig);
    provisional_admissions(rig);
    spending_is_shared_both_ways(rig);
    a_packet_flood_evicts_no_request_budget(rig);
    judge_close(&judge);
}
