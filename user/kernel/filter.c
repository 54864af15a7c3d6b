#include "kernel/filter.h"

#include "kernel/ledger.h"
#include "util/memory.h"
#include "xdplimit/filter.h"

enum {
    MOST_KEY_BITS_TRIED = 16,
};

struct filter {
    struct mapping mapping;
    struct xl_filter_shape shape;
    const struct xl_seed *seed;
};

static enum result filter_open(const struct limiter *limiter, struct filter *filter)
{
    filter->shape = geometry_filter(&limiter->control->geometry);
    filter->seed = &limiter->control->geometry.seed;
    return mapping_open(limiter->maps[MAP_FILTER], &filter->mapping);
}

static void filter_close(struct filter *filter)
{
    mapping_close(&filter->mapping);
}

static __u64 *words_from(const struct filter *filter, uint32_t bucket)
{
    return (__u64 *)((struct xl_filter_bucket *)filter->mapping.bytes + bucket);
}

/* A top bit would make every source of the line seem known, and so send it the slow way. */
static void clear_top_bits(const struct filter *filter, uint32_t line)
{
    __u64 *words = words_from(filter, line);

    for (size_t i = 0; i < XL_ACQUAINTANCE_WORDS; i++)
        if (words[i] & XL_LANE_HIGHS)
            __atomic_fetch_and(&words[i], ~XL_LANE_HIGHS, __ATOMIC_RELAXED);
}

enum result filter_rebuild(const struct limiter *limiter)
{
    const struct slots slots = ledger_slots(limiter, XL_TABLE_SOURCES);
    CLEANUP(filter_close) struct filter filter = {0};

    TRY(filter_open(limiter, &filter));
    for (uint32_t block = 0; block < filter.shape.blocks; block++)
        clear_top_bits(&filter, block * filter.shape.block_buckets);
    for (uint32_t slot = slots.first; slot < slots.end; slot++) {
        if (!ledger_is_used(limiter, slot))
            continue;

        const uint64_t hash =
            xl_filter_hash(filter.seed, ledger_entry(limiter, slot)->address.high, 0);
        __u64 *words = words_from(&filter, xl_filter_line(&filter.shape, hash));

        xl_acquaint((__u64 *const[]){&words[0], &words[1], &words[2]}, hash);
    }
    return RESULT_OK;
}

static bool forget_charge(const struct filter *filter, const struct xl_key *key)
{
    const uint32_t line =
        xl_filter_line(&filter->shape, xl_filter_hash(filter->seed, key->address.high, 0));
    __u64 *word = &words_from(filter, line)[XL_DEFERRAL_WORD];
    __u64 charge = __atomic_load_n(word, __ATOMIC_RELAXED);

    return xl_is_charge_of(charge, xl_hash(filter->seed, key)) &&
           __atomic_compare_exchange_n(word, &charge, 0, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
}

enum result filter_forget_within(const struct limiter *limiter, const struct xl_policy *compiled,
                                 struct prefix prefix, size_t *forgotten)
{
    CLEANUP(filter_close) struct filter filter = {0};

    TRY(filter_open(limiter, &filter));
    for (const struct xl_rule *rule = compiled->rules;
         rule < compiled->rules + compiled->rule_count; rule++) {
        const unsigned length = rule->key_length[prefix.family];

        if (!length || length > 64 || length < prefix.length ||
            length - prefix.length > MOST_KEY_BITS_TRIED)
            continue;
        for (uint64_t nth = 0; nth < 1ULL << (length - prefix.length); nth++) {
            const struct xl_key key = {.address.high = prefix.address.high | nth << (64 - length),
                                       .owner = rule->ledger_id << XL_KEY_ID_SHIFT | prefix.family};

            *forgotten += forget_charge(&filter, &key);
        }
    }
    return RESULT_OK;
}
