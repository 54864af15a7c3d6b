/* The store in the state folder. A crash takes the pins away, and leaves no word. */
#include "e2e/harness/await.h"
#include "release.h"
#include "scene.h"

LAB_SUITE(store);

#define FOLDER "/var/lib/xdplimit"
#define STORE  FOLDER "/state.db"
#define RULES  "limit svc 5/h udp port 9000\nlimit trap 0/h udp port 1 ban 1h all\n"

static void install(void)
{
    run("mount -t tmpfs state /var/lib; mkdir " FOLDER);
}

static void crash(const char *rules)
{
    run("xdplimit detach --all; rm -r " PIN_DIR);
    attach_with("auto", rules);
}

static const char *banned(void)
{
    return run("xdplimit bans --json | jq -j '.bans[] | \"\\(.source),\\(.holder // \"\") \"'");
}

static long long rows(const char *table)
{
    return strtoll(run("sqlite3 " STORE " 'SELECT count(*) FROM %s'", table), NULL, 10);
}

Test(store, is_restored_from_a_full_or_read_only_disk)
{
    static const char *const faults[] = {"mount -o remount,ro /var/lib",
                                         "mount -o remount,rw,size=4m /var/lib; sqlite3 " STORE
                                         " .tables; ! cat /dev/zero >/var/lib/filler"};

    install();
    attach_with("auto", RULES);
    ASSERT_COUNT(DATAGRAMS(3) + DATAGRAMS(1, .from = OTHER4, .port = 1), 3);
    run("xdplimit ban " CLIENT6 " 30d; xdplimit backup");
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
        run("%s", faults[i]);
        crash(RULES);

        const struct outcome restored = attempt("xdplimit restore --once");

        ASSERT_COUNT(restored.status, 1);
        ASSERT_TEXT(restored.out, "restored 2 bans and 1 spent budget\n");
        ASSERT_COUNT(DATAGRAMS(5) + DATAGRAMS(5, .from = OTHER4) + DATAGRAMS(5, .from = CLIENT6),
                     2);
    }
}

Test(store, a_backup_that_waits_for_it_holds_up_no_change)
{
    install();
    attach_with("auto", RULES);
    run("xdplimit backup; mkfifo /run/sql");

    const struct process writer = process_start("exec sqlite3 " STORE " </run/sql", false);
    FILE *sql = fopen("/run/sql", "we");

    fputs("BEGIN IMMEDIATE;\n.system touch /run/begun\n", sql);
    fflush(sql);
    await_success("test -e /run/begun");

    const struct process backup = process_start(
        "xdplimit backup & until ls -l /proc/$!/fd | grep -q state.db; do sleep 0.01; "
        "done; touch /run/waiting; wait $!",
        false);

    await_success("test -e /run/waiting");
    run("xdplimit limit other 1/s");
    fclose(sql);
    process_finish(writer);
    ASSERT_CONTAINS(process_finish(backup).out, "saved 0 bans");
}

Test(store, has_bans_by_hand_and_their_lifting_at_once)
{
    install();
    attach_with("auto", RULES);
    run("xdplimit ban 10.0.0.1 30d; xdplimit ban 10.0.0.2 forever; xdplimit ban 10.1.0.0/16 1h;"
        "xdplimit ban 10.0.0.0/8 1h; for holder in a b \"c'--\"; do xdplimit ban " CLIENT6
        " 1h --holder $holder; done; xdplimit unban 10.0.0.2; xdplimit unban 10.1.0.0/16;"
        "xdplimit unban " CLIENT6 " --holder a; xdplimit unban --all --holder b");

    const char *before = banned();

    for (int i = 0; i < 2; i++) {
        crash(RULES);
        ASSERT_TEXT(run("xdplimit restore --once"), "restored 3 bans and 0 spent budgets\n");
        ASSERT_TEXT(run("xdplimit restore --once"), "unchanged\n");
        ASSERT_TEXT(banned(), before);
    }
    ASSERT_TEXT(run("stat -c %%a " STORE), "600\n");
}

Test(store, keeps_what_is_yet_to_be_restored_unless_it_is_lifted)
{
    install();
    attach_with("auto", RULES);
    ASSERT_COUNT(DATAGRAMS(3) + DATAGRAMS(1, .from = OTHER4, .port = 1) +
                     DATAGRAMS(1, .from = OTHER6, .port = 1),
                 3);
    ASSERT_TEXT(run("xdplimit backup"), "saved 2 bans and 1 spent budget to " STORE "\n");
    run("xdplimit ban 10.0.0.1 1h; xdplimit ban 10.0.0.2 1h; xdplimit unban " OTHER6);
    crash("limit other 5/h udp port 2\n");
    run("xdplimit backup; xdplimit unban 10.0.0.2; xdplimit resize 5k; xdplimit backup");
    ASSERT_CONTAINS(run("xdplimit restore 2>&1"), "rule 'svc' is not in the policy");
    ASSERT_TEXT(banned(), "10.0.0.1, " OTHER4 ", ");
    crash(RULES);
    ASSERT_TEXT(run("xdplimit restore --once"), "restored 2 bans and 1 spent budget\n");
    ASSERT_COUNT(DATAGRAMS(5), 2);
    run("xdplimit resize 9k; xdplimit backup");
    ASSERT_COUNT(rows("records"), 1);
}

