#include "report/top.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "kernel/compile/compile.h"
#include "kernel/state/open.h"
#include "report/figures.h"
#include "report/json_rows.h"
#include "report/order.h"
#include "report/table.h"
#include "report/top_sampled.h"
#include "util/memory.h"

static int compare_keys(const void *a, const void *b)
{
    const struct top_row *left = a, *right = b;

    return subject_compare(&left->subject, &right->subject)
               ?: descending(right->rule_id, left->rule_id) ?: strcmp(left->sampled_as ?: "", right->sampled_as ?: "");
}

static int most_refused(const struct top_counts *a, const struct top_counts *b)
{
    return descending(a->dropped, b->dropped) ?: descending(a->observed, b->observed);
}

static int compare_ranks(const void *a, const void *b)
{
    const struct top_row *left = a, *right = b;
    const int by_open = descending(left->open / TOP_LEAST_OPEN, right->open / TOP_LEAST_OPEN);
    const int by_fresh = most_refused(&left->fresh, &right->fresh)
                             ?: descending(left->fresh.passed, right->fresh.passed);
    const int by_total = most_refused(&left->total, &right->total) ?: by_open;

    return by_fresh ?: by_total ?: descending(left->total.passed, right->total.passed) ?: compare_keys(a, b);
}

static void add_holding(const struct holding *holding, void *state)
{
    struct top *top = state;
    const struct top_row row = {
        .subject = holding->subject,
        .rule_id = holding->rule ? holding->rule->id : 0,
        .sampled_as = holding->rule ? NULL : TOP_NO_RULE,
        .members = 1,
        .open = 1,
        .idle_ms = TOP_RECENT_MS + !holding->rule,
    };

    APPEND(top->holdings, top->holding_count, row);
}

enum result top_sample(const struct limiter *limiter, struct top *top)
{
    const uint64_t now_ms = limiter_now_ms(limiter);
    bool has_keys = false;

    source_counts_free(&top->earlier);
    top->earlier = top->counts;
    top->elapsed_ms = top->names.compiled ? xl_max(now_ms - top->at_ms, 1) : 0;
    top->at_ms = now_ms;
    top->utc_ms = limiter_utc_ms(limiter);
    samples_free(&top->samples);
    top->samples = samples_recent(limiter, TOP_RECENT_MS);
    TRY(source_counts_read(limiter, &top->counts));
    for (size_t i = 0; i < top->counts.count; i++)
        has_keys |= top->counts.items[i].subject.kind == XL_KEY_API;
    TRY(names_refresh(limiter, has_keys, &top->names));
    TRY(open_review(limiter, top->names.compiled));
    free(top->holdings);
    top->holdings = NULL;
    top->holding_count = 0;
    open_holdings_visit(limiter, top->names.compiled, add_holding, top);
    return RESULT_OK;
}

/* `*place` moves through the earlier sample in step with the caller. */
static struct top_counts fresh_part(const struct top *top, const struct source_count *count,
                                    size_t *place)
{
    const struct xl_source_counters *now = &count->counters;
    const struct source_counts *earlier = &top->earlier;

    if (!top->elapsed_ms)
        return (struct top_counts){0};
    while (*place < earlier->count && source_count_compare(&earlier->items[*place], count) < 0)
        ++*place;
    if (*place < earlier->count && !source_count_compare(&earlier->items[*place], count)) {
        const struct xl_source_counters *then = &earlier->items[*place].counters;

        /* A counter dips when a memo hands on its counts during the sample: that is no traffic. */
        return (struct top_counts){xl_excess(now->passed, then->passed),
                                   xl_excess(now->dropped, then->dropped),
                                   xl_excess(now->observed, then->observed)};
    }
    return (struct top_counts){now->passed, now->dropped, now->observed};
}

void top_counts_add(struct top_counts *sum, struct top_counts more)
{
    sum->passed += more.passed;
    sum->dropped += more.dropped;
    sum->observed += more.observed;
}

void top_count_sample(const struct top *top, const struct xl_sample *sample,
                      struct top_counts *total, struct top_counts *fresh)
{
    const uint64_t weight = sample_weight(sample);
    const struct top_counts counts =
        sample->marks & XL_SAMPLE_DROPPED
            ? (struct top_counts){.dropped = weight}
            : (struct top_counts){weight, .observed = sample->reason == XL_PASSED ? 0 : weight};

