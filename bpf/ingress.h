/* An incoming frame, from the hook to what the hook is to do with it, in the order of the work. */
#pragma once

#include "stages/bans.h"
#include "stages/connections.h"
#include "stages/count.h"
#include "stages/fragments.h"
#include "stages/start.h"
#include "stages/strikes.h"
#include "stages/truncate.h"

/* Each stage either hands the packet on, or ends its way with the verdict set. */
XL_INLINE void judge(struct hook_context *context, struct packet *packet,
                     const struct xl_policy *policy)
{
    /* What it is. */
    (void)(follow_datagram(packet, policy) &&            /* fragments.h */
           take_answer(packet) &&                        /* challenges.h */
           mark_reply(context, packet) &&                /* replies.h */
           classify(context, packet, policy) &&          /* classify.h */
           read_ahead(packet, policy) &&                 /* read_ahead.h */
           follow_connection(context, packet, policy) && /* connections.h */
           count_handshake(packet, policy) &&            /* reserves.h */

           /* What holds it whatever its rules say. */
           check_bans(packet, policy) &&                     /* bans.h */
           guard_control_traffic(context, packet, policy) && /* control_traffic.h */
           guard_fragments(packet, policy) &&                /* fragments.h */
           (packet->verdict.rules & policy->enforcing) &&

           /* Where a flood ends, with no search and no lock. */
           guard_strays(packet, policy) &&    /* guards.h */
           rank_source(packet, policy) &&     /* rank.h */
           repeat_refusal(packet, policy) &&  /* budgets.h */
           screen_syn(packet, policy) &&      /* guards.h */
           screen_newcomer(packet, policy) && /* guards.h */

           /* The large tables. */
           find_budgets(packet, policy) &&        /* budgets.h */
           check_caps(context, packet, policy) && /* caps.h */
           pay_guards(packet, policy) &&          /* guards.h */
           charge_budgets(packet, policy));       /* budgets.h */
}

XL_INLINE void observe(struct hook_context *context, struct packet *packet,
                       const struct xl_policy *policy, __u64 rules)
{
    const __u64 caps = rules & policy->open;
    const __u64 full = caps ? find_full_caps(context, packet, policy, caps) : 0;

    IN_BATCHES(observe_rules, packet, policy, (rules & ~policy->open) | full);
}

XL_INLINE void settle_admission(struct hook_context *context, struct packet *packet,
                                const struct xl_policy *policy)
{
    const __u64 observing = packet->verdict.rules & ~policy->enforcing;

    if (unlikely(observing))
        observe(context, packet, policy, observing);
    IN_BATCHES(count_pass, packet, policy, packet->verdict.rules & ~packet->objectors,
               XL_TALLY_PASSED);
    IN_BATCHES(count_pass, packet, policy, packet->objectors, XL_TALLY_OBSERVED);
    if (unlikely(packet->found & HAS_ANSWERED) && (packet->verdict.rules & policy->verified))
        use_ticket(packet);
    if ((packet->verdict.rules & policy->pooled) ||
        (unlikely(policy->notes_senders) && !(packet->ip.traits & IS_NOT_IP) &&
         !is_expected(packet)))
        note_sender(packet, policy);
}

XL_INLINE enum xdp_action pass(struct hook_context *context, struct packet *packet,
                               const struct xl_policy *policy, struct xl_stats *stats)
{
    note_inbound_flow(context, packet, policy);
    count_handshake_step(packet);
    sample_packet(context, packet, policy,
                  bounded(is_expected(packet) ? XL_STREAM_EXPECTED : XL_STREAM_UNSOLICITED, 2));
    add_packet((struct xl_count *)&stats->passed_packets, packet);
    if (unlikely(packet->found & IS_UNTRACKED))
        add_packet(&stats->untracked, packet);
    if (unlikely(packet->objectors || packet->verdict.reason != XL_PASSED))
        add_packet(&stats->observed, packet);
    return XDP_PASS;
}

XL_INLINE void drop(struct hook_context *context, struct packet *packet,
                    const struct xl_policy *policy, struct xl_stats *stats)
{
    const __u32 cause =
        packet->verdict.refuser << 8 | packet->verdict.reason << 1 | (packet->found & IS_ANSWER);

    /* Once a tick is enough. */
    if (unlikely(cause != packet->cpu.last_cause)) {
        packet->cpu.last_cause = cause;
        note_dropper(packet, policy);
    }
    punish(packet, policy);
    if (unlikely(is_regular(packet)))
        count_regular_drop(packet, policy);
    if (unlikely(packet->found & IS_ANSWER)) {
        packet->cpu.figures[XL_ANSWERED]++;
        stats->answers++;
    }
    sample_packet(context, packet, policy, XL_STREAM_DROPPED);
    add_packet((struct xl_count *)&stats->dropped_packets, packet);
    add_packet(&stats->limit + bounded(packet->verdict.reason - XL_REASON_LIMIT, XL_REASONS - 1),
               packet);
}

