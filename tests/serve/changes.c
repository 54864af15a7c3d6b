/* After a change of policy, answers wait only for what the change has touched. */
#include "plans.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#define JOURNAL "/run/state/quotas/pro.spent"
#define PLAN    PAID_TIER "limit pro 100/day requests per customer\n"
#define AS_ODD  FROM_CLIENT "X-Api-Key: " ODD_KEY "\r\n"

enum {
    MANY_KEYS = 100000,
    KEY_BYTES = 88, /* in the daemon's memory */
};

LAB_SUITE(changes);

static long long spend(int cost)
{
    return header_of(get(text("/check?cost=%d", cost), AS_ACME), "RateLimit-Remaining");
}

static void assert_known(const char *headers, const char *customer, const char *tier)
{
    ASSERT_CONTAINS(get("/check", headers),
                    text("X-Customer: %s\r\nX-Tier: %s\r\n", customer, tier));
}

static long long own_bytes(struct process process)
{
    AUTO_CLOSE const int fd = open(text("/proc/%d/status", process.pid), O_RDONLY | O_CLOEXEC);
    char status[4096] = "";

    MUST(read(fd, status, sizeof(status) - 1) > 0 && header_of(status, "RssAnon") > 0);
    return 1024 * header_of(status, "RssAnon");
}

/* The sanitizer holds freed memory back, so a second reading shows as growth. */
Test(changes, that_leave_the_keys_alone_do_not_read_them_again)
{
    run("(echo " ACME_KEY " Acme; seq -f 'sk-many-%%010g Many' %d) > /run/keys.txt", MANY_KEYS);
    apply(PAID_TIER "limit pro 100/s requests per customer\n");

    const struct process serve = start_serve();

    assert_known(AS_ACME, "Acme", "paid");

    const long long before = own_bytes(serve);

    run("xdplimit deny " OTHER4);
    assert_known(AS_ACME, "Acme", "paid");
    ASSERT_COUNT(status_of(get("/check", FROM_OTHER)), 403);
    run("xdplimit apply " POLICY_FILE);
    assert_known(AS_ACME, "Acme", "paid");
    ASSERT_BETWEEN(own_bytes(serve), 0, before + (long long)MANY_KEYS * KEY_BYTES);
    stop(serve);
}

static void list_keys(const char *first, const char *second, const char *tiers)
{
    write_file("/run/a.txt", first);
    write_file("/run/b.txt", second);
    write_file(POLICY_FILE, text("%slimit pro 100/s requests per customer\n", tiers));
    run("xdplimit apply --force " POLICY_FILE);
}

Test(changes, of_keys_hold_from_the_next_request_though_their_size_is_the_same)
{
    const char *tiers = "tier b keys a.txt\ntier c keys b.txt\n";

    list_keys(ACME_KEY " Acme\n", ODD_KEY " Oddy\n", tiers);

    const struct process serve = start_serve();

    assert_known(AS_ACME, "Acme", "b");
    list_keys(ACME_KEY " Acne\n", ODD_KEY " Oddy\n", tiers);
    assert_known(AS_ACME, "Acne", "b");
    list_keys(ODD_KEY " Oddy\n", ACME_KEY " Acne\n", tiers);
    assert_known(AS_ACME, "Acne", "c");
    list_keys(ODD_KEY " Oddy\n", ACME_KEY " Acne\n", "tier d keys a.txt\ntier e keys b.txt\n");
    assert_known(AS_ACME, "Acne", "e");
    assert_known(AS_ODD, "Oddy", "d");
    list_keys(ODD_KEY " Oddy\n", ROTATED_KEY " Acne\n", tiers);
    ASSERT_LACKS(get("/check", AS_ACME), "X-Customer");
    /* The stored keys end as they did, but more come before them. */
    write_file("/run/0.txt", ACME_KEY " Acme\n");
    list_keys(ODD_KEY " Oddy\n", ROTATED_KEY " Acne\n", text("tier a keys 0.txt\n%s", tiers));
    assert_known(AS_ACME, "Acme", "a");
    assert_known(AS_ODD, "Oddy", "b");
    stop(serve);
}

/* Puts a full pipe in the journal's place. Writes hang until it is read. */
static int clog_journal(void)
{
    run("rm " JOURNAL "; mkfifo " JOURNAL);

    const int fd = open(JOURNAL, O_RDWR | O_NONBLOCK | O_CLOEXEC);

    MUST(fd >= 0);
    while (write(fd, "x", 1) == 1)
        continue;
    return fd;
}

static void unclog_journal(int fd)
{
    char bytes[4096];

    MUST(unlink(JOURNAL) == 0);
    while (read(fd, bytes, sizeof(bytes)) > 0)
        continue;
}

static bool has_journal_open(struct process process)
{
    CLEANUP(globfree) glob_t files = {0};
    struct stat journal, file;

    MUST(stat(JOURNAL, &journal) == 0 &&
         glob(text("/proc/%d/fd/*", process.pid), 0, NULL, &files) == 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        if (stat(files.gl_pathv[i], &file) == 0 && file.st_dev == journal.st_dev &&
            file.st_ino == journal.st_ino)
            return true;
    return false;
}

Test(changes, that_keep_the_long_rules_wait_for_no_write_of_quotas)
{
    avoid_midnight();
    write_keys();
    apply(PLAN);

    struct process serve = start_serve();

    AWAIT(access(JOURNAL, F_OK) == 0);

    AUTO_CLOSE const int clog = clog_journal();

    ASSERT_COUNT(spend(10), 90);
    AWAIT(has_journal_open(serve));
    run("xdplimit deny " OTHER4);
    ASSERT_COUNT(spend(10), 80);
    apply(PAID_TIER "limit burst 900/s requests\nlimit pro 200/day requests per customer\n");
    ASSERT_COUNT(spend(10), 170);
    unclog_journal(clog);
    stop(serve);
    run("xdplimit unload; xdplimit apply " POLICY_FILE);
    serve = start_serve();
    ASSERT_COUNT(spend(0), 170);
    stop(serve);
}
