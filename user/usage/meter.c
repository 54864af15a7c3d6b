/* The caller counts in memory; a thread takes the counts away as a batch, and stores it. */
#include "usage/meter.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "usage/batch.h"
#include "usage/writer.h"
#include "util/memory.h"
#include "util/text.h"

/* Clients make up subjects, so past this many under one rule in an hour, the rest share a row. */
#define OTHER_SUBJECTS "(other subjects)"
enum {
    MOST_SUBJECTS = 262144,
    MOST_ROWS_AT_ONCE = 10000, /* a larger batch grows until its hour is over */
};

struct progress {
    uint64_t counted; /* requests */
    uint64_t stored;
    uint64_t drafted; /* those of `fresh` that are in its draft */
    bool failing;
};

/* The subjects that have a row under one rule in this hour, by their hashes. */
struct roll {
    char rule[XL_NAME_SIZE];
    size_t count;
    uint64_t hashes[2 * MOST_SUBJECTS];
};

struct meter {
    char *state_dir;
    struct writer *writer;
    struct batch batch;  /* these three are the writer's own */
    uint64_t draft_hour; /* in which `fresh` was first drafted, or 0 */
    bool is_draft_whole; /* but for the pages that have changed since */
    atomic_bool is_closing;

    struct roll *rolls[XL_RULE_SLOTS]; /* the caller's own */
    uint64_t rolls_hour;

    pthread_mutex_t lock; /* over the rest; never held across a call to the disk */
    struct tally fresh;
    struct progress progress;
};

static bool report(struct meter *meter, enum result result)
{
    const bool stored = result == RESULT_OK;

    if (!stored && !meter->progress.failing)
        warning("usage is kept in memory until it can be stored: %s", error_message());
    if (stored && meter->progress.failing)
        fputs("usage is being stored again\n", stderr);
    pthread_mutex_lock(&meter->lock);
    meter->progress.failing = !stored;
    pthread_mutex_unlock(&meter->lock);
    return stored;
}

static bool store_batch(struct meter *meter)
{
    if (!meter->batch.tally.count) {
        tally_clear(&meter->batch.tally);
        return true;
    }
    if (!report(meter, batch_store(&meter->batch, meter->state_dir)))
        return false;
    pthread_mutex_lock(&meter->lock);
    meter->progress.stored += meter->batch.tally.requests;
    meter->progress.drafted = 0;
    pthread_mutex_unlock(&meter->lock);
    tally_clear(&meter->batch.tally);
    return true;
}

static bool next_changed_page(void *argument, struct tally_page *page, size_t *number)
{
    struct meter *meter = argument;
    const struct tally *fresh = &meter->fresh;

    pthread_mutex_lock(&meter->lock);
    while (*number < fresh->page_count && meter->is_draft_whole &&
           !fresh->pages[*number]->has_changed)
        ++*number;

    const bool has_one = *number < fresh->page_count;

    if (has_one) {
        fresh->pages[*number]->has_changed = false;
        *page = *fresh->pages[*number];
    }
    pthread_mutex_unlock(&meter->lock);
    return has_one;
}

static void store_draft(struct meter *meter, uint64_t requests)
{
    if (meter->is_draft_whole && requests == meter->progress.drafted)
        return;
    meter->is_draft_whole =
        report(meter, batch_store_draft(&meter->batch, meter->state_dir, next_changed_page, meter));
    pthread_mutex_lock(&meter->lock);
    meter->progress.drafted = meter->is_draft_whole ? requests : meter->progress.drafted;
    pthread_mutex_unlock(&meter->lock);
}

static void store_all(void *argument)
{
    struct meter *meter = argument;
    const uint64_t hour = time(NULL) / (HOUR_MS / 1000);

    /* A batch that failed goes first, unchanged. */
    if (!store_batch(meter))
        return;
    pthread_mutex_lock(&meter->lock);
    tally_settle(&meter->fresh);

    const uint64_t requests = meter->fresh.requests;
    const bool grows = meter->fresh.count > MOST_ROWS_AT_ONCE && !meter->is_closing &&
                       (meter->draft_hour ?: hour) == hour;

    if (!grows) {
        meter->batch.tally = meter->fresh;
        meter->fresh = (struct tally){0};
    }
    pthread_mutex_unlock(&meter->lock);
    meter->draft_hour = grows ? hour : 0;
    if (grows) {
        store_draft(meter, requests);
        return;
    }
    meter->is_draft_whole = false;
    meter->batch.number++;
    store_batch(meter);
}

