#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <time.h>

#include "scene.h"

LAB_SUITE(backup);

#define BACKUP  "/run/backup"
#define RESTORE "xdplimit restore " BACKUP
#define REBOOT  "xdplimit backup " BACKUP "; xdplimit unload"

enum {
    UTC_AT = 40,
    MOST_SIZE = 65536,
    MINUTE_MS = 60000,
};

/* As if the backup had been taken that long ago. */
static void date_back(long long minutes)
{
    run("sqlite3 " BACKUP " 'DELETE FROM seal; UPDATE limiters SET utc_ms = %lld'",
        time(NULL) * 1000LL - minutes * MINUTE_MS);
}

static void date_version_1_now(void)
{
    static uint8_t bytes[MOST_SIZE];
    AUTO_CLOSE const int fd = open(BACKUP, O_RDWR | O_CLOEXEC);
    const ssize_t size = read(fd, bytes, sizeof(bytes));
    const size_t content = size - crypto_generichash_BYTES;
    const int64_t utc_ms = time(NULL) * 1000LL;

    MUST(size > UTC_AT && size < MOST_SIZE && sodium_init() >= 0);
    memcpy(bytes + UTC_AT, &utc_ms, sizeof(utc_ms));
    crypto_generichash(bytes + content, crypto_generichash_BYTES, bytes, content, NULL, 0);
    MUST(pwrite(fd, bytes, size, 0) == size);
}

static const char *bans(void)
{
    return run("xdplimit bans --json | jq -c '.bans[] | del(.seconds_left)'");
}

static long long seconds_left(unsigned number)
{
    return json_integer_at(run("xdplimit bans --json"), text("bans.%u.seconds_left", number));
}

Test(backup, brings_everything_back_and_twice_adds_nothing)
{
    scene_write();
    run("xdplimit attach wan --policy " POLICY_FILE);
    scene_spend("xdplimit");

    const char *before = bans();

    ASSERT_TEXT(run(REBOOT), "saved 4 bans and 18 spent budgets to " BACKUP "\nunloaded\n");
    ASSERT_TEXT(run("stat -c %%a " BACKUP), "600\n");
    /* In another order, and with another size. */
    run("tac " POLICY_FILE " > /run/turned; xdplimit attach wan --sources 5k --policy /run/turned");
    ASSERT_TEXT(run(RESTORE " 2>&1"), "restored 4 bans and 18 spent budgets\n");
    run(RESTORE);
    ASSERT_TEXT(bans(), before);
    assert_scene_kept();
}

Test(backup, allows_for_the_time_that_has_passed)
{
    static const char policy[] = "limit sliding 10/h udp port 1\n"
                                 "limit large 100/h udp port 2\n"
                                 "limit anchored 10/h udp port 3 anchored\n"
                                 "limit bucket 10/h udp port 4 bucket\n"
                                 "limit trap 0/h udp port 5 ban 1h\n";
    static const struct {
        int minutes;
        const char *admitted;
        int minutes_left;
    } cases[] = {{-600, "0 0 0 0", 60}, {33, "0 0 0 5", 27}, {66, "10 100 10 10", 0}};

    attach_with("auto", policy);
    for (uint16_t port = 1; port <= 5; port++)
        DATAGRAMS(100, .port = port);
    run("xdplimit ban " OTHER4 " 1h; xdplimit ban " OTHER6 " forever; xdplimit backup " BACKUP);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        run("xdplimit unload");
        attach_with("auto", policy);
        date_back(cases[i].minutes);
        run(RESTORE);
        ASSERT_TEXT(text("%u %u %u %u", DATAGRAMS(20, .port = 1), DATAGRAMS(120, .port = 2),
                         DATAGRAMS(20, .port = 3), DATAGRAMS(20, .port = 4)),
                    cases[i].admitted);
        ASSERT_COUNT(DATAGRAMS(1, .from = OTHER6), 0);
        ASSERT_COUNT(DATAGRAMS(1, .from = OTHER4), !cases[i].minutes_left);
        for (unsigned ban = 0; cases[i].minutes_left && ban < 2; ban++)
            ASSERT_BETWEEN(seconds_left(ban), (cases[i].minutes_left - 2) * 60LL,
                           cases[i].minutes_left * 60LL);
    }
    ASSERT_LACKS(bans(), CLIENT4);
}

