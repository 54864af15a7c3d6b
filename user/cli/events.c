#include "cli/command.h"
#include "kernel/change/find.h"
#include "kernel/load/clock.h"
#include "kernel/state/counters.h"
#include "kernel/state/droppers.h"
#include "report/event.h"
#include "report/figures.h"
#include "report/json.h"
#include "report/moment.h"
#include "report/sources.h"
#include "util/memory.h"

enum {
    OPTION_SINCE = OPTION_FIRST,
    OPTION_FOLLOW,
};

enum {
    FOLLOW_INTERVAL_US = 250000,
    PATIENCE_MS = 200, /* for writers at work, in one read. One that was killed never finishes */
};

/* The log, read in order while it is written. */
struct reading {
    uint64_t since_utc_ms;
    uint64_t next;
    uint64_t all_missed;
    struct snapshot names;

    /* Of the last read. */
    struct xl_event *events;
    size_t count;
    uint64_t lost;   /* overwritten before they were read; none that is known to be too old */
    uint64_t missed; /* never logged, because they came too fast. When is not known */
};

static void reading_free(struct reading *reading)
{
    free(reading->events);
    snapshot_free(&reading->names);
}

/* The end of a flood is logged late, with the time of its last drop. */
static void add_in_order(struct reading *reading, struct xl_event event)
{
    size_t at = reading->count;

    APPEND(reading->events, reading->count, event);
    for (; event.kind == XL_EVENT_FLOOD && event.duration_ms && at &&
           reading->events[at - 1].utc_ms > event.utc_ms + XL_DROPPER_STEP_MS;
         at--)
        reading->events[at] = reading->events[at - 1];
    reading->events[at] = event;
}

/* All that is new since the last call. */
static enum result read_more(const struct limiter *limiter, struct reading *reading)
{
    droppers_settle(limiter, policy_in_force(limiter), policy_in_force(limiter));

    const uint64_t end = event_count(limiter);
    const uint64_t first_kept = xl_max(reading->next, xl_excess(end, XL_EVENTS));
    unsigned waited_ms = 0;
    struct xl_stats stats;

    reading->count = 0;
    reading->lost = first_kept - reading->next;
    for (reading->next = first_kept; reading->next < end; reading->next++) {
        struct xl_event event;
        enum event_state state;

        while ((state = event_read(limiter, reading->next, &event)) == EVENT_UNFINISHED &&
               waited_ms++ < PATIENCE_MS)
            usleep(1000);
        if (state != EVENT_READ)
            reading->lost++;
        else if (event.utc_ms >= reading->since_utc_ms)
            add_in_order(reading, event);
        else if (!reading->count)
            reading->lost = 0;
    }
    TRY(stats_read(limiter, &stats));
    reading->missed = stats.events_missed - reading->all_missed;
    reading->all_missed = stats.events_missed;
    for (size_t i = 0; i < reading->count; i++)
        if (event_names_key(&reading->events[i]))
            return names_refresh(limiter, true, &reading->names);
    return RESULT_OK;
}

static void print_row_json(const void *state, size_t index)
{
    const struct reading *reading = state;

    json_print_part(event_json(&reading->events[index], reading->names.written));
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
    print_gap(json, "lost", reading->lost, "no longer in the log, which keeps the last 10,000");
    for (size_t i = 0; i < reading->count; i++) {
        const struct xl_event *event = &reading->events[i];
        AUTO_FREE char *text = json ? NULL : event_describe(event, reading->names.written);

        if (json)
            json_print_line(event_json(event, reading->names.written));
        else
            print_line(utc_text(event->utc_ms).text, event_kind_name(event), text);
    }
    print_gap(json, "missed", reading->missed,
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

        TRY(read_more(*limiter, reading));
        print_lines(reading, json, false);
        TRY(followed);
    }
}

static enum result run(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(reading_free) struct reading reading = {0};

    if (option(call, OPTION_SINCE))
        TRY(moment_parse(option(call, OPTION_SINCE), clock_utc_ms(), &reading.since_utc_ms));
    TRY(limiter_open(call->pin_dir, ACCESS_READ, &limiter));
    TRY(read_more(limiter, &reading));
    if (option(call, OPTION_FOLLOW))
        return follow(&limiter, &reading, option(call, OPTION_JSON));
    if (option(call, OPTION_JSON)) {
        json_print_rows(json_pack("{sIsI}", "lost", (json_int_t)reading.lost, "missed",
                                  (json_int_t)reading.missed),
                        "events", reading.count, print_row_json, &reading);
        return RESULT_OK;
    }
    if (!reading.count)
        puts("no events");
    print_lines(&reading, false, true);
    return RESULT_OK;
}

const struct command events_command = {
    .name = "events",
    .summary = "Show floods, bans, first refusals and changes",
    .help = "Show the last 10,000 floods, bans, first refusals and changes, the oldest first. "
            "Times are in UTC.\vExamples:\n"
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
