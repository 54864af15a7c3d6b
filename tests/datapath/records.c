/* Budgets and bans that move to another clock or another limiter. */
#include <inttypes.h>
#include <sys/mman.h>

#include "harness/rig.h"
#include "kernel/state/imports.h"
#include "model/model.h"
#include "model/random.h"
#include "store/backup.h"
#include "store/restore.h"
#include "util/text.h"

enum {
    STEPS = 200,
    TYPICAL_BYTES = 800,
};

#define CLIENT ip("192.0.2.1")

/* One client under the rule "moved". The model's clock runs on, whatever the limiter's does. */
struct run {
    struct rig *rig;
    int importer;
    uint64_t seed;
    struct random random;
    struct model model;
    bool counts_bytes;
    uint64_t model_ms;
    unsigned refused;
};

static void start(struct run *run)
{
    static const char *const words[] = {"sliding", "fixed", "anchored", "bucket"};
    static const uint64_t periods_ms[] = {100, 1001, MINUTE_MS, DAY_MS};
    const struct model_limit limit = {
        .algorithm = run->seed % ARRAY_SIZE(words),
        .amount = random_magnitude(&run->random, 1, 40) * (run->counts_bytes ? TYPICAL_BYTES : 1),
        .period_ms = RANDOM_PICK(&run->random, periods_ms),
        .tick_ms = (run->rig->limiter->control->geometry.tick_ns + 999999) / 1000000,
    };

    apply(run->rig, "limit moved %" PRIu64 "%s/%" PRIu64 "ms %s%s", limit.amount,
          run->counts_bytes ? "B" : "", limit.period_ms, words[limit.algorithm],
          random_one_in(&run->random, 3) ? " per total" : "");
    run->model.limit = limit;
    run->model_ms = run->rig->now_ms;
}

static void pass_time(struct run *run, uint64_t duration_ms)
{
    run->model_ms += duration_ms;
    wait_ms(run->rig, duration_ms);
}

static void send_one(struct run *run)
{
    const uint32_t size = random_between(&run->random, 100, 1500);
    const bool passed = send_frame(run->rig, UDP(CLIENT, 53, .size = size)) == PASSED;
    const char *fault =
        model_check(&run->model, run->model_ms, run->counts_bytes ? size : 1, passed);

    if (fault)
        cr_assert_fail("seed %" PRIu64 ": %s", run->seed, fault);
    run->refused += !passed;
}

static struct record record_now(const struct rig *rig)
{
    const struct xl_rule *rule = rule_of(rig, "moved");
    const uint32_t slot =
        ledger_find_budget(rig->limiter, rule, subject_under(rule, CLIENT, NULL), false);
    struct record record = {CLIENT.address, XL_KEY_IPV4, CLIENT.length, .kind = RECORD_BUDGET};

    if (slot != XL_NO_SLOT)
        MUST(record_of_entry(policy_in_force(rig->limiter), XL_TABLE_SOURCES,
                             ledger_entry(rig->limiter, slot), &record));
    return record;
}

static void forget(const struct rig *rig)
{
    const struct xl_rule *rule = rule_of(rig, "moved");
    const uint32_t slot =
        ledger_find_budget(rig->limiter, rule, subject_under(rule, CLIENT, NULL), false);

    if (slot != XL_NO_SLOT)
        ledger_forget(rig->limiter, slot);
}

static void put(const struct run *run, const struct record *record, const struct record *earlier)
{
    if (record_put(run->rig->limiter, run->importer, record, earlier) != RESULT_OK)
        cr_assert_fail("%s", error_message());
}

/* As over a reboot. A fixed window goes by UTC, and the rig has one clock for both. */
static void move_to_another_clock(struct run *run)
{
    struct rig *rig = run->rig;
    struct record record = record_now(rig);

    forget(rig);
    pass_time(run, random_magnitude(&run->random, 0, 2 * run->model.limit.period_ms));

    const uint64_t then_ms = rig->now_ms;

    if (run->model.limit.algorithm != MODEL_FIXED)
        wait_ms(rig, random_between(&run->random, 1ULL << 32, 1ULL << 41) - then_ms);
    if (!record_shift(&record, rule_of(rig, "moved"), then_ms, rig->now_ms, rig->now_ms))
        return;
    put(run, &record, NULL);
    if (random_one_in(&run->random, 2))
        put(run, &record, NULL);
}

/* As in a resize: a copy, and then what the old table has had since. */
static void move_in_two_steps(struct run *run)
{
    const struct record earlier = record_now(run->rig);

    for (uint64_t left = random_between(&run->random, 0, 5); left; left--)
        send_one(run);

    const struct record later = record_now(run->rig);

    forget(run->rig);
    put(run, &earlier, NULL);
    put(run, &later, &earlier);
}

static void budgets_follow_the_model(struct rig *rig)
{
    const unsigned seeds = scaled(96, 8);
    AUTO_CLOSE int importer = -1;
    unsigned refused = 0;

    ASSERT_OK(importer_load(rig->limiter, &importer));
    for (uint64_t seed = 0; seed < seeds; seed++) {
        struct run run = {rig, importer, seed, {seed}, .counts_bytes = seed & 4};

        start(&run);

        const uint64_t packets = run.model.limit.amount / (run.counts_bytes ? TYPICAL_BYTES : 1);

        for (unsigned step = 0; step < STEPS; step++) {
            send_one(&run);
            pass_time(&run,
                      random_between(&run.random, 0, run.model.limit.period_ms / packets / 2));
            if (random_one_in(&run.random, 10))
                (random_one_in(&run.random, 2) ? move_to_another_clock : move_in_two_steps)(&run);
        }
        refused += run.refused;
        model_free(&run.model);
        forget(rig);
    }
    ASSERT_BETWEEN(refused, seeds * STEPS / 4, seeds * STEPS * 9 / 10);
}

