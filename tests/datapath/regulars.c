/* Regulars first: who gets a budget that many share, when a flood makes it short. */
#include "harness/sent_back.h"
#include "model/random.h"
#include "serve/reply.h"

enum {
    RATE = 400,      /* packets or requests a second */
    MEAN_SIZE = 300, /* under a limit on bytes */
    STEP_MS = 4,
    CALM_MS = 12000,
    FLOOD_MS = 12000, /* long enough to grow senior, were there no shortage */
    FLOOD_A_STEP = 2,
    FLOOD_SOURCES = 40,
    REGULARS = 8,
    REGULAR_RATE = 120, /* of all together */
    BURST = 8,
    FIRST_REGULAR = 1000,
};

enum kind {
    NOBODY,
    IN_TIER,
    SENIOR,
    PROVEN, /* these two are not for requests */
    CONNECTED,
    KINDS,
};

struct scene {
    const char *algorithm;
    enum xl_unit unit;
    bool per_destination;
    enum kind kind;
    bool is_bursty;
};

struct traffic {
    uint64_t sent, passed; /* in the rule's unit */
};

struct play {
    struct rig *rig;
    struct scene scene;
    struct random random;
    enum xl_family family;
    struct traffic regulars, others;
    uint64_t admitted[FLOOD_MS / STEP_MS];
};

static const char *const algorithms[] = {"sliding", "fixed", "anchored", "bucket"};
static struct judge judge;
static struct judgement judgement; /* the last */

static uint64_t amount_of(struct scene scene)
{
    return scene.unit == XL_BYTES ? RATE * MEAN_SIZE : RATE;
}

static bool ask(const struct rig *rig, struct prefix source)
{
    const uint64_t generation = generation_in_force(rig->limiter);
    const struct snapshot live = {generation, .compiled = bank_of(rig->limiter, generation)};

    if (judge.generation != generation)
        ASSERT_OK(judge_follow(&judge, rig->limiter, &live));
    judgement.ask = (struct ask){.source = source, .rules = ~0ULL, .cost = 1};
    MUST(judge_request(&judge, &judgement));
    return judgement.verdict.reason == XL_PASSED;
}

static void offer(struct play *play, uint32_t number, struct traffic *traffic)
{
    const struct prefix source = nth_source(play->family, number);
    const uint32_t size = random_between(&play->random, 100, 2 * MEAN_SIZE - 100);
    const uint32_t cost = play->scene.unit == XL_BYTES ? size : 1;
    struct frame frame = UDP(source, 53, .size = size);

    if (play->scene.kind == CONNECTED && number >= FIRST_REGULAR)
        frame.protocol = IPPROTO_TCP;
    traffic->sent += cost;
    if (play->scene.unit == XL_REQUESTS ? ask(play->rig, source)
                                        : send_frame(play->rig, frame) == PASSED)
        traffic->passed += cost;
}

static void offer_regulars(struct play *play)
{
    const unsigned burst = play->scene.is_bursty ? BURST : 1;

    if (play->scene.kind == NOBODY ||
        random_between(&play->random, 1, SECOND_MS / STEP_MS * burst) > REGULAR_RATE)
        return;
    for (unsigned i = 0; i < burst; i++)
        offer(play,
              FIRST_REGULAR +
                  (play->scene.is_bursty ? i % REGULARS : random_next(&play->random) % REGULARS),
              &play->regulars);
}

