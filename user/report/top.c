#include "report/top.h"

#include <string.h>
#include <sys/param.h>

#include "kernel/compile/compiled.h"
#include "kernel/state/open.h"
#include "report/figures.h"
#include "report/json.h"
#include "report/table.h"
#include "traffic/fields.h"
#include "util/memory.h"

enum {
    /* One packet of a forged source may stand for thousands. */
    LEAST_SAMPLES = 5,
    SLOT_MS = 100,
    SLOTS = TOP_RECENT_MS / SLOT_MS + 1,
    SLOTS_A_SECOND = 1000 / SLOT_MS,
};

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

static bool is_destination(const struct top *top, const struct top_row *row)
{
    const struct xl_rule *rule = rule_with_id(top->names.compiled, row->rule_id);

    return rule && rule->per_destination;
}

/* An observing rule's samples do not tell its verdict. Its counters do. */
static bool is_enforcing_total(const struct xl_policy *compiled, const struct xl_rule *rule)
{
    return rule->per_total && !(rule_bit(compiled, rule) & ~compiled->enforcing);
}

/* Whether a total refuses under this id. A guard's totals share one with its limit per source. */
static bool is_total(const struct top *top, uint32_t rule_id)
{
    const struct xl_policy *compiled = top->names.compiled;

    for (size_t i = 0; rule_id && i < XL_ALL_RULES; i++)
        if (compiled->rules[i].id == rule_id && is_enforcing_total(compiled, &compiled->rules[i]))
            return true;
    return false;
}

bool top_misses_drops(const struct top *top)
{
    const struct xl_policy *compiled = top->names.compiled;

    for (size_t i = 0; !compiled->samples && i < compiled->rule_count; i++)
        if (is_enforcing_total(compiled, &compiled->rules[i]))
            return true;
    return false;
}

static bool has_named_refuser(const struct xl_sample *sample)
{
    return sample->refuser_id && sample->refuser_id != XL_ID_OTHER_BUILTIN;
}

/* The name of its row, if that has no counters at all; or else NULL. */
static const char *uncounted_as(const struct xl_sample *sample)
{
    const enum xl_reason reason = sample->reason;

    if (reason == XL_REASON_NEWCOMERS || reason == XL_REASON_SYN || reason == XL_REASON_STRAYS)
        return has_named_refuser(sample) ? NULL : cause_name(reason);
    if (reason != XL_PASSED)
        return NULL;
    if (sample->marks & XL_SAMPLE_ALLOWED)
        return "allow list";
    return sample->rules ? NULL : TOP_NO_RULE;
}

static uint64_t age_ms(const struct top *top, const struct xl_sample *sample)
{
    return xl_excess(top->utc_ms, sample->utc_us / 1000);
}

/*
 * Appends a row for each sample that no counter has for its source. There must be room for one for
 * each of all. Returns whether any is under a total, and so may belong with a counted row.
 */
static bool add_sampled_rows(struct top *top)
{
    bool has_totals = false;

    for (size_t i = 0; i < top->samples.count; i++) {
        const struct xl_sample *sample = &top->samples.items[i];
        const struct fields fields = fields_of(sample);
        const bool by_total = sample->reason != XL_PASSED && has_named_refuser(sample) &&
                              is_total(top, sample->refuser_id);

        if (!fields.is_ip || !(by_total || uncounted_as(sample)))
            continue;

        struct top_row *row = &top->rows[top->row_count++];

        *row = (struct top_row){
            .subject = top_sender(top, fields.source),
            .rule_id = by_total ? sample->refuser_id : 0,
            .sampled_as = uncounted_as(sample),
            .is_under_total = by_total,
            .samples = 1,
            .members = 1,
            .idle_ms = age_ms(top, sample),
        };
        top_count_sample(top, sample, &row->sampled_total, &row->sampled_fresh);
        has_totals |= by_total;
    }
    return has_totals;
}

struct sighting {
    struct subject source; /* of one address */
    uint32_t slot;
    uint64_t weight;
};

static int compare_sightings(const void *a, const void *b)
{
    const struct subject *left = a, *right = b;

    return (int)left->kind - (int)right->kind ?: address_compare(left->address, right->address);
}

static bool is_telling(uint64_t samples, uint64_t packets)
{
    return samples >= LEAST_SAMPLES || samples == packets;
}

/* The place of the first that is not below `subject`. */
static size_t first_sighting(const struct sighting *sightings, size_t count, struct subject subject)
{
    size_t first = 0;

    while (first < count) {
        const size_t middle = (first + count) / 2;

        if (compare_sightings(&sightings[middle], &subject) < 0)
            first = middle + 1;
        else
            count = middle;
    }
    return first;
}

