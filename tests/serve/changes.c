/* After a change of policy, answers wait only for what the change has touched. */
#include "plans.h"

#include <fcntl.h>
#include <glob.h>
#include <sqlite3.h>
#include <sys/stat.h>

#define STORE  "/run/state/state.db"
#define PLAN   PAID_TIER "limit pro 100/day requests per customer\n"
#define AS_ODD FROM_CLIENT "X-Api-Key: " ODD_KEY "\r\n"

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

/* Other writers hang until it is closed. */
static sqlite3 *clog_store(void)
{
    sqlite3 *clog;

    MUST(sqlite3_open(STORE, &clog) == SQLITE_OK);
    AWAIT(sqlite3_exec(clog, "BEGIN IMMEDIATE", NULL, NULL, NULL) == SQLITE_OK);
    return clog;
}

static bool has_store_open(struct process process)
{
    CLEANUP(globfree) glob_t files = {0};
    struct stat store, file;

    MUST(stat(STORE, &store) == 0 &&
         glob(text("/proc/%d/fd/*", process.pid), 0, NULL, &files) == 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        if (stat(files.gl_pathv[i], &file) == 0 && file.st_dev == store.st_dev &&
            file.st_ino == store.st_ino)
            return true;
    return false;
}

Test(changes, that_keep_the_long_rules_wait_for_no_write_of_quotas)
{
    avoid_midnight();
    write_keys();
    apply(PLAN);

    struct process serve = start_serve();

    AWAIT(attempt("sqlite3 -readonly " STORE " 'SELECT * FROM sheets'").status == 0);

    sqlite3 *clog = clog_store();

    ASSERT_COUNT(spend(10), 90);
    AWAIT(has_store_open(serve));
    run("xdplimit deny " OTHER4);
    ASSERT_COUNT(spend(10), 80);
    apply(PAID_TIER "limit burst 900/s requests\nlimit pro 200/day requests per customer\n");
    ASSERT_COUNT(spend(10), 170);
    sqlite3_close(clog);
    stop(serve);
    run("xdplimit unload; xdplimit apply " POLICY_FILE);
    serve = start_serve();
    ASSERT_COUNT(spend(0), 170);
    stop(serve);
}
