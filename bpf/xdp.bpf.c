/* The entry point at XDP. */
#define HOOK HOOK_XDP

#include "ingress.h"

SEC("xdp.frags")
int xdplimit_xdp(struct xdp_md *context)
{
    return handle(context);
}
