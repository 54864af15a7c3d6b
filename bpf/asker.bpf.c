/* The entry point for requests. */
#define FOR_REQUESTS 1

#include "requests.h"

/* Never attached: `serve` runs it once for each question. */
SEC("xdp")
int xdplimit_ask(struct xdp_md *context)
{
    struct xl_exchange *exchange = (void *)(long)context->data;
    const struct xl_control *control = element(&xdplimit_ctl, 0);
    struct xl_stats *stats = element(&xdplimit_stats, 0);

    if ((void *)(exchange + 1) > (void *)(long)context->data_end || !control || !stats)
        return XDP_ABORTED;

    const struct xl_ask *ask = &exchange->ask;
    const __u64 generation = READ_ONCE(control->generation);
    const struct xl_policy *policy = element(&xdplimit_policy, generation % XL_BANKS);
    const struct packet request = {
        .source = ask->source,
        .api_key = ask->api_key,
        .now_ms = clock_now(control),
        .segments = 1,
        .family = ask->family,
        .traits = ask->has_key ? HAS_API_KEY : 0,
    };
    struct hearing hearing = {context, HOOK_XDP, control, policy, &request, stats, NULL};
    struct verdict verdict = {};

    if (!policy)
        return XDP_ABORTED;
    exchange->answer.stale = generation != ask->generation;
    if (generation == ask->generation)
        answer(&hearing, ask, &verdict);
    exchange->answer.now_ms = request.now_ms;
    exchange->answer.rules = verdict.rules;
    exchange->answer.refuser = verdict.refuser;
    exchange->answer.reason = verdict.reason;
    return XDP_PASS;
}
