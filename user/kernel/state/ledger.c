#include "kernel/state/ledger.h"

#include <string.h>
#include <unistd.h>

#include "kernel/compile/compiled.h"
#include "kernel/load/request_maps.h"
#include "util/memory.h"
#include "xdplimit/algorithm.h"

enum {
    READ_TRIES = 16,
    READ_PAUSE_US = 200,
    BEING_WRITTEN = 1, /* as an entry's terms */
    MAX_DEBT_STEPS = 4096,
    AGE_SAMPLES = 255,
    SHORTEST_WARNING_MS = 60000,
};

static uint32_t first_request_slot(const struct limiter *limiter)
{
    return limiter->control->geometry.tables[XL_TABLE_REQUESTS].first_set * XL_SET_SLOTS;
}

/* One of the ledger's arrays, each of which has `size` bytes a slot. */
static void *slot_in(const struct limiter *limiter, enum map map, size_t size, uint32_t slot)
{
    if (slot >= first_request_slot(limiter)) {
        map += MAP_TO_REQUESTS;
        slot -= first_request_slot(limiter);
    }
    return (char *)limiter->mapped[map].bytes + slot * size;
}

__u16 *ledger_tag(const struct limiter *limiter, uint32_t slot)
{
    return slot_in(limiter, MAP_TAGS, sizeof(__u16), slot);
}

union xl_priority *ledger_priority(const struct limiter *limiter, uint32_t slot)
{
    return slot_in(limiter, MAP_PRIORITIES, sizeof(union xl_priority), slot);
}

enum xl_table ledger_table_of(const struct limiter *limiter, uint32_t slot)
{
    enum xl_table table = XL_TABLES - 1;

    while (table && slot / XL_SET_SLOTS < limiter->control->geometry.tables[table].first_set)
        table--;
    return table;
}

uint32_t *ledger_chunk_place(const struct limiter *limiter, uint32_t slot)
{
    return (uint32_t *)limiter->mapped[MAP_REQUEST_NUMBERS].bytes +
           (slot - first_request_slot(limiter));
}

uint32_t ledger_entry_number(const struct limiter *limiter, uint32_t slot)
{
    const uint32_t packet_slots = first_request_slot(limiter);

    if (slot < packet_slots)
        return xl_entry_index(slot, packet_slots / XL_SET_SLOTS);
    if (!limiter->mapped[MAP_REQUEST_NUMBERS].bytes)
        return packet_slots +
               xl_entry_index(slot - packet_slots,
                              limiter->mapped[MAP_REQUEST_TAGS].size / sizeof(union xl_tags));

    const uint32_t number = __atomic_load_n(ledger_chunk_place(limiter, slot), __ATOMIC_ACQUIRE);

    return number ? packet_slots + number - 1 : XL_NO_SLOT;
}

struct xl_entry *ledger_entry(const struct limiter *limiter, uint32_t slot)
{
    static struct xl_entry none;
    const uint32_t packet_slots = first_request_slot(limiter);
    const uint32_t number = ledger_entry_number(limiter, slot);

    if (number < packet_slots)
        return (struct xl_entry *)limiter->mapped[MAP_LEDGER].bytes + number;

    /* Format 1 kept those for requests as it did the others, in one array. */
    struct xl_entry *array = limiter->mapped[MAP_REQUEST_LEDGER].bytes;

    return array ? array + (number - packet_slots) : chunks_entry(limiter, number - packet_slots) ?: &none;
}

__s32 *ledger_unsent(const struct limiter *limiter, uint32_t slot)
{
    return slot_in(limiter, MAP_UNSENT, sizeof(__s32), slot);
}

bool ledger_is_used(const struct limiter *limiter, uint32_t slot)
{
    return __atomic_load_n(ledger_tag(limiter, slot), __ATOMIC_RELAXED);
}