static void begin(struct play *play)
{
    struct rig *rig = play->rig;
    const struct scene scene = play->scene;
    const char *unit = scene.unit == XL_REQUESTS ? "requests" : "port 53";
    AUTO_FREE char *tier = NULL;
    char first[PREFIX_TEXT_SIZE], last[PREFIX_TEXT_SIZE];

    tier =
        format_text("tier own %s-%s", prefix_format(nth_source(play->family, FIRST_REGULAR), first),
                    prefix_format(nth_source(play->family, FIRST_REGULAR + REGULARS), last));
    wait_ms(rig, 6 * DAY_MS);
    BEGIN(rig, "%s\nlimit pool %lu%s/s %s %s per %s\nlimit web 9/s port 80\nguard syn 0/s",
          scene.kind == IN_TIER ? tier : "", amount_of(scene), scene.unit == XL_BYTES ? "B" : "",
          unit, scene.algorithm, scene.per_destination ? "destination" : "total");
    wait_ms(rig, random_between(&play->random, 0, SECOND_MS));
    for (uint32_t i = 0; i < REGULARS; i++) {
        const struct prefix source = nth_source(play->family, FIRST_REGULAR + i);

        if (scene.kind == PROVEN)
            ASSERT_COUNT(send_and_answer(rig, SYN(source, 80)), PASSED);
        if (scene.kind == CONNECTED)
            send_out(rig, reversed(TCP(source, 53)));
    }
}

/* The most that was admitted past what the algorithm allows, in any second. */
static uint64_t excess_of(const struct play *play, uint64_t start_ms)
{
    const size_t steps = SECOND_MS / STEP_MS;
    const bool is_fixed = !strcmp(play->scene.algorithm, "fixed");
    const bool is_exact = is_fixed || !strcmp(play->scene.algorithm, "sliding");
    uint64_t most = 0;

    for (size_t i = steps; i < ARRAY_SIZE(play->admitted); i++)
        if (!is_fixed || (start_ms + (i + 1) * STEP_MS) % SECOND_MS < STEP_MS)
            most = xl_max(most, play->admitted[i] - play->admitted[i - steps]);
    return xl_excess(most, amount_of(play->scene) * (is_exact ? 1 : 2));
}

static void run_scene(struct rig *rig, struct scene scene, uint64_t seed)
{
    struct play play = {rig, scene, {seed}, .family = seed % 2};

    begin(&play);

    /* Only seniors need the calm; the other kinds must not owe their place to it. */
    for (unsigned ms = 0; ms < (scene.kind == SENIOR ? CALM_MS : CALM_MS / 2); ms += STEP_MS) {
        offer_regulars(&play);
        wait_ms(rig, STEP_MS);
    }

    const uint64_t start_ms = rig->now_ms;

    play.regulars = (struct traffic){0};
    for (size_t step = 0; step < ARRAY_SIZE(play.admitted); step++) {
        for (unsigned i = 0; i < (step ? FLOOD_A_STEP : 2 * RATE); i++)
            offer(&play, random_between(&play.random, 1, FLOOD_SOURCES), &play.others);
        offer_regulars(&play);
        play.admitted[step] = play.regulars.passed + play.others.passed;
        wait_ms(rig, STEP_MS);
    }

    const uint64_t whole = amount_of(scene) * FLOOD_MS / SECOND_MS;
    const uint64_t rest = whole - play.regulars.passed;
    const uint64_t lost = play.regulars.sent - play.regulars.passed;
    const uint64_t excess = excess_of(&play, start_ms);

    cr_expect(lost * 100 <= play.regulars.sent &&
                  play.others.passed * 100 >= rest * (scene.kind == NOBODY ? 95 : 50) &&
                  excess < (scene.unit == XL_BYTES ? 2 * MEAN_SIZE : 1),
              "%s, %s, unit %d, destination %d, kind %d, bursty %d: regulars lost %.2f%%, others "
              "got %lu%% of the rest, excess %lu",
              rig->hook, scene.algorithm, scene.unit, scene.per_destination, scene.kind,
              scene.is_bursty, 100.0 * (double)lost / (double)xl_max(play.regulars.sent, 1),
              play.others.passed * 100 / rest, excess);
}

