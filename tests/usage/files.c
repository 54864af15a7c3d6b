/* The database's versions, and who may read it. */
#include <signal.h>

#include "e2e/harness/await.h"
#include "fixture.h"
#include "state/release.h"
#include "usage/batch.h"
#include "usage/credits.h"

USAGE_SUITE(files);

/* Frozen: every later release must read this, and add to it. */
static const char version_1[] =
    "PRAGMA application_id = 2019847285; PRAGMA user_version = 1; PRAGMA journal_mode = WAL;"
    "CREATE TABLE usage (hour INTEGER NOT NULL, host TEXT NOT NULL, customer TEXT NOT NULL,"
    " tier TEXT NOT NULL, rule TEXT NOT NULL, admitted INTEGER NOT NULL, refused INTEGER NOT NULL,"
    " PRIMARY KEY (hour, host, customer, tier, rule)) WITHOUT ROWID;"
    "CREATE TABLE writers (id BLOB PRIMARY KEY, batch INTEGER NOT NULL) WITHOUT ROWID;"
    "INSERT INTO writers VALUES (x'000102030405060708090a0b0c0d0e0f', 7);"
    "INSERT INTO usage VALUES (1769860800, 'web1', 'acme', 'paid', 'pro', 5000000000, 2),"
    " (1769860800, 'web2', '', '', 'free', 10, 1);";

static void store(unsigned requests)
{
    struct meter *meter = open_meter();

    admit(meter, "acme", requests);
    meter_close(&meter);
}

Test(files, of_version_1_are_read_and_added_to)
{
    run("mkdir " STATE);
    query(version_1);
    ASSERT_CONTAINS(run(USAGE " --csv"), ",web1,acme,paid,pro,5000000000,2,5000000000\n");
    store(3);
    ASSERT_TEXT(run(USAGE " --csv"),
                HEADER NOON ",web1,acme,paid,pro,5000000003,2,5000000003\n" NOON
                            ",web2,(no key),,free,10,1,10\n");
}

/* What the second version adds. */
static const char version_2[] =
    "PRAGMA user_version = 2; ALTER TABLE usage ADD COLUMN surcharge INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE usage ADD COLUMN units INTEGER AS (admitted + surcharge);"
    "CREATE TABLE credits (id INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL, host TEXT NOT NULL,"
    " customer TEXT NOT NULL, rule TEXT NOT NULL, amount INTEGER NOT NULL, end_ms INTEGER NOT NULL,"
    " total INTEGER NOT NULL, period_ms INTEGER NOT NULL, subject BLOB NOT NULL);"
    "INSERT INTO credits VALUES (7, 1769860800000, 'web1', 'acme', 'pro', 50, 1769904000000, 50,"
    " 86400000, zeroblob(16)); UPDATE usage SET surcharge = 4;";

static void add_if_of_pro(const struct stored_credit *credit, void *sum)
{
    *(uint64_t *)sum += strcmp(credit->budget, "pro") ? 0 : credit->amount;
}

Test(files, of_version_2_keep_their_units_and_credits)
{
    run("mkdir " STATE);
    query(version_1);
    query(version_2);
    for (unsigned more = 0; more < 2; more++, store(1)) {
        uint64_t credited = 0;

        ASSERT_CONTAINS(run(USAGE " --csv"),
                        text(",pro,500000000%u,2,500000000%u\n", more, 4 + more));
        ASSERT_CONTAINS(run(USAGE " --credits --csv"),
                        NOON ",web1,acme,pro,2026-02-01T00:00:00Z,50\n");
        ASSERT_COUNT(credits_visit(STATE, NOON_MS, add_if_of_pro, &credited), RESULT_OK);
        ASSERT_COUNT(credited, 50);
    }
}

static const char *report_of(const char *program)
{
    return run("%s usage --csv --state-dir " STATE " | cut -d, -f1-7", program);
}