struct slots ledger_slots(const struct limiter *limiter, enum xl_table table)
{
    const struct xl_extent extent = limiter->control->geometry.tables[table];

    if (table >= XL_TABLE_REQUESTS && !limiter_has_request_maps(limiter))
        return (struct slots){0};
    return (struct slots){extent.first_set * XL_SET_SLOTS,
                          (extent.first_set + extent.sets) * XL_SET_SLOTS};
}

uint32_t ledger_slot_count(const struct limiter *limiter)
{
    return ledger_slots(limiter, XL_TABLE_API_KEYS).end ?: ledger_slots(limiter, XL_TABLE_BANS).end;
}

struct xl_entry ledger_read(const struct limiter *limiter, uint32_t slot)
{
    const struct xl_entry *entry = ledger_entry(limiter, slot);
    struct xl_entry copy;
    unsigned tries = 0;

    do {
        if (tries && copy.terms == BEING_WRITTEN)
            usleep(READ_PAUSE_US);
        memcpy(&copy, entry, sizeof(copy));
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        /* NOLINTNEXTLINE(*-memory-comparison,cert-*): the padding is copied too. */
    } while ((memcmp(&copy, entry, sizeof(copy)) != 0 || copy.terms == BEING_WRITTEN) &&
             ++tries < READ_TRIES);
    return copy;
}

