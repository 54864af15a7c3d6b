/*
 * Answers a refused DNS query with the TC bit, so that a real client asks again over TCP, where its
 * handshake proves it.
 *
 * A forger chooses where replies go, so each prefix gets few. It must not be able to use them all
 * up, though, or it would silence the resolver that it names. So a prefix has several allowances,
 * and a flood that has spent the first competes only with queries that look like its own.
 */
#pragma once

#include "lib/dns.h"
#include "stages/send_back.h"
#include "tables/leases.h"

/* Each prefix has all three. */
enum share {
    FOR_ANY_QUERY,
    FOR_NEW_QUESTIONS, /* that the source has not asked in this span, once the first is spent */
    FOR_RETRIES,       /* the second and third time that it asks */
    SHARES,
};

/* In each flow time. */
#define REPLIES_IN_A_SHARE 100

#define IPV4_PREFIX_LENGTH 24
#define IPV6_PREFIX_LENGTH 48

/*
 * A question that is asked more often than this in a span of 16 s is a flood's. The tries of two
 * questions fit in one queue of the filter, or they would push each other out and seem new.
 * Under a flood from a pool of names, a resolver's new question may fail at the start of a span,
 * until each name has come this often.
 */
#define MOST_TRIES     3
#define TRY_SPAN_SHIFT 14

/* Prefixes that collide share their replies, so no flood of others lifts the bound of one. */
#define PREFIX_PLACES 8192

struct prefix_replies {
    __u32 time;
    __u8 counts[SHARES];
};

/* Each loaded program has its own. CPUs write it without a lock, which may lose a count. */
MAP(xdplimit_truncated, ARRAY, 0, __u32, struct prefix_replies, PREFIX_PLACES);

/* The newcomers guard would cost a new client its first query, whichever rule has room for it. */
XL_INLINE bool calls_for_truncation(const struct packet *packet, const struct xl_policy *policy)
{
    const __u64 rules = packet->verdict.rules & policy->truncating;

    return unlikely(rules) && (packet->verdict.reason == XL_REASON_LIMIT
                                   ? rules >> (packet->verdict.refuser - 1) % XL_MAX_RULES & 1
                                   : packet->verdict.reason == XL_REASON_NEWCOMERS);
}

/* Of all that a retry keeps: not its port, its id or the case of its letters. */
SUBPROGRAM __u64 hash_question(const struct packet *packet, const struct dns_message *reply)
{
    NOT_NULL(packet && reply);

    __u64 hash = packet->source_hash;

    XL_LOOP
    for (__u32 i = DNS_HEADERS_SIZE / 4; i < DNS_WORDS && i * 4 < READ_ONCE(reply->size); i++)
        hash = (hash ^ hash >> 32 ^ (reply->words[i] | 0x20202020)) * XL_GOLDEN_RATIO;
    return hash_of(hash, packet->ip.bytes, packet->now_ms >> TRY_SPAN_SHIFT);
}

/* Returns how often it was asked before. Each try has its own fingerprint, all in one line. */
SUBPROGRAM __u32 count_try(const struct packet *packet, __u64 question)
{
    NOT_NULL(packet);
    XL_LOOP
    for (__u32 tries = 0; tries < MOST_TRIES; tries++) {
        if (!was_seen(packet, question ^ tries)) {
            note_try(packet, question ^ tries);
            return tries;
        }
    }
    return MOST_TRIES;
}

XL_INLINE bool take_share(struct prefix_replies *replies, enum share share)
{
    if (replies->counts[share] >= REPLIES_IN_A_SHARE)
        return false;
    replies->counts[share]++;
    return true;
}

SUBPROGRAM bool take_reply_for_prefix(const struct packet *packet, const struct dns_message *reply)
{
    NOT_NULL(packet);

    const __u32 length = packet->family == XL_IPV4 ? IPV4_PREFIX_LENGTH : IPV6_PREFIX_LENGTH;
    const __u64 hash = hash_of(packet->source.high >> (64 - length), 0, packet->family);
    struct prefix_replies *replies = element(&xdplimit_truncated, xl_scale(hash, PREFIX_PLACES));

    NOT_NULL(replies);
    if (replies->time != flow_time(packet))
        *replies = (struct prefix_replies){.time = flow_time(packet)};
    if (take_share(replies, FOR_ANY_QUERY))
        return true;

    const __u32 tries = count_try(packet, hash_question(packet, reply));

    if (!tries)
        return take_share(replies, FOR_NEW_QUESTIONS);
    return tries < MOST_TRIES && take_share(replies, FOR_RETRIES);
}

SUBPROGRAM bool take_reply_from_guard(struct packet *packet, const struct xl_policy *policy)
{
    return packet && policy &&
           (!guard_is_on(policy, XL_GUARD_CHALLENGES) ||
            take_tokens(packet, policy, XL_RULE_CHALLENGES, 1));
}

SUBPROGRAM __u64 sum_of_message(const struct dns_message *message)
{
    __u64 sum = 0;

    NOT_NULL(message);
    XL_LOOP
    for (__u32 i = 0; i < DNS_WORDS && i * 4 < READ_ONCE(message->size); i++)
        sum += bpf_ntohl(message->words[i]);
    return sum;
}

/* The query's checksum may have been left to a device, so the reply's cannot be derived from it. */
SUBPROGRAM bool write_datagram(struct hook_context *context, struct packet *packet,
                               struct dns_message *reply)
{
    NOT_NULL(packet && reply);

    const __u64 sum = sum_of_message(reply);
    const __u32 offset = start_reply(context, packet, reply->size);
    const __u64 size = bytes_to_copy(reply->size);
    const __u64 pseudo_sum = sum_of_addresses(&packet->ip) + IPPROTO_UDP + size;

    /* UDP reads 0 as no checksum. */
    if (HOOK != HOOK_TC)
        reply->udp.check = (__u16)~fold(pseudo_sum + sum) ?: 0xffff;
    return offset &&
           (HOOK == HOOK_TC ? store_bytes(context, offset, reply, size)
                            : !bpf_xdp_store_bytes((void *)context, offset, reply, size)) &&
           finish_reply(context, packet, offset + size, offset + offsetof(struct udphdr, check),
                        pseudo_sum, sum);
}

/* Leaves the query as it is, to be sampled. */
XL_INLINE void draft_truncation(struct hook_context *context, struct packet *packet,
                                const struct xl_policy *policy)
{
    if (!may_be_query(context, packet) || is_spent(packet, XL_RULE_CHALLENGES))
        return;

    struct dns_message *message = element(&xdplimit_dns, 0);

    if (draft_truncated_reply(context, &packet->ip, message) &&
        take_reply_for_prefix(packet, message) && take_reply_from_guard(packet, policy))
        packet->found |= IS_TRUNCATED;
}

/* Returns whether the query is now its reply, to be sent back. If not, it must be dropped. */
XL_INLINE bool make_truncation(struct hook_context *context, struct packet *packet)
{
    return write_datagram(context, packet, element(&xdplimit_dns, 0));
}
