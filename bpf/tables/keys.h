/* What a rule counts a packet under. */
#pragma once

#include "lib/packet.h"

XL_INLINE struct key *key_at(struct packet *packet, __u64 number)
{
    return &packet->keys[bounded(number, XL_ALL_RULES)];
}

/*
 * `id` is the rule's ledger id, but for a ban. `flags` is XL_KEY_STRIKES, XL_KEY_HANDSHAKES or 0. A
 * key that is the same as for the last packet keeps what is known of it.
 */
XL_INLINE void make_key(struct key *key, const struct packet *packet, const struct xl_rule *rule,
                        __u32 id, __u32 flags)
{
    const struct xl_address *address = &packet->source;
    __u32 kind = packet->family, scope = packet->scope;

    if (unlikely(rule->per_destination)) {
        address = &packet->ip.destination;
        kind = scope = packet->ip.family;
    }
    scope = bounded(scope, XL_SCOPES);

    const __u64 high = address->high & rule->key_mask[scope].high;
    const __u64 low = address->low & rule->key_mask[scope].low;
    const __u32 owner = id << XL_KEY_ID_SHIFT | kind | flags;

    if (key->address.high == high && key->address.low == low && key->owner == owner)
        return;
    key->address = (struct xl_address){high, low};
    key->owner = owner;
    key->name = xl_cache_name(rule->id, kind, rule->key_length[scope]);
    key->hash = hash_of(high, low, owner);
    key->blocked = 0;
}

/* A total's key names the source too, as what passes is counted for that. */
XL_INLINE struct key *make_rule_key(struct packet *packet, const struct xl_policy *policy,
                                    __u64 number)
{
    const struct xl_rule *rule = rule_at(policy, number);
    struct key *key = key_at(packet, number);

    make_key(key, packet, rule, rule->ledger_id, 0);
    return key;
}

XL_INLINE struct key *make_other_key(struct packet *packet, const struct xl_rule *rule, __u32 flags)
{
    make_key(&packet->other_key, packet, rule, rule->ledger_id, flags);
    packet->other_key.table = XL_TABLE_SOURCES;
    packet->other_key.slot = XL_NO_SLOT;
    return &packet->other_key;
}

XL_INLINE __u8 key_length(const struct key *key)
{
    return key->name;
}