/* Unlike a program, a process may be put aside halfway, so readers are told. */
void ledger_write(const struct limiter *limiter, uint32_t slot, const struct xl_usage *usage,
                  uint64_t amount)
{
    struct xl_entry *entry = ledger_entry(limiter, slot);

    __atomic_store_n(&entry->terms, BEING_WRITTEN, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    entry->usage = *usage;
    __atomic_store_n(&entry->terms, 2 * amount, __ATOMIC_RELEASE);
}

void ledger_set_priority(const struct limiter *limiter, uint32_t slot, uint32_t worth,
                         uint64_t lapse_ms)
{
    __u64 *place = &ledger_priority(limiter, slot)->word;
    union xl_priority before = {.word = __atomic_load_n(place, __ATOMIC_RELAXED)};
    const union xl_priority after = {.rule_slot = before.rule_slot,
                                     .worth = worth,
                                     .lapse_ms = xl_min(lapse_ms, XL_LATEST_LAPSE_MS)};

    if (before.word && before.word != after.word)
        __atomic_compare_exchange_n(place, &before.word, after.word, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED);
}

struct xl_place ledger_place(const struct limiter *limiter, enum xl_table table, uint32_t owner,
                             struct xl_address address)
{
    const struct xl_geometry *geometry = &limiter->control->geometry;

    return xl_place_of(xl_hash(&geometry->seed, address.high, address.low, owner),
                       geometry->tables[table].first_set, geometry->tables[table].sets);
}

uint32_t ledger_find_owned(const struct limiter *limiter, enum xl_table table, uint32_t owner,
                           struct xl_address address)
{
    const struct xl_place place = ledger_place(limiter, table, owner, address);

    if (!ledger_slots(limiter, table).end)
        return XL_NO_SLOT;
    for (size_t choice = 0; choice < ARRAY_SIZE(place.set); choice++) {
        const uint32_t first = place.set[choice] * XL_SET_SLOTS;
        const __u16 *tags = ledger_tag(limiter, first);

        for (uint32_t way = 0; way < XL_SET_SLOTS; way++) {
            const struct xl_entry *entry =
                tags[way] == place.tag ? ledger_entry(limiter, first + way) : NULL;

            if (entry && entry->owner == owner && !address_compare(entry->address, address))
                return first + way;
        }
    }
    return XL_NO_SLOT;
}

uint32_t ledger_find(const struct limiter *limiter, enum xl_table table, uint32_t id,
                     struct subject subject)
{
    return ledger_find_owned(limiter, table, id << XL_KEY_ID_SHIFT | subject.kind, subject.address);
}

uint32_t ledger_find_budget(const struct limiter *limiter, const struct xl_rule *rule,
                            struct subject subject, bool of_strikes)
{
    const uint32_t owner = rule->ledger_id << XL_KEY_ID_SHIFT;

    if (rule->per_total)
        return ledger_entry(limiter, ledger_total_slot(rule))->owner == owner
                   ? ledger_total_slot(rule)
                   : XL_NO_SLOT;
    return ledger_find_owned(limiter, xl_table_of(rule->unit, subject.kind),
                             owner | subject.kind | (of_strikes ? XL_KEY_STRIKES : 0),
                             subject.address);
}

struct xl_place ledger_budget_place(const struct limiter *limiter, const struct xl_rule *rule,
                                    struct subject subject)
{
    return ledger_place(limiter, xl_table_of(rule->unit, subject.kind),
                        rule->ledger_id << XL_KEY_ID_SHIFT | subject.kind, subject.address);
}

void ledger_prefetch_place(const struct limiter *limiter, struct xl_place place)
{
    const uint32_t first = place.set[0] * XL_SET_SLOTS;

    __builtin_prefetch(ledger_tag(limiter, first));
    __builtin_prefetch(ledger_tag(limiter, place.set[1] * XL_SET_SLOTS));
    __builtin_prefetch(ledger_priority(limiter, first));
    __builtin_prefetch(ledger_unsent(limiter, first));
    if (first >= first_request_slot(limiter))
        __builtin_prefetch(ledger_chunk_place(limiter, first));
}

void ledger_prefetch_holder(const struct limiter *limiter, struct xl_place place)
{
    const uint32_t first = place.set[0] * XL_SET_SLOTS;
    const __u16 *tags = ledger_tag(limiter, first);

    for (uint32_t way = 0; way < XL_SET_SLOTS; way++)
        if (tags[way] == place.tag)
            ledger_prefetch_entry(ledger_entry(limiter, first + way));
}

static void end_cached_refusals(const struct limiter *limiter)
{
    __atomic_fetch_add(&limiter->control->unblocks, 1, __ATOMIC_RELEASE);
}

/* The tag goes last, since that is what offers the slot to a new key. */
void ledger_free(const struct limiter *limiter, uint32_t slot)
{
    __u32 *held = limiter->control->held_slots[ledger_table_of(limiter, slot)];
    const union xl_priority priority = {
        .word = __atomic_exchange_n(&ledger_priority(limiter, slot)->word, 0, __ATOMIC_SEQ_CST)};

    if (priority.word && priority.rule_slot < XL_ALL_SLOTS)
        __atomic_fetch_sub(&held[priority.rule_slot], 1, __ATOMIC_RELAXED);
    __atomic_store_n(&ledger_entry(limiter, slot)->owner, 0, __ATOMIC_RELEASE);
    __atomic_store_n(ledger_tag(limiter, slot), 0, __ATOMIC_RELEASE);
}

void ledger_forget(const struct limiter *limiter, uint32_t slot)
{
    ledger_free(limiter, slot);
    end_cached_refusals(limiter);
}

const struct xl_rule *ledger_owner(const struct xl_policy *compiled, enum xl_table table,
                                   const struct xl_entry *entry)
{
    const uint32_t id = (entry->owner & ~XL_KEY_HANDSHAKES) >> XL_KEY_ID_SHIFT;
    const struct xl_rule *rule =
        table == XL_TABLE_BANS ? rule_with_id(compiled, id) : rule_with_ledger_id(compiled, id);

    return table != XL_TABLE_BANS || (rule && (compiled->banning & rule_bit(compiled, rule)))
               ? rule
               : NULL;
}

void ledger_sweep(const struct limiter *limiter, const struct xl_policy *compiled)
{
    for (enum xl_table table = 0; table < XL_TABLES; table++) {
        const struct slots slots = ledger_slots(limiter, table);

        for (uint32_t slot = slots.first; slot < slots.end; slot++)
            if (ledger_is_used(limiter, slot) &&
                !ledger_owner(compiled, table, ledger_entry(limiter, slot)))
                ledger_free(limiter, slot);
    }
}

size_t ledger_forget_within(const struct limiter *limiter, const struct xl_policy *compiled,
                            struct prefix prefix)
{
    static const enum xl_table tables[] = {XL_TABLE_SOURCES, XL_TABLE_REQUESTS};
    const struct xl_address mask = xl_netmask(prefix.length);
    size_t forgotten = 0;

    for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
        const struct slots slots = ledger_slots(limiter, tables[i]);

        for (uint32_t slot = slots.first; slot < slots.end; slot++) {
            if (!ledger_is_used(limiter, slot))
                continue;

            const struct xl_entry *entry = ledger_entry(limiter, slot);
            const struct xl_address network = xl_masked(entry->address, mask);

            if ((entry->owner & XL_KEY_KIND_MASK) != prefix.family ||
                network.high != prefix.address.high || network.low != prefix.address.low)
                continue;

            const struct xl_rule *rule = ledger_owner(compiled, tables[i], entry);

            if (rule && !rule->per_destination &&
                subject_of_entry(rule, entry).length >= prefix.length) {
                ledger_free(limiter, slot);
                forgotten++;
            }
        }
    }
    /* A refusal may outlast the entry that made it. */
    end_cached_refusals(limiter);
    return forgotten;
}

