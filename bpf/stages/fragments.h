/*
 * Later fragments show no ports, and in IPv6 no protocol that counts (RFC 8200, 4.5). So they take
 * both from their first fragment, and share its fate: half a datagram would only fill the kernel's
 * reassembly memory. Records are written without a lock; one that is lost makes orphans.
 */
#pragma once

#include "stages/budgets.h"

#define DATAGRAM_LIFETIME_MS 4000

/* Each has records of its own, so that a flood that is refused overwrites none that is admitted. */
enum datagram_state {
    DATAGRAM_ADMITTED,
    DATAGRAM_REFUSED,
    DATAGRAM_ORPHANED, /* its later fragments came first, and were admitted */
    DATAGRAM_MAIMED,   /* one that came first was refused. Only the last of each source is kept */
};

/* What an admitted first fragment has matched. That means nothing under another policy. */
struct first_match {
    struct detail_match details;
    __u32 fingerprint;
    __u32 generation;
};

/* Each loaded program has its own. */
MAP(xdplimit_firsts, ARRAY, 0, __u32, struct first_match, DATAGRAMS);

XL_INLINE __u64 datagram_hash(const struct headers *ip)
{
    return xl_flow_hash(&setup.geometry.seed, &ip->source, &ip->destination, ip->fragment_id >> 16,
                        ip->fragment_id, IPPROTO_FRAGMENT);
}

/* If all that were maimed were kept, a forger could maim a source's datagrams ahead of time. */
XL_INLINE struct datagram *datagram_place(const struct packet *packet, __u64 hash,
                                          enum datagram_state state)
{
    if (state == DATAGRAM_MAIMED)
        hash = packet->source_hash;
    return element(&xdplimit_frags, state * DATAGRAMS + xl_scale(hash, DATAGRAMS));
}

XL_INLINE struct datagram *find_datagram(const struct packet *packet, __u64 hash,
                                         enum datagram_state state)
{
    struct datagram *datagram = datagram_place(packet, hash, state);

    return datagram && datagram->fingerprint == (__u32)hash &&
                   datagram->end_ms - (__u32)packet->now_ms - 1 < 2 * DATAGRAM_LIFETIME_MS
               ? datagram
               : NULL;
}

SUBPROGRAM bool recall_first_fragment(struct packet *packet, const struct xl_policy *policy)
{
    NOT_NULL(packet && policy);

    struct headers *ip = &packet->ip;
    const __u64 hash = datagram_hash(ip);
    struct datagram *first = find_datagram(packet, hash, DATAGRAM_ADMITTED);
    const struct first_match *match = element(&xdplimit_firsts, xl_scale(hash, DATAGRAMS));

    NOT_NULL(match);
    if (first && first->fragments < MOST_FRAGMENTS) {
        first->fragments++;
        ip->protocol = first->protocol;
        ip->source_port = first->source_port;
        ip->port = first->port;
        ip->traits = LATER_FRAGMENT | FOLLOWS_FIRST | first->traits;
        packet->details = (struct detail_match){.unsure = ~0ULL};
        if (match->fingerprint == (__u32)hash && match->generation == policy->generation)
            packet->details = match->details;
        return true;
    }
    first = find_datagram(packet, hash, DATAGRAM_REFUSED);
    if (first)
        return refuse(packet, first->reason, first->refuser);
    ip->traits |= IS_ORPHAN | PORTS_HIDDEN | (ip->family == XL_IPV6 ? PROTOCOL_HIDDEN : 0);
    return true;
}

/* For a first fragment. */
SUBPROGRAM bool recall_later_fragments(struct packet *packet)
{
    struct datagram *maimed =
        packet ? find_datagram(packet, datagram_hash(&packet->ip), DATAGRAM_MAIMED) : NULL;

    if (!packet || !maimed)
        return true;
    maimed->fingerprint = ~maimed->fingerprint;
    return refuse(packet, XL_REASON_FRAGMENTS, 0);
}

XL_INLINE bool follow_datagram(struct packet *packet, const struct xl_policy *policy)
{
    if (likely(!(packet->ip.traits & (FIRST_FRAGMENT | LATER_FRAGMENT))))
        return true;
    return packet->ip.traits & LATER_FRAGMENT ? recall_first_fragment(packet, policy)
                                              : recall_later_fragments(packet);
}

