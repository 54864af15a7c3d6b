#include "kernel/state/bans.h"

#include "cli/command.h"
#include "kernel/load/snapshot.h"
#include "report/figures.h"
#include "report/json.h"
#include "report/table.h"
#include "util/memory.h"
#include "kernel/change/find.h"

static uint64_t left_ms(const struct ban *ban, uint64_t now_ms)
{
    return ban->end_ms == XL_FOREVER ? XL_FOREVER : xl_excess(ban->end_ms, now_ms);
}

struct listing {
    const struct bans *bans;
    const struct policy *labels;
    uint64_t now_ms;
};

static void print_row_json(const void *state, size_t index)
{
    const struct listing *listing = state;
    const struct ban *ban = &listing->bans->items[index];
    const uint64_t left = left_ms(ban, listing->now_ms);
    char text[SUBJECT_TEXT_SIZE], target[PREFIX_TEXT_SIZE];

    json_print_part(json_pack(
        "{so ss? sb sb ss so so so so}", "source",
        json_text(subject_format(ban->subject, listing->labels, text)), "rule",
        ban->rule ? ban->rule->name : NULL, "all", ban->covers_all, "shared", ban->shared, "since",
        utc_text(ban->start_utc_ms).text, "seconds_left",
        left == XL_FOREVER ? json_null() : json_integer((json_int_t)(left + 999) / 1000), "reason",
        json_text(ban->reason), "holder", *ban->holder ? json_text(ban->holder) : json_null(),
        "held_for", *ban->holder ? json_string(prefix_format(ban->target, target)) : json_null()));
}

static void print_json(const struct bans *bans, const struct policy *labels, uint64_t now_ms)
{
    json_print_rows(json_object(), "bans", bans->count, print_row_json,
                    &(struct listing){bans, labels, now_ms});
}

static void add_author(struct table *table, const struct ban *ban)
{
    char target[PREFIX_TEXT_SIZE];

    if (!*ban->holder)
        table_cell(table, "%s%s%s", ban->rule ? "rule " : "hand", ban->rule ? ban->rule->name : "",
                   ban->shared ? ", shared" : "");
    else if (ban->target.length == ban->subject.length)
        table_cell(table, "%s", ban->holder);
    else
        table_cell(table, "%s, for %s", ban->holder, prefix_format(ban->target, target));
}

static void print_table(const struct bans *bans, const struct policy *labels, uint64_t now_ms)
{
    CLEANUP(table_free) struct table table = {.alignment = "lrllll"};
    char text[SUBJECT_TEXT_SIZE];

    table_row(&table, "SOURCE\tLEFT\tSINCE\tBY\tCOVERS\tREASON");
    for (size_t i = 0; i < bans->count; i++) {
        const struct ban *ban = &bans->items[i];

        table_cell(&table, "%s", subject_format(ban->subject, labels, text));
        table_cell(&table, "%s", span_text(left_ms(ban, now_ms)).text);
        table_cell(&table, "%s", utc_text(ban->start_utc_ms).text);
        add_author(&table, ban);
        table_cell(&table, ban->covers_all ? "all" : "the rule");
        table_cell(&table, "%s", ban->reason);
    }
    if (bans->count)
        table_print(&table, stdout);
    else
        puts("no bans");
}

static enum result run(const struct call *call)
{
    CLEANUP(limiter_close) struct limiter *limiter = NULL;
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    CLEANUP(bans_free) struct bans bans = {0};

    TRY(limiter_open(call->pin_dir, ACCESS_READ, &limiter));
    TRY(snapshot_take(limiter,
                      policy_in_force(limiter)->requests ? SNAPSHOT_KEYS : SNAPSHOT_COMPILED,
                      &snapshot));

    const uint64_t now_ms = limiter_now_ms(limiter);

    TRY(bans_read(limiter, snapshot.compiled, &bans));
    (option(call, OPTION_JSON) ? print_json : print_table)(&bans, snapshot.written, now_ms);
    return RESULT_OK;
}

const struct command bans_command = {
    .name = "bans",
    .summary = "List the bans in force",
    .help = "List the bans in force, by hand and by rule.\vExamples:\n"
            "  xdplimit bans\n"
            "  xdplimit bans --json | jq -r '.bans[].source'",
    .options = (const struct argp_option[]){JSON_OPTION, {0}},
    .run = run,
};
