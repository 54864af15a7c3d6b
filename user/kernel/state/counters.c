#include "kernel/state/counters.h"

#include <bpf/bpf.h>
#include <string.h>

#include "kernel/load/maps.h"
#include "kernel/load/snapshot.h"
#include "util/memory.h"
#include "util/text.h"
#include "xdplimit/cache.h"

/* A subject that has asked again keeps its counters for this much longer than a passer-by. */
enum {
    RETURNER_LEAD_MS = 30000
};

static const char *const reason_names[XL_REASONS] = {
    [XL_PASSED] = "passed",
    [XL_REASON_LIMIT] = "limit",
    [XL_REASON_DENY] = "deny",
    [XL_REASON_BAN] = "ban",
    [XL_REASON_CONTROL] = "control",
    [XL_REASON_FRAGMENTS] = "fragments",
    [XL_REASON_NEWCOMERS] = "newcomers",
    [XL_REASON_MALFORMED] = "malformed",
    [XL_REASON_SYN] = "syn",
    [XL_REASON_STRAYS] = "strays",
};

const char *reason_name(enum xl_reason reason)
{
    return reason_names[reason];
}

/* For a value that is all 64-bit counters from `offset` on. */
static enum result read_sum(int fd, uint32_t key, void *sum, size_t size, size_t offset)
{
    const size_t words = size / sizeof(uint64_t);
    AUTO_FREE uint64_t *values = allocate(possible_cpus(), size);

    if (bpf_map_lookup_elem(fd, &key, values))
        return FAIL("cannot read the counters: %m");
    for (size_t cpu = 1; cpu < possible_cpus(); cpu++)
        for (size_t word = offset / sizeof(uint64_t); word < words; word++)
            values[word] += values[cpu * words + word];
    memcpy(sum, values, size);
    return RESULT_OK;
}

enum result stats_read(const struct limiter *limiter, struct xl_stats *stats)
{
    const struct request_state *requests = request_state_of(limiter);

    *stats = (struct xl_stats){0};
    /* An earlier format's are shorter. */
    TRY(read_sum(limiter->maps[MAP_STATS], 0, stats,
                 xl_min(map_info(limiter->maps[MAP_STATS]).value_size, sizeof(*stats)), 0));
    if (requests) {
        stats->requests_admitted += requests->admitted;
        stats->requests_refused += requests->refused;
        stats->events_missed += requests->events_missed;
    }
    return RESULT_OK;
}

enum result rule_counters_read(const struct limiter *limiter, const struct xl_rule *rule,
                               struct xl_rule_counters *counters)
{
    const uint64_t *requests = request_state_of(limiter)->by_rule[rule->slot];

    TRY(read_sum(limiter->maps[MAP_RULES], rule->slot, counters, sizeof(*counters),
                 offsetof(struct xl_rule_counters, passed)));
    counters->passed.packets += requests[XL_TALLY_PASSED];
    counters->dropped.packets += requests[XL_TALLY_DROPPED];
    counters->observed.packets += requests[XL_TALLY_OBSERVED];
    return RESULT_OK;
}

enum result rule_counters_reset(const struct limiter *limiter, uint32_t slot, const char *name)
{
    AUTO_FREE struct xl_rule_counters *values = allocate(possible_cpus(), sizeof(*values));
    struct request_state *requests = request_state_of(limiter);

    memset(requests->by_rule[slot], 0, sizeof(requests->by_rule[slot]));
    for (size_t cpu = 0; cpu < possible_cpus(); cpu++)
        text_copy(values[cpu].name, sizeof(values[cpu].name), name);
    if (bpf_map_update_elem(limiter->maps[MAP_RULES], &slot, values, BPF_ANY))
        return FAIL("cannot reset a rule's counters: %m");
    return RESULT_OK;
}

static uint64_t kept_until_ms(const struct request_count *count)
{
    const struct xl_source_counters *sum = &count->counters;

    return sum->seen_ms + (sum->passed + sum->dropped + sum->observed > 1 ? RETURNER_LEAD_MS : 0);
}

static struct request_count *set_of(const struct limiter *limiter, uint32_t rule_id,
                                    struct subject subject)
{
    const uint64_t hash = xl_hash(&limiter->control->geometry.seed, subject.address.high,
                                  subject.address.low, rule_id);

