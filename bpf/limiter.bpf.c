/* The entry points for packets, and what they do with a verdict. */
#define FOR_REQUESTS 0

#include <linux/pkt_cls.h>

#include "express.h"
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

    struct xl_cpu *cpu = element(&xdplimit_cpu, 0);

    if (cpu && duty.owner == me)
        cpu->heir = duty.heir;
    return cpu && duty.heir == me && cpu->heir == me;
}

XL_INLINE enum action refuse(const struct hearing *hearing, const struct verdict *verdict)
{
    struct xl_stats *stats = hearing->stats;
    const struct xl_policy *policy = hearing->policy;
    const struct packet *packet = hearing->packet;

    if (!verdict->counted)
        count_refusal(hearing, verdict);
    if (unlikely(policy->observe)) {
        count_passed(stats, packet);
        add_packet(&stats->observed, packet);
        return ACTION_PASS;
    }
    count_dropped(stats, packet, verdict->reason);
    if (verdict->reason != XL_REASON_LIMIT || verdict->counted)
        return ACTION_DROP;

    const struct xl_rule *rule = rule_at(policy, verdict->refuser - 1);

    if (unlikely(rule->ban_ms))
        punish(policy, rule, packet);
    if (likely(rule->action != XL_REJECT) || !(packet->traits & OPENS_CONNECTION) ||
        !is_allowed(policy, XL_ALLOW_RESETS, packet->now_ms) ||
        !CALL_FOR_HOOK(make_reset, hearing->context, hearing->hook, packet))
        return ACTION_DROP;
    stats->resets++;
    return ACTION_SEND_BACK;
}

XL_INLINE enum action admit(const struct hearing *hearing, const struct verdict *verdict)
{
    struct xl_stats *stats = hearing->stats;

    count_passed(stats, hearing->packet);
    if (unlikely(verdict->untracked))
        add_packet(&stats->untracked, hearing->packet);
    if (count_admission(hearing, verdict))
        add_packet(&stats->observed, hearing->packet);
    return ACTION_PASS;
}

XL_INLINE void report(struct xl_probe *probe, enum frame frame, const struct packet *packet,
                      const struct verdict *verdict)
{
    probe->is_ip = frame == FRAME_IP;
    probe->family = packet->family;
    probe->source = packet->source;
    probe->bytes = packet->bytes;
    probe->reason = verdict->reason;
    probe->refuser = verdict->refuser;
    probe->rules = verdict->rules;
}

XL_INLINE enum action handle_in_full(void *context, enum hook hook, struct xl_control *control)
{
    /* All else that the verdict takes from the policy follows this one read. */
    const __u64 generation = READ_ONCE(control->generation);
    const struct xl_policy *policy = element(&xdplimit_policy, generation % XL_BANKS);
    struct xl_stats *stats = element(&xdplimit_stats, 0);
    struct xl_cpu *cpu = element(&xdplimit_cpu, 0);

    if (!policy || !stats || !cpu)
        return ACTION_PASS;

    struct packet packet = {.now_ms = clock_now(control)};
    struct hearing hearing = {context, hook, control, policy, &packet, stats, cpu};
    struct verdict verdict = {.stamp = stamp_of(control, generation)};
    const enum frame frame = parse(context, hook, &packet);

    if (likely(frame == FRAME_IP))
        judge(&hearing, &verdict);
    else if (frame == FRAME_BURIED &&
             ((policy->enforcing & ~policy->requests) || policy->has_lists ||
              control->hand_bans_end_ms > packet.now_ms))
        verdict.reason = XL_REASON_MALFORMED;
    if (setup.probed)
        report(&control->probe, frame, &packet, &verdict);
    return verdict.reason == XL_PASSED ? admit(&hearing, &verdict) : refuse(&hearing, &verdict);
}

XL_INLINE enum action act_on(enum ruling ruling, const struct packet *packet,
                             struct xl_stats *stats)
{
    if (ruling == RULED_ADMITTED) {
        count_passed(stats, packet);
        return ACTION_PASS;
    }
    if (ruling == RULED_OVER_LIMIT)
        count_dropped(stats, packet, XL_REASON_LIMIT);
    else
        count_dropped(stats, packet, XL_REASON_NEWCOMERS);
    return ACTION_DROP;
}

XL_INLINE enum action handle(void *context, enum hook hook)
{
    struct xl_control *control = element(&xdplimit_ctl, 0);
    struct xl_stats *stats = element(&xdplimit_stats, 0);

    if (!control || !stats || !is_on_duty(control))
        return ACTION_PASS;

    struct packet packet = {.now_ms = clock_now(control)};
    struct precedent *precedent = find_precedent(context, hook, control, &packet);
    const enum ruling ruling = precedent ? judge_quickly(precedent, &packet) : NO_RULING;

    if (unlikely(ruling == NO_RULING)) {
        /* Or the compiler keeps what it has read so far, at a cost to every packet. */
        barrier();
        return handle_in_full(context, hook, control);
    }
    if (setup.probed) {
        struct verdict verdict = {.rules = precedent->rules};

        record_ruling(&verdict, precedent, ruling);
        report(&control->probe, FRAME_IP, &packet, &verdict);
    }
    return act_on(ruling, &packet, stats);
}

SEC("xdp.frags")
int xdplimit_xdp(struct xdp_md *context)
{
    const enum action action = handle(context, HOOK_XDP);

    return action == ACTION_PASS ? XDP_PASS : (action == ACTION_DROP ? XDP_DROP : XDP_TX);
}

/* TC_ACT_UNSPEC hands the packet to the next filter. */
SEC("tc")
int xdplimit_tc(struct __sk_buff *context)
{
    const enum action action = handle(context, HOOK_TC);

    if (action == ACTION_SEND_BACK)
        return (int)bpf_redirect(context->ifindex, 0);
    return action == ACTION_PASS ? TC_ACT_UNSPEC : TC_ACT_SHOT;
}