Test(store, leaves_out_what_is_over_within_a_minute)
{
    install();
    attach_with("auto", "limit svc 5/59s udp port 9000 ban 59s\n");
    ASSERT_COUNT(DATAGRAMS(9), 5);
    ASSERT_CONTAINS(run("xdplimit backup"), "saved 0 bans and 0 spent budgets");
    ASSERT_CONTAINS(run("xdplimit backup /run/backup"), "saved 1 ban and 1 spent budget");
}

/* The unit backs up as it stops. */
Test(store, starts_afresh_after_an_unload_and_a_restart)
{
    install();
    run("xdplimit attach wan; xdplimit ban 10.0.0.1 1h; xdplimit backup; xdplimit unload;"
        "xdplimit attach wan; xdplimit restore --once; xdplimit detach --all; rm -r " PIN_DIR);
    ASSERT_COUNT(attempt("xdplimit backup").status, 1);
    run("xdplimit attach wan; xdplimit restore --once");
    ASSERT_TEXT(banned(), "10.0.0.1, ");
    ASSERT_COUNT(attempt("xdplimit unload; xdplimit backup").status, 1);
    ASSERT_TEXT(run("xdplimit attach wan >/dev/null; xdplimit restore --once"), "unchanged\n");
}

#define SECOND "export XDPLIMIT_PIN_DIR=/sys/fs/bpf/second; "

Test(store, is_of_one_limiter_alone)
{
    install();
    run(SECOND "xdplimit attach wan; xdplimit ban 10.0.0.1 1h");
    assert_refused(2, "has no store", SECOND "xdplimit backup");
    assert_refused(2, "not both", SECOND "xdplimit backup /run/backup --state-dir /run/second");
    ASSERT_TEXT(run("ls " FOLDER), "");
    run(SECOND "xdplimit backup --state-dir " FOLDER "; test ! -e " STORE ";"
               "xdplimit backup --state-dir /run/second; xdplimit resize 5k;"
               "xdplimit ban 10.0.0.2 1h; xdplimit unload; xdplimit attach wan");
    ASSERT_CONTAINS(run(SECOND "xdplimit restore --state-dir /run/second"), "restored 2 bans");
}

Test(store, that_fails_holds_up_no_ban_and_is_mended)
{
    install();
    run("xdplimit attach wan; xdplimit backup; mount -o remount,ro /var/lib");
    ASSERT_CONTAINS(run("xdplimit ban " CLIENT4 " 1h 2>&1"), "would not outlast a crash");
    ASSERT_COUNT(DATAGRAMS(1), 0);
    run("mount -o remount,rw /var/lib; xdplimit ban " OTHER4 " 1h; xdplimit backup");
    ASSERT_COUNT(rows("hand_bans"), 2);
    run("truncate -s 5000 " STORE);
    assert_refused(1, "is damaged", "xdplimit restore --once");
    run("test -e " STORE ".set-aside; xdplimit backup");
    ASSERT_COUNT(rows("hand_bans"), 2);
}

Test(store, takes_in_the_backup_of_0_2_0)
{
    const char *old = release("0.2.0");

    install();
    scene_write();
    run("%s attach wan --policy " POLICY_FILE, old);
    scene_spend(old);
    run("%1$s backup " FOLDER
        "/state.backup; %1$s unload; xdplimit attach wan --policy " POLICY_FILE,
        old);
    ASSERT_TEXT(run("xdplimit restore --once 2>&1; test ! -e " FOLDER "/state.backup"),
                "restored 4 bans and 18 spent budgets\n");
    assert_scene_kept();
}

#define ACME FROM_CLIENT "X-Api-Key: sk_live_of_acme_1\r\n"

static void open_folder_of_0_2_0(bool reboots)
{
    const char *old = release("0.2.0");

    write_file("/run/keys.txt", "sk_live_of_acme_1 Acme\n");
    write_file(POLICY_FILE, "tier paid keys /run/keys.txt\n"
                            "limit pro 100/30d requests per customer anchored\n"
                            "limit all 500/30d requests from @paid per total sliding\n");
    run("%s apply " POLICY_FILE, old);

    struct process serve =
        start_server(text("exec %s serve --state-dir /run/state", old), SERVE_PORT);

    ASSERT_CONTAINS(get("/check?cost=30", ACME), "\"pro\";r=70;");
    ASSERT_CONTAINS(get("/check?cost=7", FROM_OTHER), "\"pro\";r=93;");
    run("%s credit Acme pro 20", old);
    stop(serve);
    run("test -s /run/state/quotas/pro.spent");
    run(reboots ? "xdplimit unload; xdplimit apply " POLICY_FILE : "xdplimit upgrade");
    for (int i = 0; i < 2; i++) {
        serve = start_serve();
        ASSERT_CONTAINS(get("/quota", ACME), "\"pro\";r=90;");
        ASSERT_CONTAINS(get("/quota", FROM_OTHER), "\"pro\";r=93;");
        ASSERT_CONTAINS(get("/quota", ACME), "\"all\";r=470;");
        ASSERT_LACKS(stop(serve).err, "warning");
        run("test ! -e /run/state/quotas; xdplimit unload; xdplimit apply " POLICY_FILE);
    }
    ASSERT_CONTAINS(run("xdplimit usage --state-dir /run/state --csv"), "Acme,paid,pro,1,0,30");
}

Test(store, takes_in_the_journals_of_0_2_0_after_a_reboot)
{
    open_folder_of_0_2_0(true);
}

Test(store, takes_in_the_journals_of_0_2_0_after_an_upgrade)
{
    open_folder_of_0_2_0(false);
}
