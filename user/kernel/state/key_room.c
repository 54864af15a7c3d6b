#include "kernel/state/key_room.h"

#include <string.h>

#include "kernel/state/ledger.h"
#include "policy/grammar/match.h"
#include "policy/model/keys.h"
#include "policy/model/lists.h"
#include "util/memory.h"

/* What the keys of a missing file have spent may be put back before it is there. */
enum {
    KEYS_OF_MISSING_FILE = POLICY_MAX_ENTRIES / 2
};

static uint64_t key_count(const struct key_list *list)
{
    return list->is_missing && !list->count ? KEYS_OF_MISSING_FILE : list->count + list->unread;
}

/* A key may come from any address. */
static bool may_take(const struct policy *policy, const struct address_match *from,
                     const char *tier)
{
    if (addresses_name_tier(from, tier))
        return !from->negated;
    for (size_t i = 0; i < from->tier_count; i++)
        if (tier_has_addresses(policy, from->tiers[i]))
            return true;
    return from->negated || from->ranges.count || !from->tier_count;
}

/* If every key spent, and was refused, under every rule that counts it apart. */
static uint64_t most_entries(const struct xl_geometry *geometry, const struct policy *policy)
{
    uint64_t entries = 0;

    for (const struct rule *rule = policy->rules; rule < policy->rules + policy->rule_count;
         rule++) {
        if (rule->per_key == XL_BY_SUBJECT)
            entries += geometry->sources;
        else if (rule->per_key)
            for (size_t i = 0; i < policy->key_list_count; i++)
                if (may_take(policy, &rule->from, policy->key_lists[i].tier))
                    entries += key_count(&policy->key_lists[i]) * (rule->ban_after > 1 ? 2 : 1);
    }
    return entries;
}

/*
 * What is owed now may all belong to keys that leave their tier, and stays to its period's end. A
 * new size allows for a full table of those and an eighth more, so that growing is rare.
 */
uint64_t key_room_wanted(const struct limiter *limiter, const struct policy *policy)
{
    const struct xl_geometry *geometry = &limiter->control->geometry;
    const uint64_t entries = most_entries(geometry, policy),
                   owing = ledger_owing(limiter, XL_TABLE_API_KEYS);
    const uint64_t wanted = (entries + xl_max(entries, owing)) * 9 / 8;
    struct xl_geometry grown = *geometry;

    if (limiter_has_request_maps(limiter) &&
        entries + owing <= geometry_capacity(geometry, XL_TABLE_API_KEYS))
        return 0;
    geometry_fit_keys(&grown, wanted);
    return grown.tables[XL_TABLE_API_KEYS].sets > geometry->tables[XL_TABLE_API_KEYS].sets ? wanted
                                                                                           : 0;
}

struct key_room key_room_of(const struct limiter *limiter, const struct policy *policy)
{
    struct key_room room = {.limiter = limiter, .policy = policy};

    if (limiter_has_request_maps(limiter))
        room.spare = xl_excess(geometry_capacity(&limiter->control->geometry, XL_TABLE_API_KEYS),
                               most_entries(&limiter->control->geometry, policy) +
                                   ledger_owing(limiter, XL_TABLE_API_KEYS));
    return room;
}

void key_room_free(struct key_room *room)
{
    for (size_t i = 0; i < XL_MAX_RULES; i++) {
        if (room->taken[i]) {
            free(room->taken[i]->key_lists);
            free(room->taken[i]->customers);
            free(room->taken[i]);
        }
    }
}

/* By any rule with this budget. The keys stay those of `policy`. */
static struct policy *lists_taken_by(const struct policy *policy, const char *budget)
{
    struct policy *taken = allocate(1, sizeof(*taken));

    taken->key_lists = allocate(policy->key_list_count + 1, sizeof(*taken->key_lists));
    for (size_t i = 0; i < policy->key_list_count; i++) {
        bool is_taken = false;

        for (const struct rule *rule = policy->rules; rule < policy->rules + policy->rule_count;
             rule++)
            is_taken |= !strcmp(rule_budget(rule), budget) &&
                        may_take(policy, &rule->from, policy->key_lists[i].tier);
        if (is_taken)
            taken->key_lists[taken->key_list_count++] = policy->key_lists[i];
    }
    return taken;
}

static bool is_taken(struct key_room *room, const struct xl_rule *rule, struct xl_address digest)
{
    struct policy **taken = &room->taken[rule->position];

    if (!*taken)
        *taken = lists_taken_by(room->policy, rule->budget);
    return digest_is_listed(*taken, digest);
}

/* Listed keys use up the spare entries too, which saves most restores from looking any up. */
bool key_room_take(struct key_room *room, const struct xl_rule *rule, const struct record *record)
{
    if (record->key_kind != XL_KEY_API || record->kind == RECORD_CREDIT ||
        rule->per_key == XL_BY_SUBJECT)
        return true;
    if (room->spare) {
        room->spare--;
        return true;
    }
    if (is_taken(room, rule, record->address) ||
        ledger_find_budget(room->limiter, rule, record_subject(record),
                           record->kind == RECORD_STRIKES) != XL_NO_SLOT)
        return true;
    room->left_out++;
    return false;
}

void key_room_report(const struct key_room *room)
{
    if (room->left_out)
        warning("keys that have left their rule's tiers had no room, so %zu budgets were left out",
                room->left_out);
}