/* Every algorithm meets every kind; the hook, the scope, the family and the manner take turns. */
static void run_scenes(struct rig *rig, enum xl_unit unit)
{
    const unsigned kinds = unit == XL_REQUESTS ? PROVEN : KINDS;

    for (unsigned i = 0; i < scaled(ARRAY_SIZE(algorithms) * kinds, 1); i++) {
        const unsigned algorithm = i / kinds, kind = (i + SENIOR) % kinds;

        if (unit != XL_REQUESTS && (i / 2 + unit) % 2 != (rig->probe.program == PROGRAM_TC))
            continue;
        run_scene(rig,
                  (struct scene){algorithms[algorithm], unit,
                                 unit != XL_REQUESTS && (algorithm / 2 + kind) % 2, kind,
                                 (algorithm + kind + unit) % 2},
                  100 * unit + i);
    }
}

ON_BOTH_HOOKS(regulars, come_first_for_packets)
{
    run_scenes(rig, XL_PACKETS);
}

ON_BOTH_HOOKS(regulars, come_first_for_bytes)
{
    run_scenes(rig, XL_BYTES);
}

/* The budget has room then, but a client that came back each second would be refused in vain. */
static void a_refusal_for_the_reserve_names_a_real_wait(struct rig *rig)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};

    BEGIN(rig, "tier own 192.0.2.1\nlimit pool 1600/h requests fixed per total");
    for (unsigned minute = 0; minute < 10; minute++, wait_ms(rig, MINUTE_MS))
        cr_assert(ask(rig, ip("192.0.2.1")));
    while (ask(rig, ip("192.0.2.2")))
        continue;
    ASSERT_OK(snapshot_take(rig->limiter, SNAPSHOT_COMPILED, &snapshot));

    struct reply reply;

    reply_to(&(struct view){.limiter = rig->limiter, .snapshot = snapshot}, &judgement, NULL, 0,
             &reply);
    ASSERT_BETWEEN(reply.retry_after_s, 60, 600);
    for (uint64_t minute = 0; minute <= reply.retry_after_s / 60; minute++, wait_ms(rig, MINUTE_MS))
        cr_assert(ask(rig, ip("192.0.2.1")));
    cr_assert(ask(rig, ip("192.0.2.2")));
}

/* As a monitoring probe does: long silences, and then several requests at once. */
static void a_regular_may_pause(struct rig *rig)
{
    BEGIN(rig, "tier own 192.0.2.1\nlimit pool 20/s requests per total");
    for (unsigned round = 0; round < 6; round++) {
        wait_ms(rig, 5 * SECOND_MS);
        while (round >= 2 && ask(rig, nth_source(XL_IPV4, round)))
            continue;
        for (unsigned i = 0; i < 5; i++)
            cr_assert(ask(rig, ip("192.0.2.1")), "round %u", round);
    }

    /* Once it has left, nothing is held back for it. */
    wait_ms(rig, MINUTE_MS);
    for (unsigned i = 0; i < 20; i++)
        cr_assert(ask(rig, ip("192.0.2.2")));
}

static void run_request_scenes(struct rig *rig)
{
    run_scenes(rig, XL_REQUESTS);
    a_refusal_for_the_reserve_names_a_real_wait(rig);
    a_regular_may_pause(rig);
    judge_close(&judge);
}

Test(regulars, come_first_for_requests)
{
    rig_run(PROGRAM_XDP, (struct rig_options){0}, run_request_scenes);
}

ON_BOTH_HOOKS(regulars, one_that_comes_during_a_flood_at_a_destination_gets_in)
{
    unsigned passed = 0;

    BEGIN(rig, "tier own 192.0.2.1\nlimit guest 100/s udp per destination bucket");
    for (unsigned step = 0; step < 1000; step++, wait_ms(rig, STEP_MS)) {
        send_many(rig, 2, UDP(ip("192.0.2.2"), 53));
        if (step >= 500 && step % 25 == 1)
            passed += send_frame(rig, UDP(ip("192.0.2.1"), 53)) == PASSED;
    }
    ASSERT_BETWEEN(passed, 19, 20);
}
