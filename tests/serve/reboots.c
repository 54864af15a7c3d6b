/* What is spent outlasts the limiter. A reboot is an unload, and a power cut a kill before it. */
#include "plans.h"

#include <fcntl.h>
#include <signal.h>
#include <sqlite3.h>
#include <sys/mman.h>
#include <zlib.h>

#define JOURNAL "/run/state/quotas/pro.spent"
#define STORE   "/run/state/state.db"
#define PLAN    PAID_TIER "limit pro 100/day requests per customer\n"

enum {
    MANY = 30000
};

LAB_SUITE(reboots);

static long long spend(int cost, const char *headers)
{
    return header_of(get(text("/check?cost=%d", cost), headers), "RateLimit-Remaining");
}

static struct process begin(const char *policy)
{
    write_keys();
    apply(policy);
    return start_serve();
}

static struct process boot(void)
{
    run("xdplimit unload; xdplimit apply " POLICY_FILE);
    return start_serve();
}

static void cut_power(struct process serve)
{
    MUST(kill(serve.pid, SIGKILL) == 0);
    process_finish(serve);
}

/* 0 while there is no store. */
static long long query(const char *sql)
{
    return strtoll(
        attempt("test -s " STORE " && sqlite3 -cmd '.timeout 9000' " STORE " '%s'", sql).out, NULL,
        10);
}

/* Returns once that is in the store, which must be up to date. */
static void spend_and_store(int cost, const char *headers)
{
    const long long before = query("SELECT sum(checksum) FROM records");

    spend(cost, headers);
    AWAIT(query("SELECT sum(checksum) FROM records") != before);
}

Test(reboots, keep_every_long_rule_of_any_algorithm_and_key)
{
    avoid_midnight();

    struct process serve = begin(
        PAID_TIER "limit a 50/month requests per customer\nlimit b 50/h requests per key\n"
                  "limit c 50/day requests bucket\nlimit d 50/2h requests anchored per total\n"
                  "limit e 50/59min requests\n");

    spend(2, "X-Real-IP: " CLIENT6 "\r\n");
    spend(7, AS_ACME);
    for (int i = 0; i < 2; i++) {
        stop(serve);
        serve = boot();
    }

    const char *acme = get("/quota", AS_ACME), *other = get("/quota", "X-Real-IP: " CLIENT6 "\r\n");

    for (const char *rule = "abc"; *rule; rule++) {
        ASSERT_CONTAINS(acme, text("\"%c\";r=43;", *rule));
        ASSERT_CONTAINS(other, text("\"%c\";r=48;", *rule));
    }
    ASSERT_CONTAINS(acme, "\"d\";r=41;");
    ASSERT_CONTAINS(acme, "\"e\";r=50;");
    ASSERT_BETWEEN(strtol(strstr(acme, "\"b\";r=43;t=") + strlen("\"b\";r=43;t="), NULL, 10), 3400,
                   3600);
    ASSERT_CONTAINS(stop(serve).err, "restored 2 spent budgets of a\n");
}

/* Adds to the UTC of each frame. It knows the format apart from the daemon's code. */
static void shift_journal(long long ms)
{
    struct __attribute__((packed)) frame {
        uint32_t check, size;
        uint64_t now_ms, utc_ms;
    };
    const size_t size = strtoll(run("stat -c %%s " JOURNAL), NULL, 10);
    AUTO_CLOSE const int fd = open(JOURNAL, O_RDWR | O_CLOEXEC);
    uint8_t *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    MUST(bytes != MAP_FAILED);
    for (uint8_t *at = bytes + strlen("xdplimit spent 1\n"); at < bytes + size;) {
        struct frame *frame = (struct frame *)at;

        frame->utc_ms += ms;
        frame->check = crc32(0, at + sizeof(frame->check),
                             sizeof(*frame) - sizeof(frame->check) + frame->size);
        at += sizeof(*frame) + frame->size;
    }
    munmap(bytes, size);
}

