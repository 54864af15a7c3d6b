/* What a rule counts a packet or a request under. */
#pragma once

#include "packet.h"

XL_INLINE struct key *key_at(struct packet *packet, __u64 number)
{
    return &packet->keys[bounded(number, XL_ALL_RULES)];
}

/* `id` is the rule's ledger id, but for a ban. `flags` is XL_KEY_STRIKES or 0. */
XL_INLINE void make_key(struct key *key, const struct packet *packet, const struct xl_rule *rule,
                        __u32 id, __u32 flags)
{
    const __u64 scope = bounded(packet->scope, XL_SCOPES);
    __u64 high = packet->source.high & rule->key_mask[scope].high;
    __u64 low = packet->source.low & rule->key_mask[scope].low;
    __u32 kind = packet->family, length = rule->key_length[scope];

    if (FOR_REQUESTS && rule->per_key && (packet->ip.traits & HAS_API_KEY)) {
        const struct xl_address *digest =
            rule->per_key == XL_BY_CUSTOMER ? &packet->customer : &packet->api_key;

        high = digest->high;
        low = digest->low;
        kind = XL_KEY_API;
        length = XL_API_KEY_BITS;
    } else if (!FOR_REQUESTS && unlikely(rule->per_destination)) {
        kind = bounded(packet->ip.family, XL_FAMILIES);
        high = packet->ip.destination.high & rule->key_mask[kind].high;
        low = packet->ip.destination.low & rule->key_mask[kind].low;
        length = rule->key_length[kind];
    }

    const __u32 owner = id << XL_KEY_ID_SHIFT | kind | flags;

    key->address = (struct xl_address){high, low};
    key->owner = owner;
    key->name = xl_cache_name(rule->id, kind, length);
    key->hash = hash_of(high, low, owner);
    key->table = FOR_REQUESTS ? xl_table_of(rule->unit, kind) : XL_TABLE_SOURCES;
}

XL_INLINE struct key *make_rule_key(struct packet *packet, const struct xl_policy *policy,
                                    __u64 number)
{
    const struct xl_rule *rule = rule_at(policy, number);
    struct key *key = key_at(packet, number);

    make_key(key, packet, rule, rule->ledger_id, 0);
    return key;
}

XL_INLINE __u8 key_length(const struct key *key)
{
    return key->name;
}