Test(backup, lifts_and_refunds_nothing)
{
    run("xdplimit attach wan --limit 10/h; xdplimit ban " OTHER4 " 1h");
    ASSERT_COUNT(DATAGRAMS(4) + DATAGRAMS(8, .from = CLIENT6), 12);
    run(REBOOT "; xdplimit attach wan --limit 10/h; xdplimit ban " OTHER4 " 2h");
    ASSERT_COUNT(DATAGRAMS(7) + DATAGRAMS(2, .from = CLIENT6), 9);
    run(RESTORE);
    ASSERT_COUNT(DATAGRAMS(10), 3);
    ASSERT_COUNT(DATAGRAMS(10, .from = CLIENT6), 2);
    ASSERT_BETWEEN(seconds_left(0), 7000, 7200);
}

Test(backup, follows_rules_as_a_change_of_policy_would)
{
    attach_with("auto", "limit raised 10/h udp port 1\nlimit lowered 10/h udp port 2\n"
                        "limit slower 10/h udp port 3\nlimit gone 10/h udp port 4\n"
                        "limit trap 0/h udp port 5 ban 1h all\nlimit door 0/h udp port 6 ban 1h\n");
    for (uint16_t port = 1; port <= 4; port++)
        ASSERT_COUNT(DATAGRAMS(8, .port = port), 8);
    ASSERT_COUNT(DATAGRAMS(1, .from = OTHER4, .port = 5) + DATAGRAMS(1, .from = OTHER6, .port = 6),
                 0);
    run(REBOOT);
    attach_with("auto", "limit raised 30/h udp port 1\nlimit lowered 5/h udp port 2\n"
                        "limit slower 10/day udp port 3\n");

    const char *said = run(RESTORE " 2>&1");

    ASSERT_CONTAINS(said, "rule 'slower' has changed");
    ASSERT_CONTAINS(said, "rule 'gone' is not in the policy");
    ASSERT_CONTAINS(said, "rule 'door' is not in the policy");
    ASSERT_CONTAINS(said, "restored 1 ban and 2 spent budgets");
    ASSERT_COUNT(DATAGRAMS(30, .port = 1), 22);
    ASSERT_COUNT(DATAGRAMS(30, .port = 2), 0);
    ASSERT_COUNT(DATAGRAMS(30, .port = 3), 10);
    ASSERT_COUNT(DATAGRAMS(1, .from = OTHER4), 0);
    ASSERT_COUNT(DATAGRAMS(1, .from = OTHER6, .port = 6), 1);
}

Test(backup, keeps_each_holders_ban_apart)
{
    run("xdplimit attach wan; xdplimit ban " CLIENT6 " 1h; xdplimit ban " CLIENT6
        " 2h --holder one; xdplimit ban 2001:db8:c000:7::8 3h --holder two");

    const char *before = bans();

    run(REBOOT "; xdplimit attach wan;" RESTORE ";" RESTORE);
    ASSERT_TEXT(bans(), before);
    run("xdplimit unban " CLIENT6 " --holder one; xdplimit unban --holder two --all");
    ASSERT_BETWEEN(seconds_left(0), 3400, 3600);
    ASSERT_COUNT(DATAGRAMS(1, .from = CLIENT6), 0);
}

Test(backup, once_is_for_the_next_limiter_alone)
{
    run("xdplimit attach wan; xdplimit ban " CLIENT4 " 1h");
    ASSERT_TEXT(run(RESTORE " --once"), "unchanged\n");
    run("xdplimit backup " BACKUP "; xdplimit unban " CLIENT4 "; xdplimit resize 5k");
    ASSERT_TEXT(run(RESTORE " --once; test ! -e " BACKUP), "unchanged\n");
    ASSERT_COUNT(DATAGRAMS(1), 1);
}