/* As if the host had been off for so long. */
static void age_store(long long minutes)
{
    query(text("UPDATE limiters SET utc_ms = utc_ms - %lld", minutes * 60000));
}

Test(reboots, allow_for_the_time_that_the_host_was_off)
{
    struct process serve = begin("limit pro 100/h requests\n");

    spend(100, FROM_CLIENT);
    stop(serve);
    age_store(40);
    serve = boot();
    ASSERT_BETWEEN(header_of(get("/check", FROM_CLIENT), "Retry-After"), 1000, 1200);
    stop(serve);
    age_store(21);
    serve = boot();
    ASSERT_COUNT(spend(1, FROM_CLIENT), 99);
    stop(serve);
}

Test(reboots, a_power_cut_keeps_what_is_10_seconds_old)
{
    struct process serve = begin(PLAN);

    spend_and_store(1, AS_ACME);
    spend(9, AS_ACME);
    sleep(10);
    cut_power(serve);
    /* Killed again before it has stored anything, it restores twice. */
    cut_power(boot());
    serve = start_serve();
    ASSERT_COUNT(spend(1, AS_ACME), 89);
    stop(serve);
}

Test(reboots, a_backup_adds_nothing_before_or_after_the_daemon)
{
    struct process serve = begin(PLAN);

    spend(10, AS_ACME);
    stop(serve);
    run("xdplimit backup /run/backup; xdplimit unload; xdplimit apply " POLICY_FILE ";"
        "xdplimit restore /run/backup");
    serve = start_serve();
    ASSERT_COUNT(spend(1, AS_ACME), 89);
    stop(serve);
    serve = boot();
    ASSERT_COUNT(spend(1, AS_ACME), 88);
    run("xdplimit restore /run/backup");
    ASSERT_COUNT(spend(1, AS_ACME), 87);
    stop(serve);
}

Test(reboots, spending_waits_for_its_rule_to_come)
{
    struct process serve = begin(PLAN);

    spend(10, AS_ACME);
    run("xdplimit unload");
    apply("limit other 5/day requests\n");
    AWAIT(spend(1, AS_ACME) == 4);
    stop(serve);
    run("xdplimit unload");
    serve = start_serve();
    apply(PAID_TIER "limit other 500/day requests\n");
    AWAIT(spend(0, AS_ACME) == 499);
    run("xdplimit limit pro 200/day requests per customer");
    ASSERT_COUNT(spend(1, AS_ACME), 189);
    stop(serve);
}

Test(reboots, bring_back_nothing_that_was_forgiven)
{
    struct process serve = begin(PLAN);

    spend_and_store(10, AS_ACME);
    spend(20, FROM_OTHER);
    spend_and_store(30, FROM_CLIENT);
    run("xdplimit unban --customer Acme");
    stop(serve);
    run("xdplimit unban " OTHER4);
    serve = start_serve();
    ASSERT_COUNT(spend(0, FROM_OTHER), 100);
    stop(serve);
    serve = boot();
    ASSERT_COUNT(spend(0, AS_ACME) + spend(0, FROM_OTHER), 200);
    ASSERT_COUNT(spend(0, FROM_CLIENT), 70);
    stop(serve);
}

Test(reboots, follow_a_resize_and_a_new_order_of_rules)
{
    struct process serve = begin(PLAN);

    spend_and_store(10, AS_ACME);
    run("xdplimit resize 5000");
    apply(PAID_TIER "limit first 1000/day requests\nlimit pro 100/day requests per customer\n");
    spend(5, AS_ACME);
    stop(serve);
    serve = boot();
    ASSERT_CONTAINS(get("/quota", AS_ACME), "\"first\";r=995;");
    ASSERT_COUNT(spend(0, AS_ACME), 85);
    stop(serve);
}

Test(reboots, keep_a_credit_given_while_no_daemon_ran)
{
    struct process serve = begin(PLAN);

    spend(100, AS_ACME);
    run("xdplimit credit Acme pro 20 --state-dir /run/state");
    ASSERT_COUNT(spend(5, AS_ACME), 15);
    stop(serve);
    run("xdplimit credit Acme pro 7 --state-dir /run/state");
    for (int i = 0; i < 2; i++) {
        serve = boot();
        ASSERT_CONTAINS(get("/quota", AS_ACME), "\"limit\": 127, \"remaining\": 22,");
        stop(serve);
    }
}

