/* An incoming frame, from the hook to what the hook is to do with it. */
#pragma once

#include "judge.h"
#include "reset.h"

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

XL_INLINE enum action pass(const struct packet *packet, struct xl_stats *stats)
{
    add_packet((struct xl_count *)&stats->passed_packets, packet);
    if (unlikely(packet->is_untracked))
        add_packet(&stats->untracked, packet);
    if (unlikely(packet->is_observed || packet->verdict.reason != XL_PASSED))
        add_packet(&stats->observed, packet);
    return ACTION_PASS;
}

XL_INLINE enum action drop(struct hook_context *context, struct packet *packet,
                           const struct xl_policy *policy, const struct xl_rule *refuser,
                           struct xl_stats *stats)
{
    add_packet((struct xl_count *)&stats->dropped_packets, packet);
    add_packet(&stats->limit + bounded(packet->verdict.reason - XL_REASON_LIMIT, XL_REASONS - 1),
               packet);
    if (likely(!refuser || refuser->action != XL_REJECT) ||
        !(packet->ip.traits & OPENS_CONNECTION) ||
        !take_tokens(packet, policy, XL_RULE_RESETS, 1) || !make_reset(context, packet))
        return ACTION_DROP;
    stats->resets++;
    return ACTION_SEND_BACK;
}

XL_INLINE void report(struct xl_probe *probe, const struct packet *packet, enum frame frame)
{
    probe->is_ip = frame == FRAME_IP;
    probe->family = packet->family;
    probe->source = packet->source;
    probe->verdict = packet->verdict;
    probe->bytes = packet->ip.bytes;
}

/* A lookup that fails cannot happen, and passes the packet: the limiter must not cut a host off. */
XL_INLINE enum action handle(struct hook_context *context)
{
    struct xl_control *control = element(&xdplimit_ctl, 0);
    struct packet *packet = element(&xdplimit_packet, 0);

    if (!control || !packet || !is_on_duty(control))
        return ACTION_PASS;

    const struct xl_policy *policy = begin(packet, control, READ_ONCE(control->generation));

    if (!policy)
        return ACTION_PASS;

    const enum frame frame = parse(context, packet);

    if (likely(frame == FRAME_IP)) {
        set_client(packet, policy, &packet->ip.source, packet->ip.family);
        if (setup.probed && control->probe.is_reply)
            packet->ip.traits |= IS_REPLY;
        judge(context, packet, policy, control);
    } else if (frame == FRAME_BURIED &&
               ((policy->enforcing & ~policy->requests) || policy->has_lists ||
                control->hand_bans_end_ms > packet->now_ms)) {
        refuse(packet, XL_REASON_MALFORMED, 0);
    }
    if (setup.probed)
        report(&control->probe, packet, frame);
    if (unlikely(packet->ip.traits & (FIRST_FRAGMENT | IS_ORPHAN)))
        note_fragment(packet, policy);

    struct xl_stats *stats = element(&xdplimit_stats, 0);

    if (!stats)
        return ACTION_PASS;
    if (packet->verdict.reason != XL_PASSED) {
        const struct xl_rule *refuser = settle_refusal(packet, policy);

        if (likely(!policy->observe))
            return drop(context, packet, policy, refuser, stats);
    } else if (packet->verdict.rules) {
        settle_admission(packet, policy);
    }
    note_inbound_flow(packet);
    return pass(packet, stats);
}