/* Acknowledging a SYN alone is right for a sender that put data on it, too. */
XL_INLINE bool make_reset(struct hook_context *context, struct packet *packet)
{
    const bool is_syn = packet->ip.traits & OPENS_CONNECTION;

    return make_reply(context, packet, is_syn ? TCP_RST | TCP_ACK : TCP_RST,
                      is_syn ? bpf_ntohl(packet->ip.sequence) + 1
                             : bpf_ntohl(packet->ip.acknowledgment));
}

/* A packet that is dropped may be turned into a truncated reply, a challenge or a reset. */
XL_INLINE enum xdp_action respond(struct hook_context *context, struct packet *packet,
                                  const struct xl_policy *policy, struct xl_stats *stats)
{
    if (packet->found & IS_TRUNCATED) {
        if (!make_truncation(context, packet))
            return XDP_DROP;
        stats->truncated++;
        return XDP_TX;
    }
    if (calls_for_challenge(packet, policy)) {
        if (!make_challenge(context, packet, policy))
            return XDP_DROP;
        stats->challenges++;
        packet->cpu.figures[XL_CHALLENGED]++;
        return XDP_TX;
    }

    const struct xl_rule *rule = exceeded_rule(packet, policy);

    if (likely(!rule || rule->action != XL_REJECT) ||
        !take_tokens(packet, policy, XL_RULE_RESETS, 1) || !make_reset(context, packet))
        return XDP_DROP;
    stats->resets++;
    return XDP_TX;
}

/* Does all that follows from the verdict, which stays as it is. */
XL_INLINE enum xdp_action settle(struct hook_context *context, struct packet *packet,
                                 const struct xl_policy *policy)
{
    if (unlikely(packet->ip.traits & (FIRST_FRAGMENT | IS_ORPHAN)) && note_fragment(packet, policy))
        adopt_orphans(packet, policy);
    if (packet->verdict.reason == XL_PASSED) {
        settle_admission(context, packet, policy);
    } else {
        if (packet->found & LACKS_ROOM)
            note_refusal(packet, policy, packet->verdict.refuser - 1);
        count_refusal(packet, policy);
    }
    FORGET_FIELDS(packet);

    struct xl_stats *stats = element(&xdplimit_stats, 0);

    if (!stats)
        return XDP_PASS;
    if (packet->verdict.reason == XL_PASSED || unlikely(policy->observe))
        return pass(context, packet, policy, stats);
    if (calls_for_truncation(packet, policy))
        draft_truncation(context, packet, policy);
    drop(context, packet, policy, stats);
    if ((packet->ip.traits & OPENS_CONNECTION) || (packet->found & (IS_TRUNCATED | FINDS_NO_PLACE)))
        return respond(context, packet, policy, stats);
    return XDP_DROP;
}

/* A lookup that fails cannot happen, and passes the packet: the limiter must not cut a host off. */
XL_INLINE enum xdp_action handle(struct hook_context *context)
{
    struct packet *packet = element(&xdplimit_packet, 0);

    if (!packet)
        return XDP_PASS;
    find_interface(context, packet);
    if (!take_duty(packet) || unlikely(skip_decrypted(context, packet)))
        return XDP_PASS;

    const struct xl_policy *policy = start(packet);

    if (!policy)
        return XDP_PASS;
    FORGET_FIELDS(packet);

    const enum frame frame = parse(context, packet);

    FORGET_FIELDS(packet);
    if (likely(frame == FRAME_IP)) {
        set_client(packet, policy, &packet->ip.source, packet->ip.family);
        if (setup.probed)
            assume(&control.probe, packet);
        judge(context, packet, policy);
    } else if (frame == FRAME_NOT_IP) {
        forget_station(context, packet);
    } else if ((policy->enforcing & ~policy->requests) || policy->has_lists ||
               control.hand_bans_end_ms > packet->now_ms) {
        refuse(packet, XL_REASON_MALFORMED, 0);
    }
    if (setup.probed)
        report(context, packet, policy, &control.probe, frame);
    FORGET_FIELDS(packet);
    return settle(context, packet, policy);
}
