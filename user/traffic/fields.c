#include "traffic/fields.h"

#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>

static void read_transport(const struct xl_sample *sample, struct fields *fields)
{
    const size_t flags_at = sample->transport + offsetof(struct tcphdr, th_flags);

    if (sample->marks & XL_SAMPLE_HAS_PORTS) {
        fields->numbers[FIELD_PORT] = sample->port;
        fields->numbers[FIELD_SOURCE_PORT] = sample->source_port;
    } else if (sample->transport && sample->transport < sample->end) {
        fields->numbers[FIELD_ICMP_TYPE] = sample->bytes[sample->transport];
    }
    if (sample->protocol == IPPROTO_TCP && sample->transport && flags_at < sample->end)
        fields->numbers[FIELD_FLAGS] = sample->bytes[flags_at];
}

struct fields fields_of(const struct xl_sample *sample)
{
    const uint8_t *ip = sample->bytes + XL_SAMPLE_NETWORK;
    const bool is_ipv4 = (ip[-2] << 8 | ip[-1]) == ETH_P_IP;
    struct fields fields = {.is_ip = sample->end > XL_SAMPLE_NETWORK};

    for (enum number_field field = 0; field < NUMBER_FIELDS; field++)
        fields.numbers[field] = field == FIELD_LENGTH ? sample->length : FIELD_ABSENT;
    if (!fields.is_ip)
        return fields;
    if (is_ipv4) {
        fields.source = prefix_from_bytes(XL_IPV4, ip + offsetof(struct ip, ip_src));
        fields.destination = prefix_from_bytes(XL_IPV4, ip + offsetof(struct ip, ip_dst));
        fields.numbers[FIELD_TTL] = ip[offsetof(struct ip, ip_ttl)];
    } else {
        fields.source = prefix_from_bytes(XL_IPV6, ip + offsetof(struct ip6_hdr, ip6_src));
        fields.destination = prefix_from_bytes(XL_IPV6, ip + offsetof(struct ip6_hdr, ip6_dst));
        fields.numbers[FIELD_TTL] = ip[offsetof(struct ip6_hdr, ip6_hlim)];
    }
    fields.numbers[FIELD_PROTOCOL] = sample->protocol;
    read_transport(sample, &fields);
    return fields;
}

const char *protocol_name(int32_t protocol)
{
    if (protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6)
        return "icmp";
    return protocol == IPPROTO_TCP ? "tcp" : (protocol == IPPROTO_UDP ? "udp" : NULL);
}
