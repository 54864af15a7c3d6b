/* How user space adds to the tables that are under spin locks: see xdplimit/import.h. */
#define HOOK HOOK_XDP

#include "xdplimit/import.h"
#include "tables/bans.h"
#include "tables/ledger.h"

/* A copy, because 6.1 lets no subprogram have a pointer into the packet. */
MAP(xdplimit_imported, PERCPU_ARRAY, 0, __u32, struct xl_import, 1);

/* `id` is the rule's ledger id, but for a ban. */
XL_INLINE struct key *make_subject_key(struct packet *packet, const struct xl_import *import,
                                       __u32 id, enum xl_table table)
{
    struct key *key = &packet->other_key;

    key->address = import->address;
    key->owner =
        id << XL_KEY_ID_SHIFT | import->key_kind | (import->of_strikes ? XL_KEY_STRIKES : 0);
    key->name = xl_cache_name(id, import->key_kind, import->prefix_length);
    key->hash = hash_of(key->address.high, key->address.low, key->owner);
    key->table = table;
    return key;
}

/* Returns whether the key has taken the usage whole. */
SUBPROGRAM bool take_usage(struct packet *packet, const struct xl_rule *rule,
                           const struct xl_import *import)
{
    NOT_NULL(packet && rule && import);

    struct key *key = &packet->other_key;

    if (!rule->per_total && !claim(key, rule->slot, packet->now_ms))
        return false;

    struct xl_entry *entry = entry_at(key->slot);
    struct group_lock *group = lock_at(key->slot);

    if (!entry || !group)
        return false;
    bpf_spin_lock(&group->lock);
    if (rule->per_total && !holds(entry, key))
        reset_entry(entry, 0, 0, key->owner & ~XL_KEY_KIND_MASK);

    const bool is_as_known = holds(entry, key) && entry->usage.spent == import->known_spent;

    if (is_as_known)
        entry->usage = import->usage;
    bpf_spin_unlock(&group->lock);
    packet->charge = (struct charge){};
    if (is_as_known && !rule->per_total)
        renew_entry(packet, limit_of(rule, key), key, entry, true);
    return is_as_known;
}

SUBPROGRAM int import_spending(struct packet *packet, const struct xl_rule *rule,
                               struct xl_import *import)
{
    NOT_NULL(packet && rule && import);

    struct key *key = make_subject_key(packet, import, rule->ledger_id, XL_TABLE_SOURCES);

    /* For the filter of known sources. */
    set_source(packet, &import->address, import->key_kind);
    key->slot = rule->per_total ? rule->slot : XL_NO_SLOT;
    if (!import->amount)
        note_admitted_source(packet, true);
    else if (import->kind == XL_IMPORT_USAGE && take_usage(packet, rule, import))
        import->is_taken = true;
    else
        impose(packet, rule, key, xl_debt_of(import->amount));
    return 0;
}

/* Never attached: user space runs it once for each import. */
SEC("xdp")
int xdplimit_import(struct xdp_md *context)
{
    struct packet *packet = element(&xdplimit_packet, 0);
    struct xl_import *import = element(&xdplimit_imported, 0);

    if (!packet || !import || !load_bytes(context, 0, import, sizeof(*import)))
        return XDP_ABORTED;

    const __u64 generation = READ_ONCE(control.generation);
    const struct xl_policy *policy = element(&xdplimit_policy, generation % XL_BANKS);
    __u64 *stats = element(&xdplimit_stats, 0);

    NOT_NULL(policy && stats);

    const struct xl_rule *rule = rule_at(policy, import->rule);

    packet->now_ms = clock_now();
    if (generation != import->generation)
        import->is_stale = true;
    else if (import->kind == XL_IMPORT_COUNT)
        stats[bounded(import->rule, XL_STATS_WORDS)] += import->amount;
    else if (import->kind == XL_IMPORT_BAN)
        import->is_taken =
            impose_ban(packet, rule, make_subject_key(packet, import, rule->id, XL_TABLE_BANS),
                       import->ban_end_ms, import->ban_start_utc_ms);
    else
        import_spending(packet, rule, import);
    return bpf_xdp_store_bytes(context, 0, import, sizeof(*import)) ? XDP_ABORTED : XDP_PASS;
}