size_t ledger_forget_key(const struct limiter *limiter, const struct xl_policy *compiled,
                         struct subject subject)
{
    size_t forgotten = 0;

    for (uint64_t left = compiled->per_key; left; left &= left - 1) {
        for (int of_strikes = 0; of_strikes < 2; of_strikes++) {
            const uint32_t slot = ledger_find_budget(
                limiter, &compiled->rules[__builtin_ctzll(left)], subject, of_strikes);

            if (slot != XL_NO_SLOT)
                ledger_forget(limiter, slot);
            forgotten += slot != XL_NO_SLOT;
        }
    }
    return forgotten;
}

struct top_up credit_of(const struct limiter *limiter, const struct xl_rule *rule,
                        struct subject subject)
{
    if (subject.kind != XL_KEY_API ||
        limiter->control->credits_end_utc_ms <= limiter_utc_ms(limiter))
        return (struct top_up){0};
    subject.kind = XL_KEY_CREDIT;

    const uint32_t slot = ledger_find(limiter, XL_TABLE_API_KEYS, rule->ledger_id, subject);

    if (slot == XL_NO_SLOT)
        return (struct top_up){0};

    const struct xl_usage usage = ledger_read(limiter, slot).usage;

    return usage.at_ms > limiter_utc_ms(limiter) ? (struct top_up){usage.spent, usage.at_ms}
                                                 : (struct top_up){0};
}

/* Debt takes room as it returns, so the true wait is found by living through it. */
static uint64_t true_wait(struct xl_usage usage, const struct xl_limit *limit, uint64_t time_ms,
                          uint64_t cost)
{
    struct xl_limit less_cost = *limit;
    uint64_t waited_ms = 0;

    if (cost > limit->capacity)
        return XL_FOREVER;
    xl_limit_add_credit(&less_cost, 1 - cost);
    for (unsigned step = 0; step < MAX_DEBT_STEPS && !xl_room(&usage, &less_cost); step++) {
        waited_ms += xl_wait(&usage, &less_cost, time_ms + waited_ms);
        xl_advance(&usage, limit, time_ms + waited_ms);
    }
    return waited_ms;
}

static uint64_t time_to_whole(const struct xl_usage *usage, const struct xl_limit *limit,
                              uint64_t time_ms)
{
    if (limit->algorithm == XL_BUCKET)
        return ((__uint128_t)usage->spent * limit->period_ms + usage->spent_part + limit->amount -
                1) /
               limit->amount;
    if (!usage->spent)
        return 0;
    return xl_excess(usage->at_ms + (limit->algorithm == XL_SLIDING ? limit->period_ms : 0ULL),
                     time_ms);
}