Test(reboots, add_a_credit_to_those_that_are_yet_to_come_back)
{
    avoid_midnight();
    stop(begin(PLAN));
    run("xdplimit credit Acme pro 20 --state-dir /run/state; xdplimit unload;"
        "xdplimit apply " POLICY_FILE);
    ASSERT_CONTAINS(run("xdplimit credit Acme pro 7 --state-dir /run/state"), "that makes 27,");

    const struct process serve = start_serve();

    ASSERT_COUNT(spend(0, AS_ACME), 127);
    stop(serve);
}

/* The daemon is held up in its restore, by a lock on the store. */
static void change_during_restore(const char *change)
{
    avoid_midnight();

    struct process serve = begin(PLAN);
    sqlite3 *lock;

    spend(10, AS_ACME);
    stop(serve);
    run("xdplimit unload; xdplimit apply " POLICY_FILE "; rm " STORE "-daemon");
    MUST(sqlite3_open(STORE, &lock) == SQLITE_OK &&
         sqlite3_exec(lock, "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE", NULL, NULL, NULL) ==
             SQLITE_OK);
    serve = start_serve();
    AWAIT(access(STORE "-daemon", F_OK) == 0);
    run("%s", change);
    sqlite3_close(lock);

    const char *quota = get("/quota", AS_ACME);

    ASSERT_CONTAINS(quota, "\"pro\";r=90;");
    ASSERT_LACKS(quota, "\"other\";r=90;");
    stop(serve);
}

Test(reboots, a_new_order_of_rules_during_a_restore_charges_no_other)
{
    change_during_restore(
        "sed -i '/^limit pro/i limit other 100/day requests per customer' " POLICY_FILE
        "; xdplimit apply " POLICY_FILE);
}

Test(reboots, a_resize_during_a_restore_loses_nothing)
{
    change_during_restore("xdplimit resize 5000");
}

Test(reboots, a_credit_goes_to_the_daemons_folder)
{
    write_keys();
    apply(PLAN);

    const struct process serve =
        start_server("cd /run; exec xdplimit serve --state-dir state", SERVE_PORT);

    spend(1, AS_ACME);
    stop(serve);
    ASSERT_LACKS(attempt("xdplimit resize 5000; xdplimit credit Acme pro 21").err, "warning");
    ASSERT_CONTAINS(run("xdplimit usage --credits --csv --state-dir /run/state"), ",21");
    ASSERT_TEXT(attempt("xdplimit credit Acme pro 1 --state-dir /run/state/").err, "");
    ASSERT_CONTAINS(attempt("xdplimit credit Acme pro 1 --state-dir /run/other").err,
                    "keeps its state in /run/state,");
    ASSERT_CONTAINS(attempt("xdplimit credit Acme pro 1 --state-dir ''").err, "is empty");
}

Test(reboots, bring_back_nothing_that_was_forgiven_while_no_daemon_ran)
{
    avoid_midnight();

    struct process serve = begin(PLAN);

    spend(10, AS_ACME);
    spend(20, FROM_OTHER);
    spend(30, FROM_CLIENT);
    stop(serve);
    run("xdplimit unban --customer Acme; xdplimit unban " OTHER4);
    serve = boot();
    ASSERT_COUNT(spend(0, AS_ACME) + spend(0, FROM_OTHER), 200);
    ASSERT_COUNT(spend(0, FROM_CLIENT), 70);
    stop(serve);

    /* What waits for its rule is not written over. */
    write_file(POLICY_FILE, "limit other 5/day requests\n");
    serve = boot();
    spend(1, FROM_OTHER);
    stop(serve);
    apply(PLAN);
    ASSERT_TEXT(attempt("xdplimit unban " OTHER4).err, "");
    serve = start_serve();
    ASSERT_COUNT(spend(0, FROM_CLIENT), 70);
    stop(serve);
}