static void set_peak(struct top_row *row, const struct sighting *sightings, size_t count)
{
    const struct range range = prefix_range(subject_prefix(row->subject));
    const size_t first = first_sighting(sightings, count, row->subject);
    uint64_t slots[SLOTS] = {0}, packets = 0, in_second = 0;
    size_t end = first;

    for (;
         end < count && range_contains(range, prefix_range(subject_prefix(sightings[end].source)));
         end++) {
        slots[sightings[end].slot] += sightings[end].weight;
        packets += sightings[end].weight;
    }
    for (size_t slot = 0; end > first && is_telling(end - first, packets) && slot < SLOTS; slot++) {
        in_second += slots[slot] - (slot >= SLOTS_A_SECOND ? slots[slot - SLOTS_A_SECOND] : 0);
        row->peak = xl_max(row->peak, in_second);
    }
}

/*
 * The greater, and not the sum: the samples have every refusal of their 10 s, and the counters
 * may have some of the same, such as those by a guard's limit per source.
 */
static void raise_refusals(struct top_counts *counted, struct top_counts sampled)
{
    counted->dropped = xl_max(counted->dropped, sampled.dropped);
    counted->observed = xl_max(counted->observed, sampled.observed);
}

/* Returns whether the row has anything to show. */
static bool settle_counts(struct top_row *row)
{
    const struct top_counts sampled = row->sampled_total;

    if (!row->samples)
        return true;
    if (!is_telling(row->samples, sampled.passed + sampled.dropped))
        return row->open || row->total.passed || row->total.dropped || row->total.observed;
    if (row->sampled_as) {
        row->total = sampled;
        row->fresh = row->sampled_fresh;
    } else {
        raise_refusals(&row->total, sampled);
        raise_refusals(&row->fresh, row->sampled_fresh);
    }
    return true;
}

/* Once rows are merged. Leaves out the estimates that rest on too few samples to tell. */
static void settle_estimates(struct top *top)
{
    AUTO_FREE struct sighting *sightings = allocate(top->samples.count + 1, sizeof(*sightings));
    size_t count = 0, kept = 0;

    for (size_t i = 0; i < top->samples.count; i++) {
        const struct xl_sample *sample = &top->samples.items[i];
        const struct fields fields = fields_of(sample);

        if (fields.is_ip)
            sightings[count++] = (struct sighting){top_sender(top, fields.source),
                                                   xl_min(age_ms(top, sample) / SLOT_MS, SLOTS - 1),
                                                   sample_weight(sample)};
    }
    qsort(sightings, count, sizeof(*sightings), compare_sightings);
    for (size_t i = 0; i < top->row_count; i++) {
        struct top_row row = top->rows[i];

        if (!settle_counts(&row))
            continue;
        if (row.subject.kind != XL_KEY_API && !is_destination(top, &row))
            set_peak(&row, sightings, count);
        top->rows[kept++] = row;
    }
    top->row_count = kept;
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
            .is_under_total = is_total(top, count->rule_id),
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
    const bool has_totals = add_sampled_rows(top);

    for (size_t i = 0; i < top->holding_count; i++)
        top->rows[top->row_count++] = top->holdings[i];
    merge_rows(top, has_totals || top->holding_count ? 0 : first_sampled, false);
    group_recent_rows(top, grouping);
    settle_estimates(top);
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

const char *top_source(const struct top *top, const struct top_row *row,
                       char text[SUBJECT_TEXT_SIZE])
{
    char address[PREFIX_TEXT_SIZE];

    if (!is_destination(top, row))
        return subject_format(row->subject, top->names.written, text);
    snprintf(text, SUBJECT_TEXT_SIZE, "to %s",
             prefix_format(subject_prefix(row->subject), address));
    return text;
}

const char *top_rule(const struct top *top, const struct top_row *row)
{
    const struct xl_rule *rule = rule_with_id(top->names.compiled, row->rule_id);

    return row->sampled_as ?: (rule ? rule->name : NULL);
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

static void print_row_json(const void *state, size_t index)
{
    const struct top *top = state;
    const struct top_row *row = &top->rows[index];
    char text[SUBJECT_TEXT_SIZE];
    json_t *address = json_text(subject_format(row->subject, top->names.written, text));
    const bool is_to = is_destination(top, row);

    json_print_part(json_pack(
        "{so? so* ss sI sI sI sI sI sI sb so}", "source", is_to ? NULL : address, "destination",
        is_to ? address : NULL, "rule", top_rule(top, row), "passed", (json_int_t)row->total.passed,
        "dropped", (json_int_t)row->total.dropped, "observed", (json_int_t)row->total.observed,
        "open", (json_int_t)row->open, "members", (json_int_t)row->members, "idle_ms",
        (json_int_t)row->idle_ms, "estimated", is_estimated(row), "peak",
        row->peak ? json_integer((json_int_t)row->peak) : json_null()));
}

void top_print_json(const struct top *top, size_t most)
{
    warn_of_missed_drops(top);
    json_print_rows(json_object(), "sources", MIN(top->row_count, most), print_row_json, top);
}
