/*
 * NAT for the lab's inner host at TC, as Cilium does it for pods: behind the limiter's programs in
 * both directions. It keeps a UDP port, and changes a TCP port.
 */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/pkt_cls.h>
#include <stdbool.h>
#include <stddef.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define HOST_ADDRESS 0xc6336401 /* SERVER4 */
#define POD_ADDRESS  0xc6336482 /* INNER4 */
#define PORT_CHANGE  1

#define TRANSPORT_OFFSET    (ETH_HLEN + sizeof(struct iphdr))
#define TCP_CHECKSUM_OFFSET 16
#define UDP_CHECKSUM_OFFSET 6

static __always_inline int translate(struct __sk_buff *skb, bool is_leaving)
{
    const __be32 from = bpf_htonl(is_leaving ? POD_ADDRESS : HOST_ADDRESS);
    const __be32 to = bpf_htonl(is_leaving ? HOST_ADDRESS : POD_ADDRESS);
    const __u32 port_offset = TRANSPORT_OFFSET + (is_leaving ? 0 : sizeof(__be16));
    struct iphdr ip;
    __be16 port;

    if (skb->protocol != bpf_htons(ETH_P_IP) ||
        bpf_skb_load_bytes(skb, ETH_HLEN, &ip, sizeof(ip)) ||
        bpf_skb_load_bytes(skb, port_offset, &port, sizeof(port)) ||
        (is_leaving ? ip.saddr : ip.daddr) != from ||
        (ip.protocol != IPPROTO_TCP && ip.protocol != IPPROTO_UDP))
        return TC_ACT_OK;

    const bool is_tcp = ip.protocol == IPPROTO_TCP;
    const __be16 new_port = is_tcp ? port ^ bpf_htons(PORT_CHANGE) : port;
    const __u32 checksum = TRANSPORT_OFFSET + (is_tcp ? TCP_CHECKSUM_OFFSET : UDP_CHECKSUM_OFFSET);
    const __u32 address =
        is_leaving ? offsetof(struct iphdr, saddr) : offsetof(struct iphdr, daddr);

    bpf_l4_csum_replace(skb, checksum, from, to, BPF_F_PSEUDO_HDR | sizeof(to));
    bpf_l4_csum_replace(skb, checksum, port, new_port, sizeof(port));
    bpf_l3_csum_replace(skb, ETH_HLEN + offsetof(struct iphdr, check), from, to, sizeof(to));
    bpf_skb_store_bytes(skb, ETH_HLEN + address, &to, sizeof(to), 0);
    bpf_skb_store_bytes(skb, port_offset, &new_port, sizeof(new_port), 0);
    return TC_ACT_OK;
}

SEC("egress")
int to_wire(struct __sk_buff *skb)
{
    return translate(skb, true);
}

SEC("ingress")
int from_wire(struct __sk_buff *skb)
{
    return translate(skb, false);
}