    top_counts_add(total, counts);
    if (sample->utc_us / 1000 + top->elapsed_ms > top->utc_ms && top->elapsed_ms)
        top_counts_add(fresh, counts);
}

struct subject top_sender(const struct top *top, struct prefix address)
{
    return subject_of_prefix(
        prefix_key(compiled_untranslate(top->names.compiled, address), SOURCE_LENGTH_IPV6));
}

/* Of the rows from `first` on. Their members add up only if they are different sources. */
static void merge_rows(struct top *top, size_t first, bool are_different)
{
    size_t groups = first;

    qsort(top->rows + first, top->row_count - first, sizeof(*top->rows), compare_keys);
    for (size_t i = first; i < top->row_count; i++) {
        const struct top_row row = top->rows[i];

        if (groups == first || compare_keys(&top->rows[groups - 1], &row)) {
            top->rows[groups++] = row;
            continue;
        }

        struct top_row *group = &top->rows[groups - 1];

        group->members += are_different ? row.members : 0;
        group->samples += row.samples;
        group->open += row.open;
        group->is_under_total |= row.is_under_total;
        group->idle_ms = xl_min(group->idle_ms, row.idle_ms);
        top_counts_add(&group->total, row.total);
        top_counts_add(&group->fresh, row.fresh);
        top_counts_add(&group->sampled_total, row.sampled_total);
        top_counts_add(&group->sampled_fresh, row.sampled_fresh);
    }
    top->row_count = groups;
}

/* A source that a total refuses looks idle to its counters, so those rows stay for now. */
static void add_counted_rows(struct top *top)
{
    size_t place = 0;

    for (size_t i = 0; i < top->counts.count; i++) {
        const struct source_count *count = &top->counts.items[i];
        const struct top_row row = {
            .subject = count->subject,
            .rule_id = count->rule_id,
            .is_under_total = top_is_total(top, count->rule_id),
            .members = 1,
            .idle_ms = xl_excess(top->at_ms, count->counters.seen_ms),
            .total = {count->counters.passed, count->counters.dropped, count->counters.observed},
            .fresh = fresh_part(top, count, &place),
        };

        if (row.is_under_total || (row.idle_ms <= TOP_RECENT_MS && top_rule(top, &row)))
            top->rows[top->row_count++] = row;
    }
}

static void group_recent_rows(struct top *top, struct grouping grouping)
{
    size_t kept = 0;
    bool widened = false;

    for (size_t i = 0; i < top->row_count; i++) {
        struct top_row row = top->rows[i];

        if (row.idle_ms > TOP_RECENT_MS && row.open < TOP_LEAST_OPEN)
            continue;
        row.subject = grouping_apply(grouping, row.subject);
        widened |= row.subject.length != top->rows[i].subject.length;
        top->rows[kept++] = row;
    }
    top->row_count = kept;
    if (widened)
        merge_rows(top, 0, true);
}

void top_rank(struct top *top, struct grouping grouping)
{
    free(top->rows);
    top->rows = allocate(top->counts.count + top->samples.count + top->holding_count + 1,
                         sizeof(*top->rows));
    top->row_count = 0;
    add_counted_rows(top);

    const size_t first_sampled = top->row_count;
    const bool has_totals = top_add_sampled_rows(top);

    for (size_t i = 0; i < top->holding_count; i++)
        top->rows[top->row_count++] = top->holdings[i];
    merge_rows(top, has_totals || top->holding_count ? 0 : first_sampled, false);
    group_recent_rows(top, grouping);
    top_settle_estimates(top);
    qsort(top->rows, top->row_count, sizeof(*top->rows), compare_ranks);
}

void top_free(struct top *top)
{
    snapshot_free(&top->names);
    source_counts_free(&top->counts);
    source_counts_free(&top->earlier);
    samples_free(&top->samples);
    free(top->holdings);
    free(top->rows);
    *top = (struct top){0};
}

bool top_is_destination(const struct top *top, const struct top_row *row)
{
    const struct xl_rule *rule = rule_with_id(top->names.compiled, row->rule_id);

    return rule && rule->per_destination;
}

const char *top_source(const struct top *top, const struct top_row *row,
                       char text[SUBJECT_TEXT_SIZE])
{
    char address[PREFIX_TEXT_SIZE];

    if (!top_is_destination(top, row))
        return subject_format(row->subject, top->names.written, text);
    snprintf(text, SUBJECT_TEXT_SIZE, "to %s",
             prefix_format(subject_prefix(row->subject), address));
    return text;
}

