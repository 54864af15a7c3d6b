#include "fixture.h"

#include <sched.h>
#include <sys/stat.h>

void usage_lab_open(void)
{
    lab_open();
    MUST(unshare(CLONE_NEWUTS) == 0);
    MUST(sethostname("web1", strlen("web1")) == 0);
    umask(0);
    run("mkdir /run/disk; mount -t tmpfs -o size=32m,mode=755 disk /run/disk");
}

void fill_disk(void)
{
    ASSERT_CONTAINS(attempt("cat /dev/zero > /run/disk/filler").err, "No space left");
}

void free_disk(void)
{
    run("rm /run/disk/filler");
}

struct meter *open_meter(void)
{
    struct meter *meter = NULL;

    ASSERT_COUNT(meter_open(STATE, &meter), RESULT_OK);
    return meter;
}

void admit(struct meter *meter, const char *customer, unsigned requests)
{
    while (requests--)
        meter_count(meter, (struct metered){customer, "paid", "pro", .surcharge = 0}, true,
                    NOON_MS);
}

void await_metric(struct meter *meter, const char *line)
{
    const char *wanted = text("\n%s\n", line);

    for (int waited_ms = 0;; waited_ms += 20) {
        char metrics[2048] = "";
        FILE *out = fmemopen(metrics, sizeof(metrics), "w");

        meter_print_metrics(meter, out);
        fclose(out);
        if (strstr(metrics, wanted))
            return;
        cr_assert(waited_ms < 60000, "expected '%s' in:\n%s", line, metrics);
        usleep(20000);
    }
}

const char *query(const char *sql)
{
    write_file("/run/query.sql", sql);
    return run("sqlite3 -bail -cmd '.timeout 10000' " DATABASE " < /run/query.sql");
}
