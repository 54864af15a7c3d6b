/* Each request is stored once, whatever happens to the disk or the writer. */
#include <fcntl.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "fixture.h"
#include "usage/batch.h"

USAGE_SUITE(counts);

static void capture_errors(void)
{
    AUTO_CLOSE const int file = open("/run/errors", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    MUST(dup2(file, STDERR_FILENO) >= 0);
}

Test(counts, by_hour_customer_tier_and_rule)
{
    struct meter *meter = open_meter();

    admit(meter, "acme", 2);
    meter_count(meter, (struct metered){"acme", "paid", "pro", .surcharge = 0}, false,
                NOON_MS + HOUR_MS - 1);
    meter_count(meter, (struct metered){"acme", "paid", "pro", .surcharge = 0}, true,
                NOON_MS + HOUR_MS);
    meter_count(meter, (struct metered){"acme", "paid", "search", .surcharge = 0}, true, NOON_MS);
    meter_count(meter, (struct metered){"acme", "trial", "pro", .surcharge = 0}, false, NOON_MS);
    meter_count(meter, (struct metered){NULL, "", "", .surcharge = 0}, true, NOON_MS);
    meter_close(&meter);
    meter = open_meter();
    admit(meter, "acme", 5);
    meter_close(&meter);
    ASSERT_TEXT(run(USAGE " --csv"),
                HEADER NOON ",web1,(no key),,,1,0,1\n" NOON ",web1,acme,paid,pro,7,1,7\n" NOON
                            ",web1,acme,paid,search,1,0,1\n" NOON ",web1,acme,trial,pro,0,1,0\n"
                            "2026-01-31T13:00:00Z,web1,acme,paid,pro,1,0,1\n");
}

Test(counts, no_customer_of_100000_is_forgotten)
{
    struct meter *meter = open_meter();
    char customer[16];

    for (unsigned i = 0; i < 200000; i++) {
        snprintf(customer, sizeof(customer), "c%u", i % 100000);
        admit(meter, customer, 1);
    }
    meter_close(&meter);
    ASSERT_TEXT(query("SELECT count(*), min(admitted), max(admitted) FROM usage"), "100000|2|2\n");
}

static void admit_many(struct meter *meter, unsigned customers)
{
    for (unsigned i = 0; i < customers; i++) {
        AUTO_FREE char *customer = format_text("c%u", i);

        admit(meter, customer, 1);
    }
}

static const char *sums(void)
{
    return run(USAGE " --csv | awk -F, 'NR > 1 { n++; units += $8 } END { print n, units }'");
}

Test(counts, of_a_large_batch_are_read_from_its_draft_and_once_after_it)
{
    struct meter *meter = open_meter();

    admit_many(meter, 5);
    await_metric(meter, "xdplimit_usage_stored_requests_total 5");
    admit_many(meter, 20000);
    await_metric(meter, "xdplimit_usage_unstored_requests 0");
    ASSERT_TEXT(sums(), "20000 20005\n");
    admit(meter, "c3", 10);
    await_metric(meter, "xdplimit_usage_unstored_requests 0");
    ASSERT_TEXT(run(USAGE " --csv --customer c3"), HEADER NOON ",web1,c3,paid,pro,12,0,12\n");
    ASSERT_TEXT(run(USAGE " --csv --until 2026-01-31T12:00"), HEADER);
    run("mkdir /run/copy; sqlite3 " DATABASE " '.backup /run/copy/usage.db'");
    ASSERT_CONTAINS(attempt(USAGE " --state-dir /run/copy").err, "billed twice");
    meter_close(&meter);
    ASSERT_TEXT(sums(), "20000 20015\n");
    ASSERT_TEXT(query("SELECT count(*) FROM drafts"), "0\n");
    ASSERT_CONTAINS(run("xdplimit usage --state-dir /run/copy --csv --customer c3"), ",12,0,12\n");
}

Test(counts, of_made_up_subjects_take_a_bounded_number_of_rows)
{
    struct meter *meter = open_meter();

    for (unsigned i = 0; i < 262144 + 7; i++) {
        AUTO_FREE char *subject = format_text("%x", i);

        meter_count(meter, (struct metered){NULL, "", "a", .subject = subject}, true, NOON_MS);
    }
    meter_count(meter, (struct metered){NULL, "", "a", .subject = "1"}, true, NOON_MS);
    meter_count(meter, (struct metered){NULL, "", "b", .subject = "ann"}, true, NOON_MS);
    meter_count(meter, (struct metered){NULL, "", "a", .subject = "ann"}, true, NOON_MS + HOUR_MS);
    ASSERT_COUNT(meter_close(&meter), RESULT_OK);
    ASSERT_TEXT(
        query("SELECT customer, rule, admitted FROM usage WHERE admitted > 1 OR customer = 'ann'"),
        "(other subjects)|a|7\n1|a|2\nann|b|1\nann|a|1\n");
}

Test(counts, nothing_to_store_touches_no_disk)
{
    struct meter *meter = open_meter();

    meter_close(&meter);
    ASSERT_TEXT(run("ls /run/disk"), "");
}

Test(counts, wait_in_memory_while_the_disk_is_full)
{
    struct meter *meter = open_meter();

    admit(meter, "acme", 3);
    await_metric(meter, "xdplimit_usage_stored_requests_total 3");
    capture_errors();
    fill_disk();
    admit(meter, "acme", 40);
    await_metric(meter, "xdplimit_usage_store_failing 1");
    admit(meter, "acme", 500);
    sleep(4); /* for a second failure, which must be quiet */
    await_metric(meter, "xdplimit_usage_unstored_requests 540");
    ASSERT_CONTAINS(run(USAGE " --csv"), ",acme,paid,pro,3,0,3\n");
    free_disk();
    await_metric(meter, "xdplimit_usage_unstored_requests 0");
    await_metric(meter, "xdplimit_usage_store_failing 0");
    meter_close(&meter);
    ASSERT_CONTAINS(run(USAGE " --csv"), ",acme,paid,pro,543,0,543\n");
    ASSERT_TEXT(run("cat /run/errors"),
                "warning: usage is kept in memory until it can be stored: " DATABASE
                ": database or disk is full\nusage is being stored again\n");
}

Test(counts, that_are_lost_at_the_end_are_owned_up_to)
{
    struct meter *meter = open_meter();

    capture_errors();
    fill_disk();
    admit(meter, "acme", 12);
    ASSERT_COUNT(meter_close(&meter), RESULT_FAILED);
    ASSERT_CONTAINS(error_message(), "requests lost: 12");
}

static atomic_bool hide_next_commit;

typedef int row_handler(void *, int, char **, char **);
int __real_sqlite3_exec(sqlite3 *, const char *, row_handler *, void *, char **);

/* As when the disk takes the data, and then reports an error. */
int __wrap_sqlite3_exec(sqlite3 *handle, const char *sql, row_handler *handler, void *context,
                        char **message)
{
    const int code = __real_sqlite3_exec(handle, sql, handler, context, message);

    return !strcmp(sql, "COMMIT") && atomic_exchange(&hide_next_commit, false) ? SQLITE_IOERR
                                                                               : code;
}

Test(counts, once_if_a_commit_only_seemed_to_fail)
{
    struct meter *meter = open_meter();

    capture_errors();
    hide_next_commit = true;
    admit(meter, "acme", 1);
    await_metric(meter, "xdplimit_usage_store_failing 1");
    ASSERT_TEXT(query("SELECT admitted FROM usage"), "1\n");
    admit(meter, "acme", 20);
    meter_close(&meter);
    ASSERT_TEXT(query("SELECT admitted FROM usage"), "21\n");
}

/* Each batch holds one request of each of 300 customers. */
static pid_t start_writer(uint8_t id, int64_t batches)
{
    const pid_t child = fork();

    if (child) {
        MUST(child > 0);
        return child;
    }

    struct batch batch = {.writer = {id}, .host = "web1"};

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int i = 0; i < 300; i++) {
        char customer[16];

        snprintf(customer, sizeof(customer), "c%d", i);
        tally_add(&batch.tally, (struct tally_key){customer, "", "", NOON_MS},
                  (struct tally_counts){.admitted = 1});
    }
    tally_settle(&batch.tally);
    while (++batch.number <= batches) {
        if (batch_store(&batch, STATE) != RESULT_OK) {
            fprintf(stderr, "%s\n", error_message());
            _exit(1);
        }
        usleep(1000);
    }
    _exit(0);
}