    return request_state_of(limiter)->by_subject[xl_scale(hash, REQUEST_COUNT_SETS)];
}

void request_count_prefetch(const struct limiter *limiter, const struct xl_rule *rule,
                            struct subject subject)
{
    const struct request_count *set = set_of(limiter, rule->id, subject);

    for (size_t way = 0; way < REQUEST_COUNT_WAYS; way++)
        __builtin_prefetch(&set[way].rule_id);
}

static struct xl_source_counters *claim_counters(const struct request_lock *lock, uint32_t rule_id,
                                                 struct subject subject)
{
    struct request_count *set = set_of(lock->limiter, rule_id, subject);
    struct request_count *victim = set;

    for (struct request_count *count = set; count < set + REQUEST_COUNT_WAYS; count++) {
        if (count->rule_id == rule_id && count->key_kind == subject.kind &&
            count->prefix_length == subject.length &&
            !address_compare(count->address, subject.address))
            return &count->counters;
        if (kept_until_ms(count) < kept_until_ms(victim))
            victim = count;
    }
    *victim = (struct request_count){subject.address, rule_id, subject.kind, subject.length, {0}};
    return &victim->counters;
}

void request_count(const struct request_lock *lock, const struct xl_rule *rule,
                   struct subject subject, enum xl_tally tally)
{
    struct xl_source_counters *counters = claim_counters(lock, rule->id, subject);

    /* A built-in rule's slot lies past the end. */
    if (rule->slot < XL_RULE_SLOTS)
        lock->state->by_rule[rule->slot][tally]++;
    counters->passed += tally == XL_TALLY_PASSED;
    counters->dropped += tally == XL_TALLY_DROPPED;
    counters->observed += tally == XL_TALLY_OBSERVED;
    counters->seen_ms = lock->now_ms;
}

static void add_counters(struct xl_source_counters *sum, const struct xl_source_counters *more)
{
    sum->passed += more->passed;
    sum->dropped += more->dropped;
    sum->observed += more->observed;
    sum->seen_ms = xl_max(sum->seen_ms, more->seen_ms);
}

static void add_source(const void *stored_key, const void *value, void *state)
{
    const struct xl_source_key *key = stored_key;
    const struct xl_source_counters *per_cpu = value;
    struct source_counts *counts = state;
    struct source_count count = {
        .subject = {.kind = key->kind, .length = key->prefix_length},
        .rule_id = key->rule_id,
    };

    memcpy(&count.subject.address, key->address, sizeof(count.subject.address));
    count.subject.address.high = be64toh(count.subject.address.high);
    count.subject.address.low = be64toh(count.subject.address.low);
    for (size_t cpu = 0, cpus = possible_cpus(); cpu < cpus; cpu++)
        add_counters(&count.counters, &per_cpu[cpu]);
    APPEND(counts->items, counts->count, count);
}

static void add_cached(struct source_counts *counts, const struct xl_cached *cached,
                       uint64_t now_ms)
{
    struct xl_source_counters pending = {0};
    struct xl_source_key key;

    if (!(cached->pending & ~XL_SEEN_AGAIN))
        return;
    xl_source_key_of(&key, cached);
    xl_add_pending(&pending, cached, now_ms);

    const struct source_count count = {
        {cached->address, key.kind, .length = key.prefix_length}, key.rule_id, pending};

    APPEND(counts->items, counts->count, count);
}

static void add_caches(const struct limiter *limiter, struct source_counts *counts)
{
    const struct mapping *caches = &limiter->mapped[MAP_CACHE];
    const uint64_t now_ms = limiter_now_ms(limiter);

    for (size_t i = 0; i < caches->size / sizeof(struct xl_cached); i++) {
        const struct xl_cached cached = ((const volatile struct xl_cached *)caches->bytes)[i];

        add_cached(counts, &cached, now_ms);
    }
}

