#include "kernel/state/hand_bans.h"

#include <bpf/bpf.h>
#include <string.h>

#include "kernel/load/maps.h"
#include "util/memory.h"

/* What a packet reads to know which lookups are worth making. */
struct summary {
    uint64_t end_ms;
    uint64_t lengths[XL_FAMILIES][XL_BAN_LENGTH_WORDS];
    uint64_t marks[XL_BAN_MARKS / 64];
};

static struct xl_hand_ban_key key_of(struct prefix prefix)
{
    return (struct xl_hand_ban_key){prefix.address, prefix.family, prefix.length};
}

typedef void (*hand_ban_visitor)(const struct hand_ban *ban, void *state);

struct visit {
    hand_ban_visitor visit;
    void *state;
};

static void visit_stored(const void *stored_key, const void *value, void *state)
{
    const struct xl_hand_ban_key *key = stored_key;
    const struct visit *visit = state;
    const struct hand_ban ban = {{key->address, key->family, key->prefix_length},
                                 *(const struct xl_hand_ban *)value};

    visit->visit(&ban, visit->state);
}

/* Gives all that the map holds, in no order: bans that have ended too. */
static enum result ban_table_visit(const struct limiter *limiter, hand_ban_visitor visit,
                                   void *state)
{
    return dump_map(limiter->maps[MAP_BANS], sizeof(struct xl_hand_ban_key),
                    sizeof(struct xl_hand_ban), visit_stored, &(struct visit){visit, state});
}

static void append(const struct hand_ban *ban, void *state)
{
    struct hand_bans *bans = state;

    APPEND(bans->items, bans->count, *ban);
}

enum result ban_table_read(const struct limiter *limiter, struct hand_bans *bans)
{
    *bans = (struct hand_bans){0};
    return ban_table_visit(limiter, append, bans);
}

void hand_bans_free(struct hand_bans *bans)
{
    free(bans->items);
    *bans = (struct hand_bans){0};
}

bool ban_table_find(const struct limiter *limiter, struct prefix prefix, struct xl_hand_ban *terms)
{
    const struct xl_hand_ban_key key = key_of(prefix);

    return bpf_map_lookup_elem(limiter->maps[MAP_BANS], &key, terms) == 0;
}

static void widen(struct summary *summary, const struct hand_ban *ban)
{
    const struct prefix prefix = ban->prefix;
    const uint32_t mark = xl_ban_mark(prefix.address.high, prefix.address.low, prefix.length);

    if (!ban->terms.end_ms)
        return;
    summary->end_ms = xl_max(summary->end_ms, ban->terms.end_ms);
    summary->lengths[prefix.family][prefix.length / 64] |= 1ULL << prefix.length % 64;
    summary->marks[mark / 64] |= 1ULL << mark % 64;
}

/* Word by word, each of which covers the bans in force both before and after. */
static void publish(const struct limiter *limiter, const struct summary *summary)
{
    struct xl_control *control = limiter->control;

    for (size_t family = 0; family < XL_FAMILIES; family++)
        for (size_t word = 0; word < XL_BAN_LENGTH_WORDS; word++)
            __atomic_store_n(&control->hand_ban_lengths[family][word],
                             summary->lengths[family][word], __ATOMIC_RELEASE);
    for (size_t word = 0; word < ARRAY_SIZE(summary->marks); word++)
        __atomic_store_n(&control->hand_ban_marks[word], summary->marks[word], __ATOMIC_RELEASE);
    __atomic_store_n(&control->hand_bans_end_ms, summary->end_ms, __ATOMIC_RELEASE);
}

struct sweep {
    int map;
    uint64_t now_ms;
    struct summary *summary;
    size_t kept;
};

/* Word that a shared ban was lifted stays until it has been sent. */
static bool is_worth_keeping(const struct hand_ban *ban, uint64_t now_ms)
{
    return ban->terms.end_ms > now_ms || (!ban->terms.end_ms && (ban->terms.flags & XL_BAN_UNSENT));
}

static void sweep_one(const struct hand_ban *ban, void *state)
{
    struct sweep *sweep = state;
    const struct xl_hand_ban_key key = key_of(ban->prefix);

    if (is_worth_keeping(ban, sweep->now_ms)) {
        widen(sweep->summary, ban);
        sweep->kept++;
    } else {
        bpf_map_delete_elem(sweep->map, &key);
    }
}

static enum result store(const struct limiter *limiter, const struct hand_bans *bans)
{
    enum result result = RESULT_OK;

