#include "report/top_sampled.h"

#include "traffic/fields.h"
#include "util/memory.h"

enum {
    /* One packet of a forged source may stand for thousands. */
    LEAST_SAMPLES = 5,
    SLOT_MS = 100,
    SLOTS = TOP_RECENT_MS / SLOT_MS + 1,
    SLOTS_A_SECOND = 1000 / SLOT_MS,
};

/* NULL if a rule, a list or a guard has counted it for its source. */
static const char *uncounted_as(const struct xl_sample *sample)
{
    static const char *const guards[XL_REASONS] = {
        [XL_REASON_NEWCOMERS] = "guard newcomers",
        [XL_REASON_SYN] = "guard syn",
        [XL_REASON_STRAYS] = "guard strays",
    };

    if (sample->reason != XL_PASSED)
        return sample->reason < XL_REASONS && !sample->refuser_id ? guards[sample->reason] : NULL;
    if (sample->marks & XL_SAMPLE_ALLOWED)
        return "allow list";
    return sample->rules ? NULL : "no rule";
}

static uint64_t age_ms(const struct top *top, const struct xl_sample *sample)
{
    return xl_excess(top->utc_ms, sample->utc_us / 1000);
}

void top_add_sampled_rows(struct top *top, struct grouping grouping)
{
    for (size_t i = 0; i < top->samples.count; i++) {
        const struct xl_sample *sample = &top->samples.items[i];
        const struct fields fields = fields_of(sample);

        if (!fields.is_ip || !uncounted_as(sample))
            continue;

        struct top_row *row = &top->rows[top->row_count++];

        *row = (struct top_row){
            .subject = grouping_apply(grouping, top_sender(top, fields.source)),
            .sampled_as = uncounted_as(sample),
            .samples = 1,
            .idle_ms = age_ms(top, sample),
        };
        top_count_sample(top, sample, &row->total, &row->fresh);
    }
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
    size_t end = first, members = 0;

    for (;
         end < count && range_contains(range, prefix_range(subject_prefix(sightings[end].source)));
         end++) {
        slots[sightings[end].slot] += sightings[end].weight;
        packets += sightings[end].weight;
        members += end == first || compare_sightings(&sightings[end - 1], &sightings[end]);
    }
    row->members = row->sampled_as ? members : row->members;
    for (size_t slot = 0; end > first && is_telling(end - first, packets) && slot < SLOTS; slot++) {
        in_second += slots[slot] - (slot >= SLOTS_A_SECOND ? slots[slot - SLOTS_A_SECOND] : 0);
        row->peak = xl_max(row->peak, in_second);
    }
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

        if (row.sampled_as && !is_telling(row.samples, row.total.passed + row.total.dropped))
            continue;
        if (row.subject.kind != XL_KEY_API && !top_is_destination(top, &row))
            set_peak(&row, sightings, count);
        top->rows[kept++] = row;
    }
    top->row_count = kept;
}
