#include "kernel/state/request_slots.h"

#include "kernel/state/ledger.h"

enum {
    SWEPT_SETS = 64 /* at most, for one new subject */
};

static uint32_t first_free_way(const struct limiter *limiter, uint32_t set)
{
    const __u16 *tags = ledger_tag(limiter, set * XL_SET_SLOTS);
    uint32_t way = 0;

    while (way < XL_SET_SLOTS && tags[way])
        way++;
    return way;
}

static uint32_t lapsed_slot(const struct request_lock *lock, uint32_t set)
{
    const union xl_priority *priorities = ledger_priority(lock->limiter, set * XL_SET_SLOTS);

    for (uint32_t way = 0; way < XL_SET_SLOTS; way++)
        if (priorities[way].word && priorities[way].lapse_ms <= lock->now_ms)
            return set * XL_SET_SLOTS + way;
    return XL_NO_SLOT;
}

static uint32_t victim_slot(const struct request_lock *lock, enum xl_table table,
                            struct xl_place place)
{
    const __u32 *held = lock->limiter->control->held_slots[table];
    uint64_t of_new = ~0ULL, of_others = ~0ULL;
    uint32_t new_count = 0;

    for (uint32_t candidate = 0; candidate < 2 * XL_SET_SLOTS; candidate++) {
        const union xl_priority priority =
            *ledger_priority(lock->limiter, xl_candidate_slot(place, candidate));
        const uint64_t rank = xl_eviction_rank(priority, held[priority.rule_slot % XL_ALL_SLOTS],
                                               XL_RANK_REQUESTS, lock->now_ms);
        const bool is_new = priority.worth == XL_WORTH_NEW && priority.lapse_ms > lock->now_ms;
        uint64_t *least = is_new ? &of_new : &of_others;

        new_count += is_new;
        *least = xl_min(*least, rank | (candidate ^ XL_LAST_WAY));
    }
    return xl_candidate_slot(place, xl_victim_among(of_new, of_others, new_count));
}

static uint32_t choose_slot(const struct request_lock *lock, enum xl_table table,
                            struct xl_place place, bool is_listed)
{
    /* A free slot would take memory, and clients with no key come and go without end. */
    const uint32_t lapsed = is_listed ? XL_NO_SLOT : lapsed_slot(lock, place.set[0]);

    if (lapsed != XL_NO_SLOT)
        return lapsed;

    const uint32_t free = xl_free_slot(place, first_free_way(lock->limiter, place.set[0]),
                                       first_free_way(lock->limiter, place.set[1]));

    return free != XL_NO_SLOT ? free : victim_slot(lock, table, place);
}

/* NULL if there is no memory for it. */
static struct xl_entry *provide_entry(const struct limiter *limiter, uint32_t slot)
{
    uint32_t *number = ledger_chunk_place(limiter, slot);
    __u64 *given = &limiter->control->request_entries;

    if (!*number && chunks_entry(limiter, *given))
        __atomic_store_n(number, __atomic_add_fetch(given, 1, __ATOMIC_RELAXED), __ATOMIC_RELEASE);
    return *number ? chunks_entry(limiter, *number - 1) : NULL;
}

static void free_lapsed(const struct request_lock *lock, uint32_t set)
{
    for (uint32_t slot; (slot = lapsed_slot(lock, set)) != XL_NO_SLOT;)
        ledger_free(lock->limiter, slot);
}

bool request_slots_admit(const struct request_lock *lock, const struct xl_rule *rule,
                         uint32_t owner)
{
    struct xl_control *control = lock->limiter->control;
    const struct xl_extent table = control->geometry.tables[XL_TABLE_API_KEYS];
    const __u32 *held = &control->held_slots[XL_TABLE_API_KEYS][rule->budget_slot];

    if (rule->per_key != XL_BY_SUBJECT || (owner & XL_KEY_KIND_MASK) != XL_KEY_API)
        return true;
    for (uint32_t swept = 0; swept < SWEPT_SETS && *held >= control->geometry.sources; swept++)
        free_lapsed(lock, table.first_set + lock->state->sweep_hand++ % table.sets);
    if (*held < control->geometry.sources)
        return true;
    control->forgotten_ms[XL_TABLE_API_KEYS][rule->budget_slot] = lock->now_ms;
    return false;
}

uint32_t request_slot_claim(const struct request_lock *lock, const struct xl_rule *rule,
                            uint32_t owner, struct xl_address address)
{
    if (!request_slots_admit(lock, rule, owner))
        return XL_NO_SLOT;

    const struct limiter *limiter = lock->limiter;
    const enum xl_table table = xl_table_of(XL_REQUESTS, owner & XL_KEY_KIND_MASK);
    const struct xl_place place = ledger_place(limiter, table, owner, address);
    const uint32_t slot = choose_slot(lock, table, place,
                                      table == XL_TABLE_API_KEYS && rule->per_key != XL_BY_SUBJECT);
    struct xl_entry *entry = provide_entry(limiter, slot);
    union xl_priority *priority = ledger_priority(limiter, slot);
    const union xl_priority victim = *priority;

    if (!entry)
        return XL_NO_SLOT;
    if (victim.lapse_ms > lock->now_ms + XL_RENEWAL_MS)
        limiter->control->forgotten_ms[table][victim.rule_slot % XL_ALL_SLOTS] = lock->now_ms;

    /* The slot is free until its tag is set, so a kill in between leaves no half of an entry. */
    ledger_free(limiter, slot);
    *entry = (struct xl_entry){.address = address};
    __atomic_store_n(ledger_unsent(limiter, slot), 0, __ATOMIC_RELAXED);
    __atomic_store_n(&entry->owner, owner, __ATOMIC_RELEASE);
    *priority = (union xl_priority){.rule_slot = rule->budget_slot,
                                    .lapse_ms = lock->now_ms + XL_RENEWAL_MS};
    __atomic_fetch_add(&limiter->control->held_slots[table][rule->budget_slot], 1,
                       __ATOMIC_RELAXED);
    __atomic_store_n(ledger_tag(limiter, slot), place.tag, __ATOMIC_RELEASE);
    return slot;
}