static void store_three_budgets(void)
{
    avoid_midnight();

    const struct process serve = begin(PLAN);

    spend(10, FROM_CLIENT);
    spend(10, FROM_OTHER);
    spend(10, AS_ACME);
    stop(serve);
}

static void assert_warns_and_keeps(int budgets)
{
    struct process serve = boot();

    ASSERT_COUNT(spend(0, FROM_CLIENT) + spend(0, FROM_OTHER) + spend(0, AS_ACME),
                 300 - 10 * budgets);
    ASSERT_COUNT(metric("xdplimit_quota_store_failing"), 1);
    ASSERT_CONTAINS(run("xdplimit events"), "stored quotas were damaged");
    ASSERT_CONTAINS(stop(serve).err, "stored quotas were damaged");
    serve = boot();
    ASSERT_COUNT(spend(0, FROM_CLIENT) + spend(0, FROM_OTHER) + spend(0, AS_ACME),
                 300 - 10 * budgets);
    ASSERT_COUNT(metric("xdplimit_quota_store_failing"), 0);
    ASSERT_LACKS(stop(serve).err, "warning");
}

Test(reboots, a_damaged_value_costs_one_page_and_is_told)
{
    store_three_budgets();
    query("UPDATE records SET packed = zeroblob(length(packed)) WHERE id = (SELECT max(id) FROM "
          "records)");
    assert_warns_and_keeps(2);
}

Test(reboots, set_aside_a_store_that_cannot_be_read)
{
    store_three_budgets();
    run("truncate -s 100 " STORE);
    assert_warns_and_keeps(0);
    ASSERT_TEXT(run("stat -c %%s " STORE ".set-aside"), "100\n");
}

/* Release 0.2.0 wrote it under this policy, in two passes. */
static void place_journal_of_format_1(void)
{
    const long long written_utc_ms = 1798903145000;

    write_keys();
    apply(PAID_TIER "limit pro 100/30d requests per customer anchored\n");
    run("mkdir -p /run/state/quotas; cp tests/serve/format-1.spent " JOURNAL);
    shift_journal(time(NULL) * 1000LL - written_utc_ms);
}

Test(reboots, open_a_journal_of_format_1_whole)
{
    place_journal_of_format_1();
    for (int i = 0; i < 2; i++) {
        const struct process serve = boot();

        ASSERT_COUNT(spend(0, AS_ACME), 65);
        ASSERT_COUNT(spend(0, FROM_CLIENT), 80);
        ASSERT_LACKS(stop(serve).err, "warning");
    }
}

Test(reboots, tell_of_a_cut_journal_of_format_1)
{
    place_journal_of_format_1();
    run("truncate -s -3 " JOURNAL);

    const struct process serve = start_serve();

    ASSERT_COUNT(spend(0, AS_ACME), 70);
    ASSERT_COUNT(spend(0, FROM_CLIENT), 80);
    ASSERT_CONTAINS(stop(serve).err, "is damaged in 1 place\n");
}

Test(reboots, leave_a_newer_store_alone)
{
    store_three_budgets();
    query("PRAGMA user_version = 2");
    run("cp " STORE " /run/newer");
    ASSERT_CONTAINS(stop(boot()).err, "has schema version 2");
    run("cmp /run/newer " STORE);
}

Test(reboots, lose_nothing_to_a_disk_that_was_full_for_a_while)
{
    run("mkdir /run/state; mount -t tmpfs -o size=1m disk /run/state");

    struct process serve = begin(PLAN);

    attempt("cat /dev/zero > /run/state/filler");
    ASSERT_COUNT(spend(10, AS_ACME), 90);
    AWAIT(metric("xdplimit_quota_store_failing"));
    run("rm /run/state/filler");
    AWAIT(!metric("xdplimit_quota_store_failing"));
    cut_power(serve);
    serve = boot();
    ASSERT_COUNT(spend(0, AS_ACME), 90);
    stop(serve);
}

