/* The lab's relay, and the floors that no limiter can beat. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

/* As many as the default table has sources. */
#define LINES 262144

struct line {
    __u64 word[8];
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE); /* starts each value on a cache line */
    __type(key, __u32);
    __type(value, struct line);
    __uint(max_entries, LINES);
} lines SEC(".maps");

__u32 wire_ifindex;

SEC("xdp")
int relay(void *context __attribute__((unused)))
{
    return (int)bpf_redirect(wire_ifindex, 0);
}

/* Only visitors have addresses in 100/8 and 192/8. What goes to any other is lost, as if forged. */
SEC("xdp")
int sort_answers(struct xdp_md *context)
{
    const struct ethhdr *ethernet = (void *)(long)context->data;
    const struct iphdr *ip = (const void *)(ethernet + 1);

    if ((const void *)(ip + 1) > (void *)(long)context->data_end ||
        ethernet->h_proto != bpf_htons(ETH_P_IP))
        return XDP_DROP;

    const __u8 network = bpf_ntohl(ip->daddr) >> 24;

    return network == 100 || network == 192 ? XDP_PASS : XDP_DROP;
}

SEC("xdp")
int bare_tx(void *context __attribute__((unused)))
{
    return XDP_TX;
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

/* The least that telling a first packet from a retry takes: it passes an IPv4 source's second. */
SEC("xdp")
int bare_lookup(struct xdp_md *context)
{
    const struct iphdr *ip = (void *)(long)context->data + ETH_HLEN;

    if ((const void *)(ip + 1) > (void *)(long)context->data_end)
        return XDP_DROP;

    const __u32 index = (ip->saddr * 0x9e3779b97f4a7c15ULL >> 32) % LINES;
    struct line *line = bpf_map_lookup_elem(&lines, &index);

    if (!line || line->word[0] == ip->saddr)
        return XDP_PASS;
    line->word[0] = ip->saddr;
    return XDP_DROP;
}