Test(records, keep_budgets_exact)
{
    rig_run(PROGRAM_XDP, (struct rig_options){.sources = 1024}, budgets_follow_the_model);
}

#define POLICY                                                                                     \
    "limit sliding 3/h port 1\nlimit fixed 3/h fixed port 2\nlimit anchored 3/h anchored port 3\n" \
    "limit bucket 3/h bucket port 4\nlimit total 3/h port 5 per total\n"                           \
    "limit ssh 0/h port 22 ban 1h after 3"

#define BY_RULE ip("2001:db8:1::1")
#define BY_HAND ip("198.51.100.0/24")

static void spend_and_back_up(struct rig *rig, struct store *backup)
{
    char path[] = "/tmp/xdplimit-backup-XXXXXX";
    AUTO_CLOSE const int fd = mkstemp(path);
    struct backup_counts counts;

    BEGIN(rig, POLICY "\nlimit brief 1/s port 6");
    EXPECT(rig, "+", UDP(CLIENT, 6));
    wait_ms(rig, 10 * MINUTE_MS);
    for (uint16_t port = 1; port <= 5; port++)
        EXPECT(rig, "+++l", UDP(CLIENT, port));
    EXPECT(rig, "ll", SYN(CLIENT, 22));
    EXPECT(rig, "lllb", SYN(BY_RULE, 22));
    ban(rig, BY_HAND, HOUR_MS);
    MUST(fd >= 0);
    ASSERT_OK(backup_write(rig->limiter, path, &counts));
    ASSERT_COUNT(counts.budgets, 5);
    ASSERT_COUNT(counts.bans, 2);
    ASSERT_OK(backup_open(path, backup));
    MUST(unlink(path) == 0);
}

/* The rules stand in another order, and a second time changes nothing. */
static void restore(struct rig *rig, struct store *backup, uint64_t now_ms)
{
    struct backup_counts counts;

    apply(rig, "# nothing");
    apply(rig, "limit first 9/s port 9\n" POLICY);
    unban(rig, BY_HAND);
    wait_ms(rig, now_ms - rig->now_ms);
    for (unsigned times = 0; times < 2; times++) {
        ASSERT_OK(restore_all(rig->limiter, backup, RESTORE_BACKUP, &counts));
        ASSERT_COUNT(counts.budgets, 5);
        ASSERT_COUNT(counts.bans, 2);
    }
}

/* `age_ms` have passed since the backup, and less than the 20 minutes of one token. */
static void expect_the_rest_of_the_hour(struct rig *rig, uint64_t age_ms)
{
    static const uint16_t windows[] = {1, 3, 5};

    EXPECT(rig, "lb", SYN(CLIENT, 22));
    wait_ms(rig, 20 * MINUTE_MS - age_ms - 1);
    EXPECT(rig, "l", UDP(CLIENT, 4));
    wait_ms(rig, 1);
    EXPECT(rig, "+l", UDP(CLIENT, 4));
    wait_ms(rig, 40 * MINUTE_MS - 1);
    for (unsigned over = 0; over < 2; over++, wait_ms(rig, 1)) {
        for (size_t i = 0; i < ARRAY_SIZE(windows); i++)
            EXPECT(rig, over ? "+++l" : "l", UDP(CLIENT, windows[i]));
        EXPECT(rig, over ? "l" : "b", SYN(BY_RULE, 22));
        EXPECT(rig, over ? "+" : "b", SYN(ip("198.51.100.9"), 80));
    }
}

Test(records, outlast_a_reboot_in_a_backup)
{
    static struct rig before, after;
    CLEANUP(store_close) struct store backup = {0};

    rig_open(&before, PROGRAM_XDP, (struct rig_options){.sources = 1024});
    rig_open(&after, PROGRAM_TC, (struct rig_options){.sources = 2048});
    spend_and_back_up(&before, &backup);

    /* A host that has yet to learn the time counts none as passed. */
    restore(&after, &backup, before.now_ms - 10000 * DAY_MS);
    expect_the_rest_of_the_hour(&after, 0);

    restore(&after, &backup, before.now_ms + 5 * MINUTE_MS);
    ASSERT_COUNT(budget_of(&after, "fixed", CLIENT).wait_ms, 45 * MINUTE_MS);
    expect_the_rest_of_the_hour(&after, 5 * MINUTE_MS);

    /* In the rig UTC is the limiter's clock, so only an edit can set them apart. */
    const uint64_t utc_ms = before.now_ms - 1000 * DAY_MS - 12345;

    ASSERT_OK(store_run(&backup, "UPDATE limiters SET utc_ms = ?", "n", utc_ms));
    restore(&after, &backup, utc_ms + 5 * MINUTE_MS);
    expect_the_rest_of_the_hour(&after, 5 * MINUTE_MS);
    rig_close(&before);
    rig_close(&after);
}
