/* Bans by hand, counters, events, documents, tags and usage were laid out as they are today. */
#include "kernel/carry/format_1.h"

#include <string.h>

#include "kernel/load/snapshot.h"
#include "kernel/state/ledger.h"
#include "util/memory.h"
#include "xdplimit/algorithm.h"

#define CACHE_PIN "memos"

enum {
    GUARD_RULES_1 = 3,
    POLICY_SIZE_1 = 1099312,
    NEWCOMERS_SLOT_1 = XL_RULE_SLOTS, /* other buckets, which last a second, follow it */
    NEWCOMERS_ID_1 = 5,
    CREDIT_MASK_1 = (1 << 24) - 1,
};

struct control_1 {
    __u32 format_version;
    __u32 next_id;
    __u64 generation;
    __u64 unblocks;
    __u64 bans_end_ms;
    __u64 derived[8];
    struct xl_seed seed;
    struct xl_extent tables[XL_TABLES];
    __u32 sources;
    __u32 sizes[3];
    union xl_duty duties[XL_MAX_LINKS];
    __u64 rule_bans_end_ms[XL_RULE_SLOTS];
    struct xl_link links[XL_MAX_LINKS];
    __u64 probe[6];
    __u64 next_event;
    __u64 loaded_utc_ms;
    __u64 hand_bans_serial;
    struct xl_cluster cluster;
    __u64 cluster_place;
    __u64 rest[113 + 1024];
};

struct rule_1 {
    struct xl_limit limit;
    struct xl_limit strikes;
    struct xl_address key_mask[XL_FAMILIES];
    __u64 ban_ms;
    __u32 id;
    __u32 ledger_id;
    __u8 unit;
    __u8 action;
    __u8 sharing;
    __u8 per_key;
    __u8 leaky;
    __u8 derived[5];
    __u16 revision;
    __u8 slot;
    __u8 per_total;
    __u8 key_length[XL_FAMILIES];
    char name[XL_NAME_SIZE];
};

/* The start of a bank. */
struct policy_1 {
    __u64 derived[11];
    __u64 banning;
    __u64 banning_all;
    __u8 flags[6];
    __u8 rule_count;
    struct rule_1 rules[XL_MAX_RULES + GUARD_RULES_1];
    struct xl_limit newcomers;
};

struct cached_1 {
    __u64 address;
    __u64 refusal;
    __u32 prefix_length : 7;
    __u32 family : 1;
    __u32 rule_id : 24;
    __u32 slot;
    __u32 seen_ms;
    __u16 passed;
    __u16 dropped;
};

_Static_assert(sizeof(struct control_1) == 20720, "as released");
_Static_assert(sizeof(struct rule_1) == 192, "as released");
_Static_assert(sizeof(struct cached_1) == 32, "as released");

void format_1_read_control(const struct limiter *limiter)
{
    const struct control_1 *old = limiter->mapped[MAP_CONTROL].bytes;
    struct xl_control *control = limiter->control;

    control->next_id = old->next_id;
    control->generation = old->generation;
    control->bans_end_ms = old->bans_end_ms;
    control->geometry = (struct xl_geometry){.seed = old->seed, .sources = old->sources};
    memcpy(control->geometry.tables, old->tables, sizeof(old->tables));
    memcpy(control->duties, old->duties, sizeof(old->duties));
    memcpy(control->rule_bans_end_ms, old->rule_bans_end_ms, sizeof(old->rule_bans_end_ms));
    memcpy(control->links, old->links, sizeof(old->links));
    for (size_t i = 0; i < XL_MAX_LINKS; i++)
        control->links[i].lost_challenges = 0;
    control->next_event = old->next_event;
    control->loaded_utc_ms = old->loaded_utc_ms;
    control->hand_bans_serial = old->hand_bans_serial;
    control->cluster = old->cluster;
    control->cluster_place = old->cluster_place;
}