XL_INLINE bool guard_fragments(struct packet *packet, const struct xl_policy *policy)
{
    return likely(!(packet->found & IS_GUARDED_ORPHAN)) ||
           !guard_is_on(policy, XL_GUARD_FRAGMENTS) ||
           apply_guard(packet, policy, XL_RULE_FRAGMENTS_TOTAL, XL_RULE_FRAGMENTS);
}

SUBPROGRAM int repay_guard(struct packet *packet, const struct xl_policy *policy,
                           enum xl_builtin_rule number)
{
    NOT_NULL(packet && policy);

    const struct xl_rule *rule = rule_at(policy, number);
    struct key *key = make_rule_key(packet, policy, number);

    packet->cpu.spent_guards = 0;
    if (locate_budget(rule, key))
        refund(rule, key, packet->orphans.fragments ?: 1, packet->now_ms);
    return 0;
}

SUBPROGRAM int impose_orphans(struct packet *packet, const struct xl_rule *rule)
{
    NOT_NULL(packet && rule);

    struct key *key = make_other_key(packet, rule, 0);

    locate_budget(rule, key);
    return impose(packet, rule, key, packet->orphans.orphan_bytes);
}

/* Orphans that were only early repay the guard, and are charged to the rules that missed them. */
SUBPROGRAM int adopt_orphans(struct packet *packet, const struct xl_policy *policy)
{
    NOT_NULL(packet && policy);

    const struct datagram *orphans = &packet->orphans;
    const __u64 missed = policy->with_ports | policy->details.with_flags |
                         policy->details.with_icmp_type | policy->details.with_payload |
                         ~policy->by_protocol[orphans->protocol];

    repay_guard(packet, policy, XL_RULE_FRAGMENTS_TOTAL);
    repay_guard(packet, policy, XL_RULE_FRAGMENTS);
    FOR_EACH_BIT(number, packet->verdict.rules & policy->bytes & missed)
        impose_orphans(packet, &policy->rules[number]);
    return 0;
}

/* After the verdict on a first fragment or an orphan. Returns whether it has orphans to adopt. */
SUBPROGRAM bool note_fragment(struct packet *packet, const struct xl_policy *policy)
{
    NOT_NULL(packet && policy);

    const struct headers *ip = &packet->ip;
    const __u64 hash = datagram_hash(ip);
    const bool is_admitted = packet->verdict.reason == XL_PASSED,
               is_orphan = ip->traits & IS_ORPHAN;
    struct first_match *match = element(&xdplimit_firsts, xl_scale(hash, DATAGRAMS));

    if (match && is_admitted && !is_orphan && policy->with_details)
        *match = (struct first_match){packet->details, hash, policy->generation};

    struct datagram *earlier =
        find_datagram(packet, hash, is_admitted ? DATAGRAM_ORPHANED : DATAGRAM_ADMITTED);

    if (is_orphan && !is_admitted) {
        struct datagram *maimed = datagram_place(packet, hash, DATAGRAM_MAIMED);

        if (maimed && packet->verdict.reason == XL_REASON_FRAGMENTS)
            *maimed = (struct datagram){hash, .end_ms = packet->now_ms + DATAGRAM_LIFETIME_MS};
        return false;
    }
    if (is_orphan && earlier) {
        earlier->fragments += earlier->fragments < MOST_FRAGMENTS;
        earlier->orphan_bytes += ip->bytes;
        earlier->protocol = earlier->protocol == ip->protocol ? ip->protocol : IPPROTO_NONE;
        return false;
    }
    if (earlier && is_admitted) {
        packet->orphans = *earlier;
        earlier->fingerprint = ~earlier->fingerprint;
    } else if (earlier) {
        earlier->fragments = MOST_FRAGMENTS; /* The identification has come round again. */
    }

    struct datagram *record = datagram_place(
        packet, hash,
        is_orphan ? DATAGRAM_ORPHANED : (is_admitted ? DATAGRAM_ADMITTED : DATAGRAM_REFUSED));

    if (record)
        *record = (struct datagram){
            .fingerprint = hash,
            .orphan_bytes = ip->bytes,
            .source_port = ip->source_port,
            .port = ip->port,
            .protocol = ip->protocol,
            .traits =
                ip->traits & (HAS_PORTS | PORTS_HIDDEN | PROTOCOL_HIDDEN | IS_ECHO | IS_REPLY),
            .fragments = is_orphan,
            .reason = packet->verdict.reason,
            .end_ms = packet->now_ms + DATAGRAM_LIFETIME_MS,
            .refuser = packet->verdict.refuser,
        };
    return earlier && is_admitted;
}