static int status_of(pid_t child)
{
    int status;

    MUST(waitpid(child, &status, 0) == child);
    return status;
}

Test(counts, of_two_writers_add_up)
{
    const pid_t first = start_writer(1, 30), second = start_writer(2, 40);

    ASSERT_COUNT(status_of(first), 0);
    ASSERT_COUNT(status_of(second), 0);
    ASSERT_TEXT(query("SELECT count(*), min(admitted), max(admitted) FROM usage"), "300|70|70\n");
}

Test(counts, of_a_killed_writer_are_whole_batches_and_readable)
{
    ASSERT_COUNT(status_of(start_writer(0, 1)), 0);
    for (uint8_t id = 1; id <= 25; id++) {
        const pid_t writer = start_writer(id, INT64_MAX);

        usleep(id * 1700);
        MUST(kill(writer, SIGKILL) == 0);
        ASSERT_COUNT(status_of(writer), SIGKILL);
        ASSERT_CONTAINS(run(AS_NOBODY "--groups 0 " USAGE), "c299");
    }
    ASSERT_TEXT(
        query("SELECT count(*) FROM usage WHERE admitted = (SELECT sum(batch) FROM writers);"
              "PRAGMA integrity_check"),
        "300\nok\n");
}

Test(counts, are_readable_after_a_writer_dies_with_only_the_header_logged)
{
    sqlite3 *writer = NULL;

    ASSERT_COUNT(status_of(start_writer(1, 1)), 0);
    sqlite3_open_v2(DATABASE, &writer, SQLITE_OPEN_READWRITE, NULL);
    sqlite3_db_config(writer, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    ASSERT_COUNT(sqlite3_exec(writer, "DELETE FROM usage", NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(writer);
    MUST(truncate(DATABASE "-wal", 32) == 0);
    ASSERT_CONTAINS(run(AS_NOBODY "--groups 0 " USAGE), "c299");
}

Test(counts, are_stored_past_a_reader_that_never_ends)
{
    sqlite3 *reader = NULL;

    ASSERT_COUNT(status_of(start_writer(1, 1)), 0);
    sqlite3_open_v2(DATABASE, &reader, SQLITE_OPEN_READONLY, NULL);
    ASSERT_COUNT(sqlite3_exec(reader, "BEGIN; SELECT * FROM usage", NULL, NULL, NULL), SQLITE_OK);

    struct meter *meter = open_meter();

    admit(meter, "acme", 4);
    meter_close(&meter);
    ASSERT_CONTAINS(run(USAGE " --csv"), ",acme,paid,pro,4,0,4\n");
    sqlite3_close(reader);
}
