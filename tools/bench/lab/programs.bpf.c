/* The lab's relay, and the two floors that no limiter can beat. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

__u32 wire_ifindex;

SEC("xdp")
int relay(void *context __attribute__((unused)))
{
    return (int)bpf_redirect(wire_ifindex, 0);
}

SEC("xdp")
int bare_drop(void *context __attribute__((unused)))
{
    return XDP_DROP;
}

SEC("xdp")
int bare_pass(void *context __attribute__((unused)))
{
    return XDP_PASS;
}