struct budget ledger_budget_for(const struct limiter *limiter, const struct xl_rule *rule,
                                struct subject subject, uint64_t now_ms, uint64_t cost)
{
    const uint32_t slot = ledger_find_budget(limiter, rule, subject, false);
    struct budget budget = {0};

    if (slot != XL_NO_SLOT) {
        const struct xl_entry entry = ledger_read(limiter, slot);

        budget.tracked = entry.owner >> XL_KEY_ID_SHIFT == rule->ledger_id;
        if (budget.tracked)
            budget.usage = entry.usage;
        if (!subject.has_amount)
            subject = subject_with_amount(subject, subject_of_entry(rule, &entry).amount);
    }

    const struct xl_limit own = subject_limit(rule, subject);

    if (!own.amount)
        return (struct budget){.wait_ms = XL_FOREVER};

    const struct top_up credit = credit_of(limiter, rule, subject);
    const uint64_t time_ms = own.algorithm == XL_FIXED ? limiter_utc_ms(limiter) : now_ms;
    struct xl_limit credited = own;
    const struct xl_limit *limit = &credited;
    struct xl_usage uncredited = budget.usage;
    const uint64_t credit_ms =
        credit.amount ? xl_excess(credit.end_utc_ms, limiter_utc_ms(limiter)) : 0;

    budget.amount = own.amount;
    budget.capacity = own.capacity;
    budget.limit = xl_max(own.amount, own.capacity) + credit.amount;
    budget.credit = credit.amount;
    xl_limit_add_credit(&credited, credit.amount);
    xl_advance(&budget.usage, limit, time_ms);
    budget.remaining = xl_room(&budget.usage, limit);
    budget.wait_ms = true_wait(budget.usage, limit, time_ms, cost ?: 1);
    /* The credit is over by then. */
    if (credit.amount && budget.wait_ms && budget.wait_ms >= credit_ms) {
        xl_advance(&uncredited, &own, time_ms);
        budget.wait_ms = xl_max(credit_ms, true_wait(uncredited, &own, time_ms, cost ?: 1));
    }
    budget.whole_in_ms = xl_max(time_to_whole(&budget.usage, limit, time_ms),
                                budget.wait_ms == XL_FOREVER ? 0 : budget.wait_ms);
    return budget;
}

struct budget ledger_budget(const struct limiter *limiter, const struct xl_rule *rule,
                            struct subject subject, uint64_t now_ms)
{
    return ledger_budget_for(limiter, rule, subject, now_ms, 1);
}

static int compare_ages(const void *a, const void *b)
{
    const uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

    return (left > right) - (left < right);
}

/* For how long the entry of a pair of sets that would go first has been idle; XL_FOREVER if none.
 */
static uint64_t victim_age(const struct limiter *limiter, const struct xl_policy *compiled,
                           enum xl_table table, uint32_t first)
{
    const uint64_t now_ms = limiter_now_ms(limiter);
    uint64_t least = ~0ULL;

    for (uint32_t place = 0; place < 2 * XL_SET_SLOTS; place++) {
        const union xl_priority priority = *ledger_priority(limiter, first + place);
        const uint32_t held =
            limiter->control->held_slots[table][priority.rule_slot % XL_ALL_SLOTS];

        if (!ledger_is_used(limiter, first + place))
            return XL_FOREVER;
        least = xl_min(
            least, xl_eviction_rank(priority, held,
                                    table == XL_TABLE_SOURCES ? XL_RANK_PACKETS : XL_RANK_REQUESTS,
                                    now_ms) |
                       place);
    }