    for (size_t i = 0; i < bans->count && result == RESULT_OK; i++) {
        const struct xl_hand_ban_key key = key_of(bans->items[i].prefix);

        if (!is_worth_keeping(&bans->items[i], 0))
            bpf_map_delete_elem(limiter->maps[MAP_BANS], &key);
        else if (bpf_map_update_elem(limiter->maps[MAP_BANS], &key, &bans->items[i].terms, BPF_ANY))
            result = FAIL("cannot store a ban: %m");
    }
    __atomic_fetch_add(&limiter->control->hand_bans_serial, bans->count > 0, __ATOMIC_RELEASE);
    return result;
}

/*
 * Frees the places of bans that have ended, then adds or replaces bans on distinct prefixes: all of
 * them, or none if the table would overflow.
 */
static enum result ban_table_put(const struct limiter *limiter, const struct hand_bans *bans)
{
    AUTO_FREE struct summary *summary = allocate(1, sizeof(*summary));
    struct xl_hand_ban terms;
    struct sweep sweep = {limiter->maps[MAP_BANS], limiter_now_ms(limiter), summary, 0};

    TRY(ban_table_visit(limiter, sweep_one, &sweep));

    size_t total = sweep.kept;

    for (size_t i = 0; i < bans->count && total <= XL_MAX_HAND_BANS; i++) {
        total += !ban_table_find(limiter, bans->items[i].prefix, &terms);
        widen(summary, &bans->items[i]);
    }
    if (total > XL_MAX_HAND_BANS)
        return FAIL("the table of bans is full: it holds %d; lift some with 'xdplimit unban', or "
                    "keep long lists in 'deny file PATH'",
                    XL_MAX_HAND_BANS);
    publish(limiter, summary);
    return store(limiter, bans);
}

/* The same without reading the table: it frees no place, and stops when there is none. */
static enum result ban_table_add(const struct limiter *limiter, const struct hand_bans *bans)
{
    const struct xl_control *control = limiter->control;
    AUTO_FREE struct summary *summary = allocate(1, sizeof(*summary));

    summary->end_ms = control->hand_bans_end_ms;
    memcpy(summary->lengths, control->hand_ban_lengths, sizeof(summary->lengths));
    memcpy(summary->marks, control->hand_ban_marks, sizeof(summary->marks));
    for (size_t i = 0; i < bans->count; i++)
        widen(summary, &bans->items[i]);
    publish(limiter, summary);
    return store(limiter, bans);
}

/* Whether reading all of it would slow a command down. */
static bool ban_table_is_large(const struct limiter *limiter)
{
    return dump_is_long(limiter->maps[MAP_BANS], sizeof(struct xl_hand_ban_key),
                        sizeof(struct xl_hand_ban));
}

/* False if no ban in force has a prefix of this length. */
static bool ban_table_may_have(const struct limiter *limiter, enum xl_family family,
                               unsigned length)
{
    return limiter->control->hand_ban_lengths[family][length / 64] >> length % 64 & 1;
}

/* About one change in 4,000 reads all holds, to free those that have ended. */
enum {
    SWEEP_EVERY = 8192, /* steps of the serial, of which a change makes one or two */
};

/*
 * What a change takes, in the order in which it is done. A command killed in between loses no
 * ban, and the next sweep makes the table agree with the holds again.
 */
struct plan {
    struct holds owners; /* of prefixes that were not held before */
    struct hand_bans table;
    struct holds stores;
    struct holds deletions;
    size_t entries; /* the most that the map of holds will have */
};

/* The stored holds and the changes of one prefix. */
struct run {
    const struct hold *at;
    const struct hold *end;
};

static void plan_free(struct plan *plan)
{
    holds_free(&plan->owners);
    hand_bans_free(&plan->table);
    holds_free(&plan->stores);
    holds_free(&plan->deletions);
}

static struct run take_run(const struct holds *holds, size_t *next, struct prefix prefix)
{
    const size_t first = *next;

    while (*next < holds->count && !prefix_order(holds->items[*next].prefix, prefix))
        ++*next;
    return first == *next ? (struct run){0}
                          : (struct run){holds->items + first, holds->items + *next};
}

/* Takes the owner's hold off the start of a run. NULL if it has none. */
static const struct hold *take_owner(struct run *run)
{
    return run->at != run->end && !*run->at->holder ? run->at++ : NULL;
}

/* Plans the holders' entries, and gives the hold in force that ends last, or NULL. */
static const struct hold *plan_holders(struct plan *plan, struct run stored, struct run changes,
                                       uint64_t now_ms)
{
    const struct hold *latest = NULL;

    while (stored.at != stored.end || changes.at != changes.end) {
        int order = stored.at == stored.end ? 1 : -1;

        if (stored.at != stored.end && changes.at != changes.end)
            order = hold_compare(stored.at, changes.at);

        const bool was_stored = order <= 0, is_changed = order >= 0;
        const struct hold *hold = is_changed ? changes.at++ : stored.at;

        if (was_stored)
            stored.at++;
        if (hold->terms.end_ms <= now_ms) {
            if (was_stored)
                APPEND(plan->deletions.items, plan->deletions.count, *hold);
            continue;
        }
        if (is_changed)
            APPEND(plan->stores.items, plan->stores.count, *hold);
        plan->entries += !was_stored;
        if (!latest || hold->terms.end_ms > latest->terms.end_ms)
            latest = hold;
    }
    return latest;
}

