/* The entry points at TC. TC_ACT_UNSPEC hands the packet to the next program or filter. */
#define HOOK HOOK_TC

#include <linux/pkt_cls.h>

#include "egress.h"
#include "ingress.h"

SEC("tc")
int xdplimit_tc(struct __sk_buff *context)
{
    const enum xdp_action action = handle(context);

    if (action == XDP_TX)
        return (int)bpf_redirect(context->ifindex, 0);
    return action == XDP_PASS ? TC_ACT_UNSPEC : TC_ACT_SHOT;
}

/* Runs beside the ingress program of any mode. It only looks. */
SEC("tc")
int xdplimit_out(struct __sk_buff *context)
{
    learn_from(context);
    return TC_ACT_UNSPEC;
}
