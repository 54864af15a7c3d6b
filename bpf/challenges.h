/*
 * A challenge answers a SYN with a bare ACK of a cookie. No TCP accepts that, and each replies with
 * a reset whose sequence number is the cookie (RFC 9293, 3.10.7.3). Then it sends the SYN again,
 * Linux at once, and the handshake reaches the stack untouched.
 */
#pragma once

#include "ledger.h"
#include "proofs.h"
#include "reply.h"
#include "xdplimit/siphash.h"

/* Each span of 4 s has a key of its own. A cookie holds for the rest of its span and the next. */
#define COOKIE_SPAN_SHIFT 12

/* CPUs take the tokens for this share of a millisecond at once, and so seldom meet at the lock. */
#define CHALLENGE_BATCHES_A_MS 32

/* Of the packet's addresses and `tail`, or of `tail` alone. */
SUBPROGRAM __u64 sign(const struct headers *ip, __u64 k0, __u64 k1, __u32 tail, bool with_addresses)
{
    struct xl_siphash state = xl_siphash_start(k0, k1);
    const __u32 words = !ip || !with_addresses ? 0 : (ip->family == XL_IPV4 ? 1 : 4);

    if (words)
        xl_siphash_add(&state, ip->source.high | (words == 1 ? ip->destination.high >> 32 : 0));
    if (words > 1) {
        xl_siphash_add(&state, ip->source.low);
        xl_siphash_add(&state, ip->destination.high);
        xl_siphash_add(&state, ip->destination.low);
    }
    return xl_siphash_end(&state, words, tail);
}

/* Its lowest bit is that of its span. */
XL_INLINE __u32 cookie_of(struct packet *packet, const struct xl_control *control, __u32 span)
{
    const struct headers *ip = &packet->ip;
    struct cookie_key *key = &packet->cookie_keys[bounded(span, 2)];

    if (unlikely(key->span != span + 1ULL))
        *key = (struct cookie_key){sign(ip, control->secret[0], control->secret[1], span, false),
                                   span + 1ULL};
    return sign(ip, key->word, control->secret[1], (__u32)ip->source_port << 16 | ip->port, true)
               << 1 |
           span % 2;
}

XL_INLINE struct challenge *challenge_place(__u32 cookie)
{
    return element(&xdplimit_challenges, cookie / 2 % CHALLENGES);
}

SUBPROGRAM bool is_answer(struct packet *packet, struct xl_control *control)
{
    if (!packet || !control)
        return false;

    const __u32 cookie = bpf_ntohl(packet->ip.sequence), span = packet->now_ms >> COOKIE_SPAN_SHIFT;

    if (cookie != cookie_of(packet, control, span - (span ^ cookie) % 2))
        return false;

    struct challenge *challenge = challenge_place(cookie);
    const __u64 end_ms = (flow_time(packet) + XL_FLOW_PROVEN + 1ULL) << XL_FLOW_TIME_SHIFT;

    if (control->proofs_end_ms < end_ms)
        WRITE_ONCE(control->proofs_end_ms, end_ms);
    if (!is_proven(packet))
        put_flow(packet, filter_hash(packet), XL_FLOW_PROOF, XL_FLOW_PROVEN);
    if (challenge && challenge->cookie == cookie)
        give_ticket(packet, challenge->sequence);
    return true;
}

/* The stage that takes answers, which are for the limiter alone. */
XL_INLINE bool take_answer(struct packet *packet, const struct xl_control *control)
{
    const struct headers *ip = &packet->ip;

    if (FOR_REQUESTS || likely(!(ip->tcp_flags & TCP_RST)) || ip->protocol != IPPROTO_TCP ||
        (ip->tcp_flags & TCP_SYN) || packet->now_ms >= control->answers_end_ms ||
        !is_answer(packet, (struct xl_control *)control))
        return true;
    packet->found |= IS_ANSWER;
    return refuse(packet, XL_REASON_SYN, 0);
}

XL_INLINE bool calls_for_challenge(const struct packet *packet, const struct xl_policy *policy)
{
    return (packet->ip.traits & OPENS_CONNECTION) &&
           (packet->verdict.reason == XL_REASON_SYN ||
            (packet->verdict.reason == XL_REASON_NEWCOMERS && guard_is_on(policy, XL_GUARD_SYN)));
}

XL_INLINE bool may_challenge(struct packet *packet, const struct xl_policy *policy)
{
    const __u32 batch =
        1 + xl_min(policy->rules[XL_RULE_CHALLENGES].limit.refill / CHALLENGE_BATCHES_A_MS, 255);

    if (is_retransmitted(packet) || !guard_is_on(policy, XL_GUARD_CHALLENGES))
        return true;
    /* More than a batch is left over from a laxer policy. */
    if (!packet->challenge_tokens || packet->challenge_tokens >= batch) {
        if (!take_tokens(packet, policy, XL_RULE_CHALLENGES, batch))
            return false;
        packet->challenge_tokens = batch;
    }
    packet->challenge_tokens--;
    return true;
}

/* Returns whether the SYN is now a challenge, to be sent back. */
XL_INLINE bool make_challenge(struct hook_context *context, struct packet *packet,
                              const struct xl_policy *policy, struct xl_control *control)
{
    if (!may_challenge(packet, policy))
        return false;

    const __u64 span = packet->now_ms >> COOKIE_SPAN_SHIFT, end_ms = (span + 2)
                                                                     << COOKIE_SPAN_SHIFT;
    const __u32 cookie = cookie_of(packet, control, span);
    struct challenge *challenge =
        packet->verdict.rules & policy->verified ? challenge_place(cookie) : NULL;

    if (challenge)
        *challenge = (struct challenge){cookie, packet->ip.sequence};
    if (unlikely(control->answers_end_ms < end_ms))
        WRITE_ONCE(control->answers_end_ms, end_ms);
    return make_reply(context, packet, TCP_ACK, cookie);
}