const char *top_rule(const struct top *top, const struct top_row *row)
{
    return row->sampled_as ?: name_of_rule_id(top->names.compiled, row->rule_id);
}

static bool is_estimated(const struct top_row *row)
{
    return row->sampled_as || row->is_under_total;
}

struct top_marks top_marks(const struct top_row *row)
{
    return (struct top_marks){
        .passed = row->sampled_as && row->total.passed ? "~" : "",
        .dropped = row->is_under_total || (row->sampled_as && row->total.dropped) ? "~" : "",
        .observed = is_estimated(row) && row->total.observed ? "~" : "",
    };
}

static void warn_of_missed_drops(const struct top *top)
{
    if (top_misses_drops(top))
        warning("sampling is off, so drops by totals are not shown; turn it on with "
                "'xdplimit sampling on'");
}

void top_print_table(const struct top *top, size_t most)
{
    const size_t count = MIN(top->row_count, most);
    char text[SUBJECT_TEXT_SIZE];
    bool grouped = false, has_estimates = false, has_open = false;

    warn_of_missed_drops(top);
    for (size_t i = 0; i < count; i++) {
        grouped |= top->rows[i].members > 1;
        has_open |= top->rows[i].open > 0;
        has_estimates |= is_estimated(&top->rows[i]);
    }

    AUTO_FREE char *alignment = format_text("llrrrr%.*s", has_open + grouped, "rr");
    CLEANUP(table_free) struct table table = {.alignment = alignment};

    table_row(&table, "SOURCE\tRULE\tPASSED\tDROPPED\tOBSERVED\tPEAK/S");
    if (has_open)
        table_cell(&table, "OPEN");
    if (grouped)
        table_cell(&table, "SOURCES");
    for (const struct top_row *row = top->rows; row < top->rows + count; row++) {
        const struct top_marks marks = top_marks(row);

        table_cell(&table, "%s", top_source(top, row, text));
        table_cell(&table, "%s", top_rule(top, row));
        table_cell(&table, "%s%s", marks.passed, count_text(row->total.passed).text);
        table_cell(&table, "%s%s", marks.dropped, count_text(row->total.dropped).text);
        table_cell(&table, "%s%s", marks.observed, count_text(row->total.observed).text);
        table_cell(&table, "%s", row->peak ? count_text(row->peak).text : "-");
        if (has_open)
            table_cell(&table, "%s", row->open ? count_text(row->open).text : "-");
        if (grouped)
            table_cell(&table, "%s", count_text(row->members).text);
    }
    if (top->row_count)
        table_print(&table, stdout);
    else
        puts(TOP_NOBODY);
    if (has_estimates)
        puts("~ estimated from samples");
}

void top_print_rest(const struct top *top, size_t most)
{
    struct top_counts rest = {0};

    for (size_t i = most; i < top->row_count; i++)
        top_counts_add(&rest, top->rows[i].total);
    if (top->row_count > most)
        printf("and %s more, with %s passed and %s dropped, which '--rows all' lists\n",
               count_text(top->row_count - most).text, count_text(rest.passed).text,
               count_text(rest.dropped).text);
}

/* With an object for each row, a full table takes twice as long. */
static void print_row_json(const void *state, size_t index)
{
    const struct top *top = state;
    const struct top_row *row = &top->rows[index];
    char text[SUBJECT_TEXT_SIZE];

    fputs(top_is_destination(top, row) ? "{\"source\": null, \"destination\": " : "{\"source\": ",
          stdout);
    json_print_part(json_text(subject_format(row->subject, top->names.written, text)));
    fputs(", \"rule\": ", stdout);
    json_print_part(json_string(top_rule(top, row)));
    printf(", \"passed\": %" PRIu64 ", \"dropped\": %" PRIu64 ", \"observed\": %" PRIu64
           ", \"open\": %" PRIu32 ", \"members\": %" PRIu32 ", \"idle_ms\": %" PRIu64
           ", \"estimated\": %s, \"peak\": ",
           row->total.passed, row->total.dropped, row->total.observed, row->open, row->members,
           row->idle_ms, is_estimated(row) ? "true" : "false");
    if (row->peak)
        printf("%" PRIu64 "}", row->peak);
    else
        fputs("null}", stdout);
}

void top_print_json(const struct top *top, size_t most)
{
    warn_of_missed_drops(top);
    json_print_rows(json_object(), "sources", MIN(top->row_count, most), print_row_json, top);
}
