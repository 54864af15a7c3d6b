/* What a rule counts a packet or a request under. */
#pragma once

#include "packet.h"
#include "table.h"

XL_INLINE bool uses_api_key(const struct packet *packet, const struct xl_rule *rule)
{
    return FOR_REQUESTS && rule->per_key && (packet->traits & HAS_API_KEY);
}

XL_INLINE struct xl_address key_address(const struct packet *packet, const struct xl_rule *rule)
{
    const struct xl_address *mask = &rule->key_mask[family_of(packet)];

    if (uses_api_key(packet, rule))
        return packet->api_key;
    return (struct xl_address){packet->source.high & mask->high, packet->source.low & mask->low};
}

XL_INLINE enum xl_key_kind key_kind(const struct packet *packet, const struct xl_rule *rule)
{
    return uses_api_key(packet, rule) ? XL_KEY_API : (enum xl_key_kind)family_of(packet);
}

XL_INLINE __u8 key_length(const struct packet *packet, const struct xl_rule *rule)
{
    return uses_api_key(packet, rule) ? XL_API_KEY_BITS : rule->key_length[family_of(packet)];
}

XL_INLINE __u32 key_owner(const struct packet *packet, const struct xl_rule *rule, __u32 id)
{
    return id << XL_KEY_ID_SHIFT | key_kind(packet, rule);
}

XL_INLINE enum xl_table key_table(const struct packet *packet, const struct xl_rule *rule)
{
    return FOR_REQUESTS ? xl_table_of(rule->unit, key_kind(packet, rule)) : XL_TABLE_SOURCES;
}

XL_INLINE void aim(struct visit *visit, enum xl_table table, const struct packet *packet,
                   const struct xl_rule *rule, __u32 owner)
{
    visit->key.address = key_address(packet, rule);
    visit->key.owner = owner;
    visit->hash = xl_hash(&setup.geometry.seed, &visit->key);
    visit->table = table;
}
