/* Whether this program judges a frame, under which policy, and at what time. */
#pragma once

#include "stages/samples.h"
#include "tables/leases.h"

/*
 * Returns whether this program judges the frame. While one takes over from another, both see each
 * frame. The one that runs first decides which of them judges it, so that exactly one does.
 */
XL_INLINE bool take_duty(const struct packet *packet)
{
    const union xl_duty duty = {
        .word = READ_ONCE(control.duties[link_of(packet)].word),
    };
    const __u32 me = interface_of(packet)->instance;

    if (likely(duty.word == (union xl_duty){.owner = me}.word))
        return true;

    __u32 *left_to = element(&xdplimit_cpu, 0);

    if (left_to && duty.owner == me)
        *left_to = duty.heir;
    return left_to && duty.heir == me && *left_to == me;
}

/* What IPsec has decrypted was judged when it came, and a reply to it would leave in the clear. */
XL_INLINE bool skip_decrypted(struct hook_context *context, struct packet *packet)
{
    return HOOK == HOOK_TC && setup.sees_decrypted &&
           !bpf_skb_get_xfrm_state((void *)context, 0, &packet->ipsec, sizeof(packet->ipsec), 0);
}

/* For the first packet of a tick, and the first after a change of policy or an `unban`. */
SUBPROGRAM int start_tick(struct packet *packet, const struct xl_policy *policy, __u64 now_ms,
                          __u32 stamp)
{
    /*
     * For each CPU. So one counts 25,000 packets a second of a crowd, after a burst of 65,536. Past
     * that it picks one in CROWD_WEIGHT at random, and counts it that many times.
     */
    static const struct {
        __u32 each_2_ms;
        __u32 burst;
    } paces[CHORES] = {
        [ASK_SOCKET_OF_REPLY] = {5, 256}, [ASK_SOCKET_OF_HANDSHAKE] = {5, 256},
        [ASK_SOCKET_OF_STRAY] = {5, 256}, [NOTE_CHALLENGED_SOURCE] = {5, 4096},
        [COUNT_NEW_SOURCE] = {50, 65536}, [FLUSH_COUNTS] = {5, 4096},
        [ADD_COUNTER] = {5, 16384},       [ASK_SOCKET_OF_OPEN] = {20, 1024},
    };
    const struct xl_sampler *sampler = element(&xdplimit_pacer, 0);

    NOT_NULL(packet && policy && sampler);

    const __u64 steps = xl_excess(now_ms / 2, packet->now_ms / 2);

    XL_LOOP
    for (__u32 chore = 0; chore < CHORES; chore++)
        packet->cpu.allowances[chore] = xl_lesser(
            packet->cpu.allowances[chore] + steps * paces[chore].each_2_ms, paces[chore].burst);
    packet->now_ms = now_ms;
    packet->stamp = stamp;
    packet->cpu.link_rules = policy->by_link[link_of(packet)];
    packet->cpu.refusers = packet->cpu.spent_guards = packet->cpu.last_cause = 0;
    packet->cpu.syns_past_bound = 0;
    packet->cpu.first_cache_line = bpf_get_smp_processor_id() * setup.geometry.cache_lines;
    weigh_samples(packet, policy, sampler);
    return packet->cpu.has_leases ? end_leases(packet, policy) : 0;
}

/* All that the verdict takes from the policy follows this one read of the generation. */
XL_INLINE const struct xl_policy *start(struct packet *packet)
{
    const __u64 generation = READ_ONCE(control.generation), now_ms = clock_now();
    const __u16 stamp = generation + READ_ONCE(control.unblocks);
    const struct xl_policy *policy = element(&xdplimit_policy, generation % XL_BANKS);

    if (policy && unlikely(packet->now_ms != now_ms || packet->stamp != stamp))
        start_tick(packet, policy, now_ms, stamp);
    if (policy && setup.is_shared)
        packet->cpu.link_rules = policy->by_link[link_of(packet)];
    packet->verdict = (struct xl_verdict){};
    packet->reserving = packet->objectors = packet->found = 0;
    return policy;
}

/* What a private limiter is told of a frame, and tells of it: see struct xl_probe. */
XL_INLINE void assume(const struct xl_probe *probe, struct packet *packet)
{
    if (probe->is_reply)
        packet->ip.traits |= IS_REPLY;
    if (probe->answers && (packet->ip.traits & OPENS_CONNECTION))
        packet->found |= IS_PROVEN | HAS_ANSWERED;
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
