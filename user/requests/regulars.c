#include "requests/regulars.h"

#include "xdplimit/algorithm.h"

static uint64_t hash_of(const struct request_lock *lock, struct prefix source)
{
    const struct xl_seed seed = limiter_seed(lock->limiter);

    return xl_source_hash(&seed, &source.address, source.family,
                          xl_scope_of(source.family, source.address.high));
}

static struct xl_seniority_bucket *bucket_of(const struct request_lock *lock, uint64_t hash)
{
    return &lock->state->seniority[xl_scale(hash, REQUEST_SENIORITY_BUCKETS)];
}

bool is_senior(const struct request_lock *lock, struct prefix source)
{
    const uint64_t hash = hash_of(lock, source);

    return xl_is_senior(bucket_of(lock, hash), hash, xl_seniority_time(lock->now_ms));
}

void regulars_note_sender(const struct request_lock *lock, struct prefix source,
                          bool meets_shortage)
{
    const uint64_t hash = hash_of(lock, source);

    xl_seniority_note(bucket_of(lock, hash), hash, xl_seniority_time(lock->now_ms), meets_shortage);
}

/* NULL if it is still that of an earlier rule in the slot. */
static const struct xl_demand *find_demand(const struct account *total)
{
    const struct xl_demand *demand = &total->lock->state->demand[total->rule->slot];

    return demand->owner == total->rule->ledger_id ? demand : NULL;
}

static struct xl_demand *take_demand(const struct request_lock *lock, const struct xl_rule *rule)
{
    struct xl_demand *demand = &lock->state->demand[rule->slot];

    xl_demand_take(demand, rule->ledger_id);
    return demand;
}

void regulars_add_demand(const struct request_lock *lock, const struct xl_rule *rule, uint32_t cost)
{
    xl_demand_add(take_demand(lock, rule), &rule->limit, lock->now_ms, cost);
}

uint64_t regulars_leave(const struct account *total)
{
    const struct xl_demand *demand = find_demand(total);
    const struct xl_usage usage = account_usage(total);
    const uint32_t window_left_ms =
        xl_excess(usage.at_ms, total->time_ms) ?: total->limit.period_ms;

    return xl_excess(
        xl_room(&usage, &total->limit),
        demand ? xl_reserve_for(demand, &total->limit, total->lock->now_ms, window_left_ms) : 0);
}

void regulars_note_shortage(const struct account *total, uint64_t until_ms)
{
    xl_demand_note_shortage(take_demand(total->lock, total->rule), until_ms);
}

bool regulars_meet_shortage(const struct account *total)
{
    const struct xl_demand *demand = find_demand(total);

    return demand && demand->short_until_ms > total->lock->now_ms;
}