static void plan_prefix(const struct limiter *limiter, struct plan *plan, struct prefix prefix,
                        struct run stored, struct run changes)
{
    const uint64_t now_ms = limiter_now_ms(limiter);
    const struct hold *stored_owner = take_owner(&stored), *new_owner = take_owner(&changes);
    const struct hold *latest = plan_holders(plan, stored, changes, now_ms);
    struct xl_hand_ban enforced = {0};

    ban_table_find(limiter, prefix, &enforced);

    const struct hold old_owner = stored_owner ? *stored_owner : hold_of_owner(prefix, enforced);
    struct hand_ban entry = {prefix, new_owner ? new_owner->terms : old_owner.terms};

    if (latest && !stored_owner) {
        APPEND(plan->owners.items, plan->owners.count, old_owner);
        plan->entries++;
    }
    if (latest && new_owner)
        APPEND(plan->stores.items, plan->stores.count, *new_owner);
    if (!latest && stored_owner)
        APPEND(plan->deletions.items, plan->deletions.count, old_owner);

    if (latest && latest->terms.end_ms > entry.terms.end_ms)
        entry.terms = latest->terms;
    else if (!new_owner && entry.terms.end_ms && entry.terms.end_ms <= now_ms)
        entry.terms = (struct xl_hand_ban){0};
    if (new_owner || memcmp(&entry.terms, &enforced, sizeof(enforced)) != 0)
        APPEND(plan->table.items, plan->table.count, entry);
}

/* Both are sorted. */
static void make_plan(const struct limiter *limiter, struct plan *plan, const struct holds *stored,
                      const struct holds *changes)
{
    plan->entries = stored->count;
    for (size_t i = 0, j = 0; i < stored->count || j < changes->count;) {
        const bool stored_first =
            j >= changes->count ||
            (i < stored->count && hold_compare(&stored->items[i], &changes->items[j]) < 0);
        const struct prefix prefix = (stored_first ? stored->items[i] : changes->items[j]).prefix;

        plan_prefix(limiter, plan, prefix, take_run(stored, &i, prefix),
                    take_run(changes, &j, prefix));
    }
}

/* Unless it `sweeps`, it reads and changes only the prefix of the first change. */
static enum result change(const struct limiter *limiter, const struct holds *changes, bool sweeps)
{
    CLEANUP(holds_free) struct holds stored = {0};
    CLEANUP(plan_free) struct plan plan = {0};
    CLEANUP(hold_maps_close) struct hold_maps maps = {-1, -1};

    TRY(hold_maps_open(limiter, &maps));
    if (sweeps)
        TRY(holds_read(maps.holds, &stored));
    else
        holds_on(&maps, changes->items[0].prefix, &stored);
    make_plan(limiter, &plan, &stored, changes);
    if (plan.entries > MAX_HOLD_ENTRIES)
        return FAIL("the table of holds is full; let go of some with 'xdplimit unban'");
    if (maps.holds < 0 && plan.entries)
        TRY(hold_maps_create(limiter, &maps));
    TRY(holds_store(&maps, &plan.owners));
    TRY(sweeps ? ban_table_put(limiter, &plan.table) : ban_table_add(limiter, &plan.table));
    TRY(holds_store(&maps, &plan.stores));
    holds_delete(&maps, &plan.deletions);

    /* Again, for a daemon that read the owner's terms before they were stored. */
    __atomic_fetch_add(&limiter->control->hand_bans_serial,
                       plan.stores.count + plan.deletions.count > 0, __ATOMIC_RELEASE);
    return RESULT_OK;
}

/* A change of one prefix in a large table leaves the sweep to a rare one, or until room runs out.
 */
enum result hand_bans_change(const struct limiter *limiter, struct holds *changes)
{
    holds_sort(changes);
    if (!ban_table_is_large(limiter))
        return change(limiter, changes, true);
    if (!changes->count)
        return RESULT_OK;
    if (prefix_order(changes->items[0].prefix, changes->items[changes->count - 1].prefix) ||
        hand_bans_serial(limiter) % SWEEP_EVERY >= SWEEP_EVERY - 2)
        return change(limiter, changes, true);
    if (change(limiter, changes, false) == RESULT_OK)
        return RESULT_OK;
    /* This takes back what was begun, in case there is still no room. */
    TRY(change(limiter, &(struct holds){0}, true));
    return change(limiter, changes, true);
}

