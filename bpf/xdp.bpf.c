/* The entry point at XDP. */
#define HOOK HOOK_XDP

#include "ingress.h"

SEC("xdp.frags")
int xdplimit_xdp(struct xdp_md *context)
{
    const enum action action = handle(context);

    return action == ACTION_PASS ? XDP_PASS : (action == ACTION_DROP ? XDP_DROP : XDP_TX);
}
