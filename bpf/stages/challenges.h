/*
 * A challenge answers a SYN with a bare ACK of a cookie. No TCP accepts that, and each replies with
 * a reset whose sequence number is the cookie (RFC 9293, 3.10.7.3). Then it sends the SYN again,
 * Linux at once, and the handshake reaches the stack untouched.
 */
#pragma once

#include "stages/send_back.h"
#include "tables/leases.h"
#include "tables/regulars.h"
#include "tables/tickets.h"
#include "xdplimit/siphash.h"

/*
 * Each span of 4 s has a key of its own. A cookie holds for the rest of its span and the next, so a
 * guess is right once in 2^31.
 */
#define COOKIE_SPAN_SHIFT 12

/* Far more than a browser opens at once, and few enough to be no flood for a forger's victim. */
#define CHALLENGES_FOR_A_SOURCE 200

#define CHALLENGED_SOURCES 4096

/* Past its allowance, a CPU notes one in so many of the sources that are new to that table. */
#define CHALLENGED_LOTS 256

/* So many SYNs past their source's bound in one tick show that more will follow at once. */
#define SYNS_BEFORE_HOLDING 32

/* The challenges that one source has had in one flow time. */
struct challenged {
    __u16 fingerprint;
    __u8 time; /* the low bits */
    __u8 count;
};

/* Each loaded program has its own. CPUs write it without a lock, which may lose a count. */
MAP(xdplimit_challenged, ARRAY, 0, __u32, struct challenged, CHALLENGED_SOURCES);