/* As much as its heir takes over. */
static struct xl_rule convert_rule(const struct rule_1 *old)
{
    struct xl_rule rule = {
        .key_length = {old->key_length[XL_IPV4], old->key_length[XL_IPV6]},
        .slot = old->slot,
        .budget_slot = old->slot,
        .id = old->id,
        .ledger_id = old->ledger_id,
        .unit = old->unit,
        .per_total = old->per_total,
        .limit = old->limit,
        .per_key = old->per_key,
        .leaky = old->leaky,
    };

    memcpy(rule.name, old->name, sizeof(rule.name));
    memcpy(rule.budget, old->name, sizeof(rule.budget));
    return rule;
}

static void convert_policy(const struct policy_1 *old, struct xl_policy *policy)
{
    static const enum xl_builtin_rule guards[GUARD_RULES_1] = {XL_RULE_CONTROL, XL_RULE_NEIGHBOURS,
                                                               XL_RULE_FRAGMENTS};

    policy->banning = old->banning;
    policy->banning_all = old->banning_all;
    policy->rule_count = xl_min(old->rule_count, XL_MAX_RULES);
    for (size_t i = 0; i < policy->rule_count; i++)
        policy->rules[i] = convert_rule(&old->rules[i]);
    for (size_t i = 0; i < GUARD_RULES_1; i++)
        policy->rules[guards[i]] = convert_rule(&old->rules[XL_MAX_RULES + i]);
    policy->rules[XL_RULE_NEWCOMERS] = (struct xl_rule){.key_length = {32, 64},
                                                        .ledger_id = NEWCOMERS_ID_1,
                                                        .per_total = true,
                                                        .limit = old->newcomers};
}

static enum result open_map(struct limiter *limiter, enum map map)
{
    if (limiter->maps[map] < 0)
        TRY(pins_find(&limiter->pins, map_pin_name(map), &limiter->maps[map]));
    if (limiter->maps[map] < 0)
        return limiter_damaged(limiter, map, "missing");
    if (map_info(limiter->maps[map]).map_flags & BPF_F_MMAPABLE)
        TRY(mapping_open(limiter->maps[map], &limiter->mapped[map]));
    return RESULT_OK;
}

/* It had an entry for each slot of the tables for requests. */
static uint32_t entries_of(const struct xl_geometry *geometry, enum map map)
{
    return map == MAP_REQUEST_LEDGER ? map_entries(geometry, MAP_REQUEST_TAGS) * XL_SET_SLOTS
                                     : map_entries(geometry, map);
}

static enum result open_maps(struct limiter *limiter)
{
    static const enum map needed[] = {MAP_DOCUMENTS, MAP_BANS,   MAP_CPU,    MAP_STATS,
                                      MAP_RULES,     MAP_POLICY, MAP_EVENTS, MAP_SOURCES,
                                      MAP_TAGS,      MAP_UNSENT, MAP_LEDGER};
    static const enum map for_requests[] = {MAP_REQUEST_TAGS, MAP_REQUEST_UNSENT,
                                            MAP_REQUEST_LEDGER};
    const bool has_requests = pins_exist(&limiter->pins, map_pin_name(MAP_REQUEST_LEDGER));

    for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
        TRY(open_map(limiter, needed[i]));
    for (size_t i = 0; has_requests && i < ARRAY_SIZE(for_requests); i++)
        TRY(open_map(limiter, for_requests[i]));
    if (limiter->mapped[MAP_POLICY].size != XL_BANKS * (size_t)POLICY_SIZE_1)
        return limiter_damaged(limiter, MAP_POLICY, "another map");
    for (enum map map = MAP_TAGS; map < MAPS; map++)
        if (limiter->mapped[map].bytes && map != MAP_CONTROL &&
            map_info(limiter->maps[map]).max_entries !=
                entries_of(&limiter->control->geometry, map))
            return limiter_damaged(limiter, map, "another map");
    return RESULT_OK;
}