    const struct xl_entry *victim = ledger_entry(limiter, first + least % (2ULL * XL_SET_SLOTS));
    const struct xl_rule *rule = ledger_owner(compiled, table, victim);
    const enum xl_algorithm algorithm = rule ? rule->limit.algorithm : XL_BUCKET;

    /* A window keeps its end, and not its last packet. */
    return xl_excess(
        (algorithm == XL_FIXED ? limiter_utc_ms(limiter) : now_ms) +
            (algorithm == XL_FIXED || algorithm == XL_ANCHORED ? rule->limit.period_ms : 0),
        victim->usage.at_ms);
}

static uint64_t median_victim_age(const struct limiter *limiter, const struct xl_policy *compiled,
                                  enum xl_table table)
{
    const struct slots slots = ledger_slots(limiter, table);
    const uint64_t pairs = (slots.end - slots.first) / (2 * XL_SET_SLOTS);
    uint64_t ages[AGE_SAMPLES];

    for (uint64_t i = 0; i < AGE_SAMPLES; i++)
        ages[i] = victim_age(limiter, compiled, table,
                             slots.first + i * pairs / AGE_SAMPLES * 2 * XL_SET_SLOTS);
    qsort(ages, AGE_SAMPLES, sizeof(*ages), compare_ages);
    return ages[AGE_SAMPLES / 2];
}

uint64_t ledger_forgetful_rules(const struct limiter *limiter, const struct xl_policy *compiled,
                                enum xl_table table)
{
    uint64_t rules = 0;

    for (size_t number = 0; number < compiled->rule_count; number++) {
        const struct xl_rule *rule = &compiled->rules[number];
        const uint64_t forgotten_ms =
            limiter->control
                ->forgotten_ms[table][table < XL_TABLE_REQUESTS ? rule->slot : rule->budget_slot];
        const uint64_t span_ms = table == XL_TABLE_BANS ? rule->ban_ms : rule->limit.period_ms;

        if (forgotten_ms && (table < XL_TABLE_REQUESTS || rule->unit == XL_REQUESTS) &&
            xl_excess(limiter_now_ms(limiter), forgotten_ms) < xl_max(span_ms, SHORTEST_WARNING_MS))
            rules |= 1ULL << number;
    }
    return rules;
}

struct table_use ledger_use(const struct limiter *limiter, const struct xl_policy *compiled,
                            enum xl_table table)
{
    const struct slots slots = ledger_slots(limiter, table);
    struct table_use use = {.remembered_ms = XL_FOREVER};

    if (!slots.end)
        return use;
    use.capacity = geometry_capacity(&limiter->control->geometry, table);
    use.remembered_ms = median_victim_age(limiter, compiled, table);
    use.has_forgotten = ledger_forgetful_rules(limiter, compiled, table);
    /* That table may be too large to walk at each scrape. */
    for (uint32_t i = 0; table == XL_TABLE_API_KEYS && i < XL_RULE_SLOTS; i++)
        use.tracked += limiter->control->held_slots[table][i];
    for (uint32_t slot = slots.first;
         table != XL_TABLE_API_KEYS && slot < slots.end && use.tracked < use.capacity; slot++) {
        if (!ledger_is_used(limiter, slot))
            continue;

        const struct xl_entry *entry = ledger_entry(limiter, slot);
        const struct xl_rule *rule = ledger_owner(compiled, table, entry);

        use.tracked += rule && rule_bit(compiled, rule) &&
                       !(entry->owner & (XL_KEY_STRIKES | XL_KEY_HANDSHAKES));
    }
    return use;
}

uint64_t ledger_owing(const struct limiter *limiter, enum xl_table table)
{
    const struct slots slots = ledger_slots(limiter, table);
    const uint64_t now_ms = limiter_now_ms(limiter);
    uint64_t count = 0;

    for (uint32_t slot = slots.first; slot < slots.end; slot++)
        count += ledger_priority(limiter, slot)->lapse_ms > now_ms;
    return count;
}
