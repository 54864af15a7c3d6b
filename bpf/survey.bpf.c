/* How user space has connections counted, and asks about them: see struct xl_survey. */
#define HOOK HOOK_XDP

#include "stages/bans.h"
#include "stages/classify.h"
#include "stages/open_connections.h"

/* It is matched as a bare ACK of it would be. Returns whether any ban or rule can touch it. */
XL_INLINE bool match_connection(struct xdp_md *context, struct packet *packet,
                                const struct xl_policy *policy, const struct xl_tuple *tuple)
{
    packet->ip = (struct headers){.traits = HAS_PORTS, .tcp_flags = TCP_ACK};
    packet->cpu.link_rules = policy->by_link[tuple->link];
    packet->caps = packet->found = 0;
    read_tuple(&packet->ip, tuple);
    set_client(packet, policy, &packet->ip.source, packet->ip.family);
    return classify(context, packet, policy);
}

/* Never attached: user space runs it once for each question. XDP_DROP stands for yes. */
SEC("xdp")
int xdplimit_survey(struct xdp_md *context)
{
    struct packet *packet = element(&xdplimit_packet, 0);
    const struct xl_policy *policy =
        element(&xdplimit_policy, READ_ONCE(control.generation) % XL_BANKS);
    struct xl_survey survey;

    if (!packet || !policy || !load_bytes(context, 0, &survey, sizeof(survey)))
        return XDP_ABORTED;
    packet->now_ms = clock_now();
    if (survey.kind == XL_SURVEY_REVIEW) {
        packet->cpu.allowances[ASK_SOCKET_OF_OPEN] = ~0U;
        review_sets(context, packet, (__u64)survey.batch * XL_REVIEW_BATCH, OPEN_SETS);
        review_resets(context, packet);
        return XDP_PASS;
    }

    const bool is_judged = match_connection(context, packet, policy, &survey.tuple);

    /* With no rule, only the bans on everything are left. */
    packet->verdict.rules = 0;
    if (survey.kind == XL_SURVEY_IS_BANNED)
        return is_judged && !check_bans(packet, policy) ? XDP_DROP : XDP_PASS;

    const __u64 hash = incoming_hash(&packet->ip);
    const __u32 slot = find_word(hash, XL_OPEN_CONNECTIONS);

    if (!packet->caps)
        end_connection(packet, slot, hash);
    else if (survey.kind == XL_SURVEY_COUNT || slot != XL_NO_SLOT)
        set_watch(packet, hash, count_connection(context, packet, policy, survey.tuple.link));
    return XDP_PASS;
}
