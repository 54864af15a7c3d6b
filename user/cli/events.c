#include "cli/command.h"
#include "kernel/load/clock.h"
#include "report/event.h"
#include "report/event_feed.h"
#include "report/figures.h"
#include "report/json_rows.h"
#include "report/moment.h"
#include "report/names.h"
#include "util/memory.h"

enum {
    OPTION_SINCE = OPTION_FIRST,
    OPTION_FOLLOW,
};

enum {
    FOLLOW_INTERVAL_US = 250000
};

struct reading {
    const struct limiter *limiter;
    struct event_feed feed;
    struct event_batch batch;
    struct snapshot names;
};

static void reading_free(struct reading *reading)
{
    event_batch_free(&reading->batch);
    snapshot_free(&reading->names);
}

static enum result read_more(struct reading *reading)
{
    event_batch_free(&reading->batch);
    TRY(event_feed_read(reading->limiter, &reading->feed, &reading->batch));
    for (size_t i = 0; i < reading->batch.count; i++)
        if (event_names_key(&reading->batch.items[i]))
            return names_refresh(reading->limiter, true, &reading->names);
    return RESULT_OK;
}

static void print_row_json(const void *state, size_t index)
{
    const struct reading *reading = state;

    json_print_part(event_json(&reading->batch.items[index], reading->names.written));
}

static void print_line(const char *time, const char *kind, const char *text)
{
    printf("%-20s  %-9s  %s\n", time, kind, text);
}

static void print_gap(bool json, const char *kind, uint64_t count, const char *cause)
{
    AUTO_FREE char *text =
        format_text("%s event%s %s", count_text(count).text, plural(count), cause);

    if (count && json)
        json_print_line(
            json_pack("{sssIss}", "kind", kind, "count", (json_int_t)count, "text", text));
    else if (count)
        print_line("-", kind, text);
}

static void print_lines(const struct reading *reading, bool json, bool is_first)
{
    const struct event_batch *batch = &reading->batch;

    print_gap(json, "lost", batch->lost, "no longer in the log, which keeps the last 10,000");
    for (size_t i = 0; i < batch->count; i++) {
        const struct xl_event *event = &batch->items[i];
        AUTO_FREE char *text = json ? NULL : event_describe(event, reading->names.written);

        if (json)
            json_print_line(event_json(event, reading->names.written));
        else
            print_line(utc_text(event->utc_ms).text, event_kind_name(event), text);
    }
    print_gap(json, "missed", batch->missed,
              is_first ? "came too fast to be logged, since the limiter was loaded"
                       : "came too fast to be logged");
}

static enum result follow(struct limiter **limiter, struct reading *reading, bool json)
{
    print_lines(reading, json, true);
    for (;;) {
        if (fflush(stdout))
            return FAIL("cannot write the output: %m");
        usleep(FOLLOW_INTERVAL_US);

        const enum result followed = limiter_follow(limiter);

        reading->limiter = *limiter;
        TRY(read_more(reading));
        print_lines(reading, json, false);
        TRY(followed);
    }
}

static enum result run(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(reading_free) struct reading reading = {0};
    const struct event_batch *batch = &reading.batch;

    if (option(call, OPTION_SINCE))
        TRY(moment_parse(option(call, OPTION_SINCE), clock_utc_ms(), &reading.feed.since_utc_ms));
    TRY(limiter_open(call->pin_dir, ACCESS_READ, &limiter));
    reading.limiter = limiter;
    TRY(read_more(&reading));
    if (option(call, OPTION_FOLLOW))
        return follow(&limiter, &reading, option(call, OPTION_JSON));
    if (option(call, OPTION_JSON)) {
        json_print_rows(json_pack("{sIsI}", "lost", (json_int_t)batch->lost, "missed",
                                  (json_int_t)batch->missed),
                        "events", batch->count, print_row_json, &reading);
        return RESULT_OK;
    }
    if (!batch->count)
        puts("no events");
    print_lines(&reading, false, true);
    return RESULT_OK;
}

const struct command events_command = {
    .name = "events",
    .summary = "Show floods, bans, first refusals and changes",
    .help = "Show the last 10,000 floods, bans, first refusals and changes, the oldest first. "
            "Times are in "
            "UTC.\vExamples:\n"
            "  xdplimit events --since 10min\n"
            "  xdplimit events --since '2026-01-31 03:00'\n"
            "  xdplimit events --follow --json",
    .options =
        (const struct argp_option[]){
            {"since", OPTION_SINCE, "TIME", 0, "From this long ago, or from this date and time", 0},
            {"follow", OPTION_FOLLOW, NULL, 0, "Wait for more; JSON is a line each", 0},
            JSON_OPTION,
            {0},
        },
    .run = run,
};