static void clear_rolls(struct meter *meter)
{
    for (size_t i = 0; i < ARRAY_SIZE(meter->rolls); i++)
        free(meter->rolls[i]);
    memset(meter->rolls, 0, sizeof(meter->rolls));
}

static void meter_free(struct meter *meter)
{
    clear_rolls(meter);
    tally_clear(&meter->batch.tally);
    tally_clear(&meter->fresh);
    free(meter->state_dir);
    free(meter);
}

enum result meter_open(const char *state_dir, struct meter **meter)
{
    if (!*state_dir)
        return BAD_INPUT("--state-dir is empty; name a folder, such as " DEFAULT_STATE_DIR);

    struct meter *opened = allocate(1, sizeof(*opened));

    opened->state_dir = format_text("%s", state_dir);
    pthread_mutex_init(&opened->lock, NULL);
    arc4random_buf(opened->batch.writer, sizeof(opened->batch.writer));
    gethostname(opened->batch.host, sizeof(opened->batch.host));
    if (writer_start(store_all, opened, &opened->writer) != RESULT_OK) {
        meter_free(opened);
        return RESULT_FAILED;
    }
    *meter = opened;
    return RESULT_OK;
}

enum result meter_close(struct meter **meter)
{
    struct meter *closed = *meter;

    if (!closed)
        return RESULT_OK;
    closed->is_closing = true;
    writer_stop(closed->writer);

    const uint64_t lost =
        closed->progress.counted - closed->progress.stored - closed->progress.drafted;
    const enum result result =
        lost ? FAIL("usage could not be stored in %s; requests lost: %" PRIu64, closed->state_dir,
                    lost)
             : RESULT_OK;

    meter_free(closed);
    *meter = NULL;
    return result;
}

static bool enrol(struct meter *meter, struct metered metered, uint64_t hour)
{
    struct roll **roll = meter->rolls;

    if (hour > meter->rolls_hour)
        clear_rolls(meter);
    meter->rolls_hour = xl_max(meter->rolls_hour, hour);
    while (roll < meter->rolls + ARRAY_SIZE(meter->rolls) - 1 && *roll &&
           strcmp((*roll)->rule, metered.rule) != 0)
        roll++;
    if (!*roll) {
        *roll = allocate(1, sizeof(**roll));
        text_copy((*roll)->rule, sizeof((*roll)->rule), metered.rule);
    }

    const uint64_t hash = tally_hash(metered.subject, strlen(metered.subject)) ?: 1;
    uint64_t *hashes = (*roll)->hashes;
    size_t at = hash % ARRAY_SIZE((*roll)->hashes);

    while (hashes[at] && hashes[at] != hash)
        at = (at + 1) % ARRAY_SIZE((*roll)->hashes);
    if (!hashes[at] && (*roll)->count < MOST_SUBJECTS) {
        hashes[at] = hash;
        (*roll)->count++;
    }
    return hashes[at];
}

void meter_count(struct meter *meter, struct metered metered, bool admitted, uint64_t utc_ms)
{
    const struct tally_counts counts = {admitted && !metered.is_settlement, !admitted,
                                        admitted ? metered.surcharge : 0};

    if (metered.subject)
        metered.customer =
            enrol(meter, metered, utc_ms / HOUR_MS) ? metered.subject : OTHER_SUBJECTS;
    pthread_mutex_lock(&meter->lock);
    tally_add(&meter->fresh,
              (struct tally_key){metered.customer ?: "", metered.tier, metered.rule, utc_ms},
              counts);
    meter->progress.counted++;
    pthread_mutex_unlock(&meter->lock);
}

static void print_metric(FILE *out, const char *name, const char *type, const char *help,
                         uint64_t value)
{
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n%s %" PRIu64 "\n", name, help, name, type, name,
            value);
}

void meter_print_metrics(struct meter *meter, FILE *out)
{
    pthread_mutex_lock(&meter->lock);

    const struct progress progress = meter->progress;

    pthread_mutex_unlock(&meter->lock);
    print_metric(out, "xdplimit_usage_store_failing", "gauge",
                 "Whether the last try to store usage failed.", progress.failing);
    print_metric(out, "xdplimit_usage_unstored_requests", "gauge",
                 "Requests whose usage is only in memory.",
                 progress.counted - progress.stored - progress.drafted);
    print_metric(out, "xdplimit_usage_stored_requests_total", "counter",
                 "Requests whose usage this daemon has stored.",
                 progress.stored + progress.drafted);
}
