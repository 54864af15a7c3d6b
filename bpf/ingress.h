/* An incoming frame, from the hook to what the hook is to do with it. */
#pragma once

#include "judge.h"
#include "samples.h"

enum action {
    ACTION_PASS,
    ACTION_DROP,
    ACTION_SEND_BACK,
};

/*
 * While one program takes over from another, both see each packet. The one that runs first decides
 * which of them judges it, so that exactly one does.
 */
XL_INLINE bool is_on_duty(const struct xl_control *control)
{
    const union xl_duty duty = {
        .word = READ_ONCE(control->duties[setup.identity.link % XL_MAX_LINKS].word),
    };
    const __u32 me = setup.identity.instance;

    if (likely(duty.owner == me && !duty.heir))
        return true;

    __u32 *left_to = element(&xdplimit_cpu, 0);

    if (left_to && duty.owner == me)
        *left_to = duty.heir;
    return left_to && duty.heir == me && *left_to == me;
}

XL_INLINE enum action pass(struct hook_context *context, struct packet *packet,
                           const struct xl_policy *policy, struct xl_stats *stats)
{
    note_inbound_flow(context, packet, policy);
    if (unlikely(policy->notes_senders) && !(packet->verdict.rules & policy->pooled) &&
        !(packet->ip.traits & IS_NOT_IP) && !is_expected(packet))
        note_sender(packet);
    sample_packet(context, packet, policy,
                  is_expected(packet) ? XL_STREAM_EXPECTED : XL_STREAM_UNSOLICITED);
    add_packet((struct xl_count *)&stats->passed_packets, packet);
    if (unlikely(packet->is_untracked))
        add_packet(&stats->untracked, packet);
    if (unlikely(packet->is_observed || packet->verdict.reason != XL_PASSED))
        add_packet(&stats->observed, packet);
    return ACTION_PASS;
}

XL_INLINE enum action drop(struct hook_context *context, struct packet *packet,
                           const struct xl_policy *policy, struct xl_control *control,
                           const struct xl_rule *refuser, struct xl_stats *stats)
{
    sample_packet(context, packet, policy, XL_STREAM_DROPPED);
    add_packet((struct xl_count *)&stats->dropped_packets, packet);
    add_packet(&stats->limit + bounded(packet->verdict.reason - XL_REASON_LIMIT, XL_REASONS - 1),
               packet);
    if (unlikely(packet->found & IS_ANSWER))
        stats->answers++;
    if (calls_for_challenge(packet, policy) && make_challenge(context, packet, policy, control)) {
        stats->challenges++;
        return ACTION_SEND_BACK;
    }
    /* Acknowledging the SYN alone is right for a sender that put data on it, too. */
    if (likely(!refuser || refuser->action != XL_REJECT) ||
        !(packet->ip.traits & OPENS_CONNECTION) ||
        !take_tokens(packet, policy, XL_RULE_RESETS, 1) ||
        !make_reply(context, packet, TCP_RST | TCP_ACK, bpf_ntohl(packet->ip.sequence) + 1))
        return ACTION_DROP;
    stats->resets++;
    return ACTION_SEND_BACK;
}

XL_INLINE void assume(const struct xl_probe *probe, struct packet *packet)
{
    if (probe->is_reply)
        packet->ip.traits |= IS_REPLY;
    if (probe->answers && (packet->ip.traits & OPENS_CONNECTION))
        packet->found = packet->checked = IS_PROVEN | HAS_ANSWERED;
    if (probe->is_connected)
        packet->found |= IS_CONNECTED;
}

XL_INLINE void report(struct hook_context *context, struct packet *packet,
                      const struct xl_policy *policy, struct xl_probe *probe, enum frame frame)
{
    if (probe->describes)
        describe(context, packet, policy, &probe->sample);
    probe->is_ip = frame == FRAME_IP;
    probe->family = packet->family;
    probe->source = packet->source;
    probe->verdict = packet->verdict;
    probe->bytes = packet->ip.bytes;
}

/* What IPsec has decrypted was judged when it came, and a reply to it would leave in the clear. */
XL_INLINE bool is_decrypted(struct hook_context *context, struct packet *packet)
{
    return HOOK == HOOK_TC && setup.sees_decrypted &&
           !bpf_skb_get_xfrm_state((void *)context, 0, &packet->ipsec, sizeof(packet->ipsec), 0);
}

/* A lookup that fails cannot happen, and passes the packet: the limiter must not cut a host off. */
XL_INLINE enum action handle(struct hook_context *context)
{
    struct xl_control *control = element(&xdplimit_ctl, 0);
    struct packet *packet = element(&xdplimit_packet, 0);

    if (!control || !packet || !is_on_duty(control) || unlikely(is_decrypted(context, packet)))
        return ACTION_PASS;

    const struct xl_policy *policy = begin(packet, control, READ_ONCE(control->generation));

    if (!policy)
        return ACTION_PASS;

    FORGET_FIELDS(packet);

    const enum frame frame = parse(context, packet);

    FORGET_FIELDS(packet);
    if (likely(frame == FRAME_IP)) {
        set_client(packet, policy, &packet->ip.source, packet->ip.family);
        if (setup.probed)
            assume(&control->probe, packet);
        judge(context, packet, policy, control);
    } else if (frame == FRAME_NOT_IP) {
        forget_station(context);
    } else if ((policy->enforcing & ~policy->requests) || policy->has_lists ||
               control->hand_bans_end_ms > packet->now_ms) {
        refuse(packet, XL_REASON_MALFORMED, 0);
    }
    if (setup.probed)
        report(context, packet, policy, &control->probe, frame);
    if (unlikely(packet->ip.traits & (FIRST_FRAGMENT | IS_ORPHAN)) && note_fragment(packet, policy))
        adopt_orphans(packet, policy);
    FORGET_FIELDS(packet);

    struct xl_stats *stats = element(&xdplimit_stats, 0);

    if (!stats)
        return ACTION_PASS;
    if (packet->verdict.reason != XL_PASSED) {
        const struct xl_rule *refuser = settle_refusal(packet, policy);

        if (setup.probed)
            control->probe.verdict.reason = packet->verdict.reason;
        if (likely(!policy->observe))
            return drop(context, packet, policy, control, refuser, stats);
    } else if (packet->verdict.rules) {
        settle_admission(packet, policy);
    }
    return pass(context, packet, policy, stats);
}