Test(backup, a_damaged_file_restores_nothing)
{
    static const char *const cases[][2] = {
        {"rm " BACKUP, "No such file"},
        {": > " BACKUP, "is empty"},
        {"echo limit a 1/s > " BACKUP, "is no backup"},
        {"gzip < /run/whole > " BACKUP, "is no backup"},
        {"truncate -s 9 " BACKUP, "cut short"},
        {"truncate -s 56 " BACKUP, "cut short"},
        {"truncate -s -184 " BACKUP, "cut short"},
        {"echo >> " BACKUP, "damaged"},
        {"truncate -s -4096 " BACKUP, "cut short"},
        {"sed -i s/because/becauze/ " BACKUP, "damaged"},
        {"sqlite3 " BACKUP
         " 'DELETE FROM seal; UPDATE records SET packed = zeroblob(length(packed))'",
         "damaged"},
        {"rm " BACKUP "; sqlite3 " BACKUP " 'CREATE TABLE notes (text)'", "is not a store"},
        {"head -c -184 tests/state/version-1/backup > " BACKUP, "cut short"},
        {"sed s/logins/loginz/ tests/state/version-1/backup > " BACKUP, "damaged"},
        {"printf x | dd of=" BACKUP " bs=1 seek=200 conv=notrunc", "damaged"},
        {"sqlite3 " BACKUP " 'PRAGMA user_version = 2'", "version 2"},
        {"rm " BACKUP "; mkfifo " BACKUP, "not a file"},
    };

    run("xdplimit attach wan --limit 5/h; xdplimit ban " OTHER4 " 1h --reason because");
    ASSERT_COUNT(DATAGRAMS(5), 5);
    run("xdplimit backup /run/whole; xdplimit unload; xdplimit attach wan --limit 5/h");
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        run("cp /run/whole " BACKUP "; %s", cases[i][0]);
        assert_refused(2, cases[i][1], RESTORE);
    }
    ASSERT_COUNT(DATAGRAMS(5) + DATAGRAMS(5, .from = OTHER4), 10);
}

Test(backup, a_full_disk_leaves_the_last_one)
{
    run("mkdir /run/small; mount -t tmpfs -o size=40k small /run/small; xdplimit attach wan;"
        "xdplimit backup /run/small/backup; cp /run/small/backup " BACKUP ";"
        "xdplimit ban " CLIENT4 " 1h");
    assert_refused(1, "No space", "xdplimit backup /run/small/backup");
    ASSERT_TEXT(run("cmp " BACKUP " /run/small/backup; ls /run/small"), "backup\n");
}

/* The limit on a file's size kills each command at its first write. */
Test(backup, a_killed_one_leaves_no_file_nor_does_a_save)
{
    run("mkdir /run/kept; xdplimit attach wan; xdplimit backup /run/kept/backup; xdplimit save;"
        "cp /run/kept/backup " BACKUP "; xdplimit ban " CLIENT4 " 1h; xdplimit limit svc 1/s");

    const char *files = run("ls -A /run/kept /etc/xdplimit");

    ASSERT_COUNT(attempt("prlimit --core=0 --fsize=0 xdplimit backup /run/kept/backup").status,
                 128 + SIGXFSZ);
    ASSERT_COUNT(attempt("prlimit --core=0 --fsize=0 xdplimit save").status, 128 + SIGXFSZ);
    ASSERT_TEXT(run("cmp " BACKUP " /run/kept/backup; ls -A /run/kept /etc/xdplimit"), files);

    /* What a kill in the last instant leaves goes with the next backup. */
    run("touch /run/kept/backup.draft~; xdplimit backup /run/kept/backup");
    ASSERT_TEXT(run("stat -c '%%n %%a' /run/kept/*"), "/run/kept/backup 600\n");
}

/* Never write the sample again: every later release must open it. */
Test(backup, version_1_opens_whole)
{
    const struct process serve = start_serve();

    run("cp tests/state/version-1/backup " BACKUP ";"
        "xdplimit attach wan --policy tests/state/version-1/policy.conf");
    date_version_1_now();
    ASSERT_TEXT(run(RESTORE " 2>&1"), "restored 3 bans and 6 spent budgets\n");
    ASSERT_TEXT(run("xdplimit bans --json | jq -r '.bans[] | [.source, .rule, .holder, .reason] |"
                    " join(\"|\")'"),
                "203.0.113.67|||bad logins\n203.0.113.68|trap||\n2001:db8:c002:1::/64||jail|\n");
    ASSERT_COUNT(DATAGRAMS(100, .port = 1), 60);
    ASSERT_COUNT(DATAGRAMS(10, .port = 2, .from = CLIENT6), 6);
    ASSERT_COUNT(DATAGRAMS(10, .port = 3), 6);
    /* Two strikes were made. */
    ASSERT_COUNT(DATAGRAMS(1, .port = 4) + DATAGRAMS(1, .port = 5), 0);
    ASSERT_COUNT(header_of(get("/check", FROM_OTHER "X-Api-Key: key-of-acme-0001\r\n"),
                           "RateLimit-Remaining"),
                 5);
    stop(serve);
}