static void add_requests(const struct request_state *requests, struct source_counts *counts)
{
    for (size_t i = 0; requests && i < (size_t)REQUEST_COUNT_SETS * REQUEST_COUNT_WAYS; i++) {
        const struct request_count each =
            requests->by_subject[i / REQUEST_COUNT_WAYS][i % REQUEST_COUNT_WAYS];
        const struct source_count count = {
            {each.address, each.key_kind, .length = each.prefix_length},
            each.rule_id,
            each.counters};

        if (each.rule_id)
            APPEND(counts->items, counts->count, count);
    }
}

int source_count_compare(const void *a, const void *b)
{
    const struct source_count *left = a, *right = b;
    const int order = subject_compare(&left->subject, &right->subject);

    return order ? order : (left->rule_id > right->rule_id) - (left->rule_id < right->rule_id);
}

static void merge_counts(struct source_counts *counts)
{
    size_t kept = 0;

    if (counts->count)
        qsort(counts->items, counts->count, sizeof(*counts->items), source_count_compare);
    for (size_t i = 0; i < counts->count; i++) {
        if (kept && !source_count_compare(&counts->items[kept - 1], &counts->items[i]))
            add_counters(&counts->items[kept - 1].counters, &counts->items[i].counters);
        else
            counts->items[kept++] = counts->items[i];
    }
    counts->count = kept;
}

/* In this order, counts that move from a cache meanwhile are missed for now, never doubled. */
enum result source_counts_read(const struct limiter *limiter, struct source_counts *counts)
{
    *counts = (struct source_counts){0};
    TRY(dump_map(limiter->maps[MAP_SOURCES], sizeof(struct xl_source_key),
                 possible_cpus() * sizeof(struct xl_source_counters), add_source, counts));
    add_caches(limiter, counts);
    add_requests(request_state_of(limiter), counts);
    merge_counts(counts);
    return RESULT_OK;
}

static struct xl_source_counters gain_since(const struct source_count *count,
                                            const struct source_counts *earlier)
{
    const struct source_count *before =
        earlier->count
            ? bsearch(count, earlier->items, earlier->count, sizeof(*count), source_count_compare)
            : NULL;
    const struct xl_source_counters *now = &count->counters;

    if (!before)
        return *now;
    return (struct xl_source_counters){xl_excess(now->passed, before->counters.passed),
                                       xl_excess(now->dropped, before->counters.dropped),
                                       xl_excess(now->observed, before->counters.observed),
                                       now->seen_ms};
}

/* What a CPU adds between the two calls is lost, which a cache can bear. */
void source_counts_add(const struct limiter *limiter, const struct source_counts *counts,
                       const struct source_counts *earlier)
{
    AUTO_FREE struct xl_source_counters *per_cpu = allocate(possible_cpus(), sizeof(*per_cpu));

    for (size_t i = 0; i < counts->count; i++) {
        const struct source_count *count = &counts->items[i];
        const struct xl_cached named = {
            count->subject.address,
            .name = xl_cache_name(count->rule_id, count->subject.kind, count->subject.length)};
        const struct xl_source_counters more = gain_since(count, earlier);
        struct xl_source_key key;

        if (!more.passed && !more.dropped && !more.observed)
            continue;
        xl_source_key_of(&key, &named);
        if (bpf_map_lookup_elem(limiter->maps[MAP_SOURCES], &key, per_cpu))
            memset(per_cpu, 0, possible_cpus() * sizeof(*per_cpu));
        add_counters(per_cpu, &more);
        bpf_map_update_elem(limiter->maps[MAP_SOURCES], &key, per_cpu, BPF_ANY);
    }
}

void source_counts_free(struct source_counts *counts)
{
    free(counts->items);
    *counts = (struct source_counts){0};
}

uint64_t limiter_memory(const struct limiter *limiter, size_t hand_bans)
{
    static const enum map outer[] = {MAP_LISTS, MAP_DOCUMENTS, MAP_OPEN, MAP_CONNECTIONS};
    uint64_t bytes = chunks_memory(limiter);

    for (size_t i = 0; i < ARRAY_SIZE(outer) * XL_BANKS; i++) {
        AUTO_CLOSE const int inner = bank_open(limiter, outer[i / XL_BANKS], i);

        bytes += map_memory(inner, 0);
    }
    for (enum map map = 0; map < MAPS; map++)
        bytes += map_memory(limiter->maps[map], hand_bans);
    return bytes;
}
