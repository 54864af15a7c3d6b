/*
 * Precedents. All that bpf/quick.h needs to know of the policy is the same for every packet of one
 * kind, so each CPU works it out for the first of them in a tick, and the rest follow that.
 */
#pragma once

#include "control_traffic.h"
#include "flows.h"

#define PRECEDENT_BITS 6

/* The place for that of a packet which no other may follow. */
#define LONE_PRECEDENT (1U << PRECEDENT_BITS)

struct precedent {
    __u64 moment; /* moment_of() the packet that set it; at any other, it is void */
    __u64 rules;  /* that the packet matched */
    __u64 others; /* those that enforce, but for the first, which the rest describes */
    __u64 key_mask;
    struct epoch epoch; /* only under pressure; `compared` as similar_lanes() needs it */
    __u32 kind;
    __u32 memo_name;
    __u32 first_memo_line;
    __u32 owner; /* of its keys in the ledger */
    __u16 revision;
    __u8 bank;
    __u8 number;
    __u8 slot;
    __u8 family;   /* enum xl_family */
    __u8 pressure; /* enum pressure, or GUARD_CALM if the guard may not refuse such a packet */
    bool varies;   /* other addresses or source ports may be listed, or match other rules */
    bool counts_bytes;
    bool is_shared;
    bool is_silent;    /* a refusal brings neither a strike nor a reset */
    bool may_post;     /* the pace of `sources` is not known to be spent */
    bool charged_last; /* the last packet took a lock, so the next may well do so */
};

/* Each program has its own, and never interrupts itself. */
MAP(xdplimit_prec, PERCPU_ARRAY, 0, __u32, struct precedent, LONE_PRECEDENT + 1);

/* All of a packet that matters to a precedent, unless that `varies`. Traits have 7 bits. */
XL_INLINE __u32 kind_of(const struct packet *packet)
{
    return (__u32)packet->port << 16 | packet->protocol << 8 | packet->family << 7 | packet->traits;
}

XL_INLINE __u32 precedent_place(__u32 kind)
{
    return kind * 0x9e3779b1U >> (32 - PRECEDENT_BITS);
}

XL_INLINE const struct xl_policy *policy_of(const struct precedent *precedent)
{
    return precedent ? element(&xdplimit_policy, precedent->bank) : NULL;
}

XL_INLINE __u64 time_of(const struct precedent *precedent)
{
    return precedent->moment >> XL_STAMP_BITS;
}

/* As much of a packet as its keys and bans need. */
XL_INLINE void recall_packet(struct packet *packet, const struct precedent *precedent, __u64 high,
                             __u64 low)
{
    *packet = (struct packet){
        .source = {high, low},
        .now_ms = time_of(precedent),
        .family = precedent->family,
    };
}

XL_INLINE __u32 cost_under(const struct precedent *precedent, const struct packet *packet)
{
    return precedent->counts_bytes ? packet->bytes : packet->segments;
}

/* A key that can be judged quickly has 64 bits at most. */
XL_INLINE __u64 key_under(const struct precedent *precedent, __u64 source)
{
    return source & precedent->key_mask;
}

XL_INLINE void aim_under(struct visit *visit, const struct precedent *precedent, __u64 key)
{
    *visit = (struct visit){.key = {.address.high = key, .owner = precedent->owner}};
    visit->hash = xl_hash(&setup.geometry.seed, &visit->key);
}

/* No packet of its kind is control traffic, is looked up as a reply, or meets an observing rule. */
XL_INLINE bool may_be_followed(const struct hearing *hearing, const struct verdict *verdict)
{
    const struct packet *packet = hearing->packet;

    return (packet->traits & ~OPENS_CONNECTION) == HAS_PORTS && verdict->flow == FLOW_NONE &&
           !(verdict->rules & ~hearing->policy->enforcing) && packet->port != DHCP_CLIENT &&
           packet->port != DHCP6_CLIENT && skips_lookup(hearing);
}

/*
 * What the guard does with a stranger that sends such a packet. One that may belong to an open
 * connection needs a lookup first, and with too few lines, acquaintances push each other out.
 */
XL_INLINE enum pressure pressure_on(const struct hearing *hearing, enum flow flow)
{
    const struct packet *packet = hearing->packet;

    if (flow != FLOW_NONE ||
        (packet->protocol == IPPROTO_TCP && !(packet->traits & OPENS_CONNECTION)) ||
        setup.filter.blocks < setup.geometry.sources)
        return GUARD_CALM;
    return guard_pressure(hearing->policy, packet->now_ms);
}

XL_INLINE bool refuses_silently(const struct xl_rule *rule, const struct packet *packet)
{
    return !rule->ban_ms && (rule->action != XL_REJECT || !(packet->traits & OPENS_CONNECTION) ||
                             is_exhausted(XL_ALLOW_RESETS, packet->now_ms));
}

/* For a verdict that has its rules, some of them enforcing. NULL if the first is not quick. */
XL_INLINE struct precedent *set_precedent(const struct hearing *hearing,
                                          const struct verdict *verdict)
{
    const struct xl_policy *policy = hearing->policy;
    const struct packet *packet = hearing->packet;
    const __u64 enforcing = verdict->rules & policy->enforcing;
    const __u32 number = lowest_bit(enforcing);
    const struct xl_rule *rule = &policy->rules[number];
    const enum xl_family family = family_of(packet);

    if (unlikely(!(rule->quick >> family & 1) || !fits_memo(packet)))
        return NULL;

    const __u32 kind = kind_of(packet);
    struct precedent *precedent = element(
        &xdplimit_prec, may_be_followed(hearing, verdict) ? precedent_place(kind) : LONE_PRECEDENT);

    if (!precedent)
        return NULL;
    precedent->moment = moment_of(packet->now_ms, verdict->stamp);
    precedent->rules = verdict->rules;
    precedent->others = enforcing & (enforcing - 1);
    precedent->key_mask = rule->key_mask[family].high;
    precedent->kind = kind;
    precedent->memo_name = xl_memo_name(rule->id, family, key_length(packet, rule));
    precedent->first_memo_line = first_memo_line();
    precedent->owner = key_owner(packet, rule, rule->ledger_id);
    precedent->revision = rule->revision;
    precedent->bank = policy->bank;
    precedent->number = number;
    precedent->slot = rule->slot;
    precedent->family = family;
    precedent->pressure = pressure_on(hearing, verdict->flow);
    if (precedent->pressure != GUARD_CALM) {
        find_epoch(&precedent->epoch, packet->now_ms);
        precedent->epoch.compared &= ~XL_LANE_HIGHS;
    }
    precedent->varies = depends_on_ends(policy, packet);
    precedent->counts_bytes = rule->unit == XL_BYTES;
    precedent->is_shared = rule->sharing == XL_SHARED;
    precedent->is_silent = refuses_silently(rule, packet);
    precedent->may_post = true;
    return precedent;
}
