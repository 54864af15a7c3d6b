#include "report/top_sampled.h"

#include "kernel/compile/compile.h"
#include "traffic/fields.h"
#include "util/memory.h"

enum {
    /* One packet of a forged source may stand for thousands. */
    LEAST_SAMPLES = 5,
    SLOT_MS = 100,
    SLOTS = TOP_RECENT_MS / SLOT_MS + 1,
    SLOTS_A_SECOND = 1000 / SLOT_MS,
};

/* An observing rule's samples do not tell its verdict. Its counters do. */
static bool is_enforcing_total(const struct xl_policy *compiled, const struct xl_rule *rule)
{
    return rule->per_total && !(rule_bit(compiled, rule) & ~compiled->enforcing);
}

bool top_is_total(const struct top *top, uint32_t rule_id)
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
    static const char *const guards[XL_REASONS] = {
        [XL_REASON_NEWCOMERS] = "guard newcomers",
        [XL_REASON_SYN] = "guard syn",
        [XL_REASON_STRAYS] = "guard strays",
    };

    if (sample->reason != XL_PASSED)
        return sample->reason < XL_REASONS && !has_named_refuser(sample) ? guards[sample->reason]
                                                                         : NULL;
    if (sample->marks & XL_SAMPLE_ALLOWED)
        return "allow list";
    return sample->rules ? NULL : TOP_NO_RULE;
}

static uint64_t age_ms(const struct top *top, const struct xl_sample *sample)
{
    return xl_excess(top->utc_ms, sample->utc_us / 1000);
}

bool top_add_sampled_rows(struct top *top)
{
    bool has_totals = false;

    for (size_t i = 0; i < top->samples.count; i++) {
        const struct xl_sample *sample = &top->samples.items[i];
        const struct fields fields = fields_of(sample);
        const bool by_total = sample->reason != XL_PASSED && has_named_refuser(sample) &&
                              top_is_total(top, sample->refuser_id);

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

void top_settle_estimates(struct top *top)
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
        if (row.subject.kind != XL_KEY_API && !top_is_destination(top, &row))
            set_peak(&row, sightings, count);
        top->rows[kept++] = row;
    }
    top->row_count = kept;
}