Test(files, of_release_0_1_1_migrate_whole_or_not_at_all)
{
    const char *old = release("0.1.1");
    const struct stored_credit credit = {.customer = "Müller", .rule = "pro", .amount = 5};

    write_file("/run/keys.txt", "sk_live_8f3a1c77b0e2 Müller\n");
    write_file(POLICY_FILE, "tier paid keys keys.txt\nlimit pro 3/day requests per key\n");

    const struct process daemon = process_start(
        text("%1$s apply " POLICY_FILE "; exec %1$s serve --state-dir " STATE, old), false);

    await_success("curl -sf 127.0.0.1:9464/health");
    run("for key in sk_live_8f3a1c77b0e2 none; do curl -s -H 'X-Real-IP: " CLIENT4 "'"
        " -H \"X-Api-Key: $key\" '127.0.0.1:9464/check/[1-4]'; done");
    MUST(kill(daemon.pid, SIGTERM) == 0);
    ASSERT_COUNT(process_finish(daemon).status, 0);

    const char *before = report_of(old);

    ASSERT_CONTAINS(before, ",web1,Müller,paid,pro,");
    ASSERT_TEXT(report_of("xdplimit"), before);
    ASSERT_CONTAINS(run(USAGE " | tr -s ' '"), "Müller paid pro 3 1 3\n");
    fill_disk();
    ASSERT_COUNT(credit_store(STATE, &credit), RESULT_FAILED);
    free_disk();
    ASSERT_TEXT(report_of(old), before);

    ASSERT_COUNT(credit_store(STATE, &credit), RESULT_OK);
    ASSERT_TEXT(query("PRAGMA user_version; PRAGMA integrity_check"), "3\nok\n");
    ASSERT_TEXT(report_of("xdplimit"), before);
    ASSERT_CONTAINS(run(USAGE " | tr -s ' '"), "Müller paid pro 3 1 3\n");
    ASSERT_CONTAINS(attempt("%s usage --state-dir " STATE, old).err, "use the newer xdplimit");
}

static void assert_left_alone(const char *cause)
{
    static const char contents[] = "cat " DATABASE " " DATABASE "-wal 2>/dev/null | cksum";
    const char *before = run(contents);
    const struct outcome outcome = attempt(USAGE " --csv");

    ASSERT_COUNT(outcome.status, 1);
    ASSERT_CONTAINS(outcome.err, cause);
    ASSERT_TEXT(outcome.out, "");
    ASSERT_COUNT(batch_store(&(struct batch){.number = 1}, STATE), RESULT_FAILED);
    ASSERT_CONTAINS(error_message(), cause);
    ASSERT_TEXT(run(contents), before);
}

Test(files, of_a_newer_version_are_left_alone)
{
    store(1);
    /* The change stays in the log, as after a crash. */
    query(".dbconfig no_ckpt_on_close on\nPRAGMA user_version = 4;");
    assert_left_alone("has schema version 4, and this xdplimit knows only 3");
}

Test(files, of_other_programs_are_left_alone)
{
    run("mkdir " STATE);
    query("CREATE TABLE notes (text)");
    assert_left_alone("is not a usage database");
    write_file(DATABASE, "This is a letter to the accountant, and no database.\n");
    assert_left_alone("restore it from a backup");
}

Test(files, are_for_the_owner_and_the_group)
{
    store(1);
    ASSERT_TEXT(run("cd " STATE "; stat -c '%%a %%n' . *"),
                "750 .\n640 usage.db\n640 usage.db-shm\n640 usage.db-wal\n");
    ASSERT_CONTAINS(run(AS_NOBODY "--groups 0 " USAGE), "acme");

    const struct outcome stranger = attempt(AS_NOBODY "--clear-groups " USAGE);

    ASSERT_COUNT(stranger.status, 1);
    ASSERT_CONTAINS(stranger.err, "use sudo, or join the file's group");
}

Test(files, backed_up_are_read_from_a_folder_of_any_name)
{
    static const char folder[] = "/run/a b?mode=rw#%41";

    store(6);
    run("mkdir -m 755 '%1$s'; sqlite3 " DATABASE
        " '.backup /run/copy'; mv /run/copy '%1$s/usage.db'",
        folder);
    ASSERT_CONTAINS(run(AS_NOBODY "--clear-groups xdplimit usage --csv --state-dir '%s'", folder),
                    ",acme,paid,pro,6,0,6\n");
}

Test(files, moved_away_are_begun_anew)
{
    struct meter *meter = open_meter();

    admit(meter, "acme", 1);
    await_metric(meter, "xdplimit_usage_stored_requests_total 1");
    run("mkdir /run/old; mv " DATABASE " /run/old");
    admit(meter, "acme", 20);
    meter_close(&meter);
    ASSERT_CONTAINS(run(USAGE " --csv"), ",acme,paid,pro,20,0,20\n");
    ASSERT_CONTAINS(run("xdplimit usage --csv --state-dir /run/old"), ",acme,paid,pro,1,0,1\n");
}
