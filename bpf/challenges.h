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

/* Far more than a browser opens at once, and few enough to be no flood for a forger's victim. */
#define CHALLENGES_FOR_A_SOURCE 200

#define CHALLENGED_SOURCES 4096

/* The challenges that one source has had in one flow time. */
struct challenged {
    __u16 fingerprint;
    __u8 time; /* the low bits */
    __u8 count;
};

/* Each loaded program has its own. CPUs write it without a lock, which may lose a count. */
MAP(xdplimit_challenged, ARRAY, 0, __u32, struct challenged, CHALLENGED_SOURCES);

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

XL_INLINE __u16 *lost_challenges(struct xl_control *control)
{
    return &control->links[setup.identity.link % XL_MAX_LINKS].lost_challenges;
}

XL_INLINE void count_lost_challenge(void)
{
    struct xl_control *control = element(&xdplimit_ctl, 0);

    if (control)
        *lost_challenges(control) = xl_min(*lost_challenges(control) + 1, 0xffff);
}

SUBPROGRAM bool is_answer(struct packet *packet, struct xl_control *control)
{
    if (!packet || !control)
        return false;

    const __u32 cookie = bpf_ntohl(packet->ip.sequence), span = packet->now_ms >> COOKIE_SPAN_SHIFT;

    if (cookie != cookie_of(packet, control, span - (span ^ cookie) % 2))
        return false;

    struct challenge *challenge = challenge_place(cookie);

    if (unlikely(*lost_challenges(control)))
        *lost_challenges(control) = 0;
    prove_source(packet);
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

XL_INLINE struct challenged *challenged_place(__u64 hash)
{
    return element(&xdplimit_challenged, xl_scale(hash, CHALLENGED_SOURCES));
}

/* A source that has had several keeps its place, so a flood of others does not renew its share. */
XL_INLINE bool take_challenge_for_source(const struct packet *packet)
{
    const __u64 hash = filter_hash(packet);
    struct challenged *place = challenged_place(hash);

    if (!place)
        return true;
    if (place->time != (__u8)flow_time(packet) ||
        (place->fingerprint != (__u16)hash && place->count < 2))
        *place = (struct challenged){hash, flow_time(packet), 0};
    if (place->fingerprint != (__u16)hash)
        return true;
    if (place->count >= CHALLENGES_FOR_A_SOURCE)
        return false;
    place->count++;
    return true;
}

/* For a SYN that passes: whether it was challenged before, and has come again with no answer. */
XL_INLINE bool has_missed_challenge(struct packet *packet, const struct xl_policy *policy)
{
    const struct xl_control *control = element(&xdplimit_ctl, 0);

    if (!control || likely(packet->now_ms >= control->answers_end_ms) ||
        (packet->found & HAS_ANSWERED))
        return false;
    if (packet->found & IS_RETRANSMITTED)
        return true;

    const __u64 hash = filter_hash(packet);
    const struct challenged *place = challenged_place(hash);

    return (packet->verdict.rules & policy->verified) && place &&
           place->fingerprint == (__u16)hash && place->count < CHALLENGES_FOR_A_SOURCE &&
           (__u8)(flow_time(packet) - place->time) < XL_FLOW_TICKET && is_retransmitted(packet);
}

XL_INLINE bool may_challenge(struct packet *packet, const struct xl_policy *policy)
{
    const __u32 batch =
        1 + xl_min(policy->rules[XL_RULE_CHALLENGES].limit.refill / CHALLENGE_BATCHES_A_MS, 255);

    if (is_retransmitted(packet) || !guard_is_on(policy, XL_GUARD_CHALLENGES))
        return true;
    if (!take_challenge_for_source(packet))
        return false;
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