enum result hand_bans_lift(const struct limiter *limiter, struct holds *ended)
{
    TRY(hand_bans_change(limiter, ended));
    return hand_bans_change(limiter, &(struct holds){0});
}

enum result hand_bans_put(const struct limiter *limiter, const struct hand_bans *bans)
{
    CLEANUP(holds_free) struct holds changes = {0};

    for (size_t i = 0; i < bans->count; i++)
        APPEND(changes.items, changes.count,
               hold_of_owner(bans->items[i].prefix, bans->items[i].terms));
    return hand_bans_change(limiter, &changes);
}

/* An upgrade comes this way, and release 0.2.0 changes holds without their chains. */
enum result hand_bans_sweep(const struct limiter *limiter)
{
    TRY(hold_chains_discard(limiter));
    return change(limiter, &(struct holds){0}, true);
}

enum result hand_bans_read(const struct limiter *limiter, struct hand_bans *bans)
{
    AUTO_CLOSE int map = -1;

    TRY(ban_table_read(limiter, bans));
    TRY(holds_open(limiter, &map));
    for (size_t i = 0; i < bans->count; i++) {
        struct hold owner = hold_of_owner(bans->items[i].prefix, bans->items[i].terms);

        if (hold_find(map, &owner))
            bans->items[i].terms = owner.terms;
    }
    return RESULT_OK;
}

/* If the holds cannot be opened, the change that follows fails too. */
bool hand_ban_find(const struct limiter *limiter, struct prefix prefix, struct xl_hand_ban *terms)
{
    struct hold owner = hold_of_owner(prefix, (struct xl_hand_ban){0});
    AUTO_CLOSE int map = -1;

    if (!ban_table_find(limiter, prefix, terms))
        return false;
    if (holds_open(limiter, &map) == RESULT_OK && hold_find(map, &owner))
        *terms = owner.terms;
    return true;
}

struct hold_visit {
    int map;
    uint64_t now_ms;
    hold_visitor visit;
    void *state;
};

static void visit_holder(const struct hold *hold, void *state)
{
    const struct hold_visit *visit = state;

    if (*hold->holder && hold->terms.end_ms > visit->now_ms)
        visit->visit(hold, visit->state);
}

static void visit_owner(const struct hand_ban *ban, void *state)
{
    const struct hold_visit *visit = state;
    struct hold owner = hold_of_owner(ban->prefix, ban->terms);

    hold_find(visit->map, &owner);
    if (owner.terms.end_ms > visit->now_ms)
        visit->visit(&owner, visit->state);
}

enum result hand_bans_visit(const struct limiter *limiter, hold_visitor visit, void *state)
{
    AUTO_CLOSE int map = -1;

    TRY(holds_open(limiter, &map));

    struct hold_visit in_force = {map, limiter_now_ms(limiter), visit, state};

    TRY(holds_visit(map, visit_holder, &in_force));
    return ban_table_visit(limiter, visit_owner, &in_force);
}

enum result hand_bans_visit_on(const struct limiter *limiter, struct prefix prefix,
                               hold_visitor visit, void *state)
{
    CLEANUP(hold_maps_close) struct hold_maps maps = {-1, -1};
    CLEANUP(holds_free) struct holds holds = {0};
    struct hand_ban ban = {.prefix = prefix};

    TRY(hold_maps_open(limiter, &maps));
    holds_on(&maps, prefix, &holds);

    struct hold_visit in_force = {maps.holds, limiter_now_ms(limiter), visit, state};

    for (size_t i = 0; i < holds.count; i++)
        visit_holder(&holds.items[i], &in_force);
    if (ban_table_find(limiter, prefix, &ban.terms))
        visit_owner(&ban, &in_force);
    return RESULT_OK;
}

enum result hand_bans_visit_near(const struct limiter *limiter, struct prefix prefix,
                                 hold_visitor visit, void *state)
{
    for (unsigned length = prefix.length + 1; length <= family_bits(prefix.family); length++)
        if (ban_table_may_have(limiter, prefix.family, length))
            return hand_bans_visit(limiter, visit, state);
    for (unsigned length = 0; length <= prefix.length; length++)
        if (length == prefix.length || ban_table_may_have(limiter, prefix.family, length))
            TRY(hand_bans_visit_on(limiter, prefix_widen(prefix, length), visit, state));
    return RESULT_OK;
}

enum result hand_bans_in_force(const struct limiter *limiter, struct holds *holds)
{
    *holds = (struct holds){0};
    return hand_bans_visit(limiter, holds_append, holds);
}

uint64_t hand_bans_serial(const struct limiter *limiter)
{
    return __atomic_load_n(&limiter->control->hand_bans_serial, __ATOMIC_ACQUIRE);
}