/* Of the packet's addresses and `tail`, or of `tail` alone. */
SUBPROGRAM __u64 sign(const struct headers *ip, __u64 k0, __u64 k1, __u32 tail)
{
    struct xl_siphash state = xl_siphash_start(k0, k1);
    const __u32 words = !ip ? 0 : (ip->family == XL_IPV4 ? 1 : 4);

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
XL_INLINE __u32 make_cookie(struct packet *packet, __u32 span)
{
    const struct headers *ip = &packet->ip;
    struct cookie_key *key = &packet->cpu.cookie_keys[bounded(span, 2)];

    if (unlikely(key->span != span + 1ULL))
        *key = (struct cookie_key){sign(NULL, control.secret[0], control.secret[1], span),
                                   span + 1ULL};

    const __u32 ports = (__u32)ip->source_port << 16 | ip->port;

    return sign(ip, key->word, control.secret[1], ports) << 1 | span % 2;
}

XL_INLINE struct challenge *challenge_place(__u32 cookie)
{
    return element(&xdplimit_challenges, cookie / 2 % CHALLENGES);
}

XL_INLINE __u16 *lost_challenges(const struct packet *packet)
{
    return &control.links[link_of(packet)].lost_challenges;
}

/* Returns whether the reset is an answer. */
SUBPROGRAM bool accept_answer(struct packet *packet)
{
    NOT_NULL(packet);

    const __u32 cookie = bpf_ntohl(packet->ip.sequence), span = packet->now_ms >> COOKIE_SPAN_SHIFT;

    if (cookie != make_cookie(packet, span - (span ^ cookie) % 2))
        return false;

    struct challenge *challenge = challenge_place(cookie);

    if (unlikely(*lost_challenges(packet)))
        *lost_challenges(packet) = 0;
    prove_source(packet);
    if (challenge && challenge->cookie == cookie)
        give_ticket(packet, challenge->sequence);
    return true;
}

/* The stage that takes answers, which are for the limiter alone. */
XL_INLINE bool take_answer(struct packet *packet)
{
    const struct headers *ip = &packet->ip;

    if (likely(!(ip->tcp_flags & TCP_RST)) || ip->protocol != IPPROTO_TCP ||
        (ip->tcp_flags & TCP_SYN) || packet->now_ms >= control.answers_end_ms ||
        !accept_answer(packet))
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

XL_INLINE struct challenged *challenged_place(const struct packet *packet)
{
    return element(&xdplimit_challenged, xl_scale(packet->source_hash, CHALLENGED_SOURCES));
}

/*
 * A source that has had several keeps its place, so a flood of others does not renew its share. A
 * source that sends many is soon noted, though most of a forged flood's are not.
 */
XL_INLINE bool take_challenge_for_source(struct packet *packet)
{
    const __u16 fingerprint = packet->source_hash;
    const __u8 time = flow_time(packet);
    struct challenged *place = challenged_place(packet);

    if (!place)
        return true;
    if (place->fingerprint != fingerprint) {
        if ((take_allowance(packet, NOTE_CHALLENGED_SOURCE) ||
             draw_lot(packet, CERTAIN / CHALLENGED_LOTS)) &&
            (place->time != time || place->count < 2))
            *place = (struct challenged){fingerprint, time, 1};
        return true;
    }
    if (place->time != time)
        *place = (struct challenged){fingerprint, time, 0};
    if (place->count >= CHALLENGES_FOR_A_SOURCE)
        return false;
    place->count++;
    return true;
}

/* For a SYN that passes: whether it was challenged before, and has come again with no answer. */
XL_INLINE bool has_missed_challenge(const struct packet *packet, const struct xl_policy *policy)
{
    const struct challenged *place = challenged_place(packet);

    if (packet->found & HAS_ANSWERED)
        return false;
    return (packet->found & IS_RETRANSMITTED) ||
           ((packet->verdict.rules & policy->verified) && place &&
            place->fingerprint == (__u16)packet->source_hash &&
            place->count < CHALLENGES_FOR_A_SOURCE &&
            (__u8)(flow_time(packet) - place->time) < XL_FLOW_TICKET &&
            was_seen(packet, syn_hash(&packet->ip)));
}

SUBPROGRAM int remember_held_syns(struct packet *packet)
{
    __u64 hashes[HELD_SYNS];

    NOT_NULL(packet);
    XL_LOOP
    for (__u32 i = 0; i < HELD_SYNS; i++) {
        const struct held_syn *syn = &packet->cpu.held.syns[i];

        hashes[i] = hash_of_syn(&syn->source, syn->sequence, syn->source_port, packet->ip.port);
    }
    XL_UNROLL
    for (__u32 i = 0; i < HELD_SYNS; i++)
        prefetch(filter_line(hashes[i]));
    XL_UNROLL
    for (__u32 i = 0; i < HELD_SYNS; i++)
        packet->cpu.held.syns[i].is_retransmitted = remember(packet, hashes[i]);
    return 0;
}

/*
 * Remembering a SYN costs a cache miss, and HELD_SYNS of them at once cost little more. So in a
 * fast flood in one name, each SYN waits its turn, and the frame in hand stands for the SYN whose
 * turn it is. Returns whether that one was retransmitted.
 */
XL_INLINE bool exchange_syn(struct packet *packet)
{
    struct headers *ip = &packet->ip;
    const __u64 turn = bounded(packet->cpu.held.next++, HELD_SYNS);
    struct held_syn *place = &packet->cpu.held.syns[turn];
    const struct held_syn earlier = *place;

    *place = (struct held_syn){ip->source, ip->sequence, ip->source_port, false};
    if (turn == HELD_SYNS - 1)
        remember_held_syns(packet);
    if (likely(!earlier.is_retransmitted))
        return false;
    ip->source = earlier.source;
    ip->sequence = earlier.sequence;
    ip->source_port = earlier.source_port;
    return true;
}

/* For a SYN past its source's bound. Returns whether it is of the flood whose SYNs are held. */
XL_INLINE bool join_held_syns(struct packet *packet)
{
    const struct headers *ip = &packet->ip;
    const __u64 target =
        hash_of(ip->destination.high, ip->destination.low ^ packet->source_hash, ip->port);
    struct held_syns *held = &packet->cpu.held;

    if (++packet->cpu.syns_past_bound == SYNS_BEFORE_HOLDING && held->target != target)
        *held = (struct held_syns){.target = target};
    return packet->cpu.syns_past_bound >= SYNS_BEFORE_HOLDING && held->target == target;
}

/* Past either bound only a retransmitted SYN gets one, so each SYN is remembered. */
XL_INLINE bool pay_for_challenge(struct packet *packet, const struct xl_policy *policy)
{
    const bool is_bounded = guard_is_on(policy, XL_GUARD_CHALLENGES);
    const bool is_past_bound = is_bounded && !take_challenge_for_source(packet);

    if (is_past_bound && join_held_syns(packet))
        return exchange_syn(packet);
    return remember(packet, syn_hash(&packet->ip)) || !is_bounded ||
           (!is_past_bound && take_tokens(packet, policy, XL_RULE_CHALLENGES, 1));
}

/* Returns whether the SYN is now a challenge, to be sent back. */
XL_INLINE bool make_challenge(struct hook_context *context, struct packet *packet,
                              const struct xl_policy *policy)
{
    if (!pay_for_challenge(packet, policy))
        return false;

    const __u64 span = packet->now_ms >> COOKIE_SPAN_SHIFT;
    const __u64 end_ms = (span + 2) << COOKIE_SPAN_SHIFT;
    const __u32 cookie = make_cookie(packet, span);
    struct challenge *challenge =
        packet->verdict.rules & policy->verified ? challenge_place(cookie) : NULL;

    if (challenge)
        *challenge = (struct challenge){cookie, packet->ip.sequence};
    if (unlikely(control.answers_end_ms < end_ms))
        WRITE_ONCE(control.answers_end_ms, end_ms);
    return make_reply(context, packet, TCP_ACK, cookie);
}