enum result format_1_open(struct predecessor *predecessor)
{
    struct limiter *limiter = predecessor->limiter;
    struct control_1 *old = limiter->mapped[MAP_CONTROL].bytes;
    CLEANUP(mapping_close) struct mapping banks = {0};

    if (limiter->mapped[MAP_CONTROL].size != sizeof(*old))
        return limiter_damaged(limiter, MAP_CONTROL, "another map");
    predecessor->duties = old->duties;
    limiter->pinned = true;
    limiter->control = allocate(1, sizeof(*limiter->control));
    format_1_read_control(limiter);
    TRY(open_maps(limiter));
    banks = limiter->mapped[MAP_POLICY];
    limiter->mapped[MAP_POLICY] = (struct mapping){0};
    TRY(mapping_allocate(&limiter->mapped[MAP_POLICY], XL_BANKS * sizeof(struct xl_policy)));
    convert_policy((const void *)((char *)banks.bytes + old->generation % XL_BANKS * POLICY_SIZE_1),
                   bank_of(limiter, old->generation));
    return RESULT_OK;
}

/* Each becomes two, as it could hold one packet more than an entry can now. */
enum result format_1_read_cache(struct limiter *limiter)
{
    CLEANUP(mapping_close) struct mapping mapping = {0};
    AUTO_CLOSE int fd = -1;

    TRY(pins_find(&limiter->pins, CACHE_PIN, &fd));
    if (fd < 0)
        return RESULT_OK;
    TRY(mapping_open(fd, &mapping));

    const size_t count = mapping.size / sizeof(struct cached_1);

    TRY(mapping_allocate(&limiter->mapped[MAP_CACHE], 2 * count * sizeof(struct xl_cached)));

    struct xl_cached *converted = limiter->mapped[MAP_CACHE].bytes;

    for (size_t i = 0; i < count; i++) {
        const struct cached_1 old = ((const volatile struct cached_1 *)mapping.bytes)[i];

        for (uint32_t half = 0; half < 2 && (old.passed || old.dropped); half++)
            *converted++ = (struct xl_cached){
                .address = {old.address, 0},
                .name = xl_cache_name(old.rule_id, old.family, old.prefix_length),
                .seen_ms = old.seen_ms,
                .pending = (old.passed + half) / 2 << XL_TALLY_PASSED * XL_TALLY_BITS |
                           (old.dropped + half) / 2 << XL_TALLY_DROPPED * XL_TALLY_BITS,
            };
    }
    return RESULT_OK;
}

/* It had the same fields, less those about the syn and strays guards. */
void format_1_convert_stats(struct xl_stats *stats)
{
    memmove(&stats->observed, &stats->syn,
            offsetof(struct xl_stats, challenges) - offsetof(struct xl_stats, observed));
    stats->syn = stats->strays = (struct xl_count){0};
}

/* First packets whose charge 0.1.1 had put off, under periods of up to 10 s, are not carried. */
void format_1_convert_entry(const struct limiter *limiter, const struct xl_policy *heirs,
                            uint32_t slot, struct xl_entry *entry)
{
    const enum xl_table table = ledger_table_of(limiter, slot);
    const struct xl_rule *rule = ledger_owner(heirs, table, entry);

    if (slot > NEWCOMERS_SLOT_1 && slot < XL_TOTAL_SLOTS) {
        entry->owner = 0;
    } else if (table == XL_TABLE_BANS) {
        entry->ban.start_utc_ms = entry->usage.at_ms;
        entry->ban.prefix_length = entry->revision;
    } else if (rule && (int64_t)entry->blocked_until_ms < 0) {
        /* With its top bit set, that word held room which had been charged in advance. */
        xl_refund(&entry->usage, &rule->limit, entry->blocked_until_ms & CREDIT_MASK_1);
    }
}

enum result format_1_unpin(const struct pins *pins)
{
    TRY(pins_remove(pins, CACHE_PIN));
    TRY(pins_remove(pins, "standings"));
    return pins_remove(pins, "request_standings");
}