Test(reboots, a_second_limiter_leaves_the_folder_to_the_first)
{
    const struct process serve = begin(PLAN);

    spend_and_store(10, FROM_CLIENT);

    const struct process second =
        start_server("export XDPLIMIT_PIN_DIR=/sys/fs/bpf/second; xdplimit apply " POLICY_FILE
                     "; exec " SERVE " --listen 127.0.0.1:9000",
                     9000);

    ASSERT_CONTAINS(run("curl -sH 'X-Real-IP: " CLIENT4 "' 127.0.0.1:9000/quota"),
                    "\"remaining\": 100");
    ASSERT_CONTAINS(stop(second).err, "give each a --state-dir");
    stop(serve);
}

/* Once for each of so many clients, who must all be left with the same. */
static void spend_for(int clients, int left)
{
    enum {
        BATCH = 250
    };
    const char *wanted = text("Remaining: %d\t", left);
    AUTO_CLOSE const int fd = dial();

    for (int first = 0; first < clients; first += BATCH) {
        char body[BATCH * 64], *end = body;
        int right = 0;

        for (int i = first; i < first + BATCH; i++)
            end += sprintf(end, "address=10.0.%d.%d&key=sk-of-many-%08d\n", i / 256, i % 256, i);
        send_text(fd, text("POST /check-batch HTTP/1.1\r\nContent-Length: %td\r\n\r\n%s",
                           end - body, body));
        for (const char *at = read_reply(fd); (at = strstr(at, wanted)); at++)
            right++;
        if (right != BATCH)
            cr_assert_fail("only %d of a batch had %d left", right, left);
    }
}

Test(reboots, keep_one_record_for_each_of_many_clients)
{
    avoid_midnight();

    struct process serve = begin(PLAN);

    for (int left = 99; left > 96; left--) {
        spend_for(MANY, left);
        stop(serve);
        ASSERT_COUNT(query("SELECT sum(count) FROM records"), MANY);
        serve = boot();
    }
    stop(serve);
}

Test(reboots, a_damaged_page_costs_only_its_own_budgets)
{
    avoid_midnight();

    const struct process serve = begin(PLAN);

    spend_for(MANY, 99);
    stop(serve);
    run("dd if=/dev/zero of=" STORE " bs=4096 seek=50 count=1 conv=notrunc");
    ASSERT_CONTAINS(stop(boot()).err, "stored quotas were damaged");
    ASSERT_BETWEEN(query("SELECT sum(count) FROM records"), MANY - 400, MANY - 1);
}

static void list_keys(int count)
{
    run("seq -f sk-of-many-%%08.0f 0 %d > /run/many.txt", count - 1);
}

Test(reboots, keys_that_have_left_push_out_none_that_are_listed)
{
    avoid_midnight();
    list_keys(2 * MANY);

    struct process serve = begin("tier paid keys many.txt\nlimit pro 100/day requests per key\n");

    spend_for(2 * MANY, 99);
    stop(serve);
    run("xdplimit backup /run/backup");
    list_keys(1000);
    serve = boot();
    spend_for(1000, 98);
    ASSERT_CONTAINS(stop(serve).err, "had no room");
    run("rm " STORE "*; xdplimit unload; xdplimit apply " POLICY_FILE
        "; xdplimit restore /run/backup");
    serve = start_serve();
    spend_for(1000, 98);
    ASSERT_LACKS(run("xdplimit status"), "remembered for");
    stop(serve);
}

Test(reboots, keys_that_have_changed_tier_push_out_none_that_stay)
{
    avoid_midnight();
    list_keys(2 * MANY);
    run("echo sk-of-the-free-tier > /run/free.txt");

    struct process serve = begin("tier paid keys many.txt\ntier free keys free.txt\n"
                                 "limit pro 100/day requests from @paid per key\n");

    spend_for(2 * MANY, 99);
    stop(serve);
    run("tail -n +1001 /run/many.txt > /run/free.txt");
    list_keys(1000);
    serve = boot();
    spend_for(1000, 98);
    stop(serve);
}
