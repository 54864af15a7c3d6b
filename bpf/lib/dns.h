/* From a DNS query over UDP to the reply that says no more than "truncated" (RFC 1035, 6891). */
#pragma once

#include <linux/udp.h>

#include "lib/parse.h"

enum dns_flag {
    DNS_RESPONSE = 0x8000,
    DNS_OPCODE = 0x7800,
    DNS_AUTHORITATIVE = 0x0400,
    DNS_TRUNCATED = 0x0200,
    DNS_RECURSION_DESIRED = 0x0100,
    DNS_CHECKING_DISABLED = 0x0010,
};

/* glibc takes an empty reply with no authority for a lame server's, and does not try TCP. */
#define TRUNCATED_REPLY (DNS_RESPONSE | DNS_AUTHORITATIVE | DNS_TRUNCATED)

#define LONGEST_LABEL       63
#define LONGEST_NAME        255
#define TYPE_AND_CLASS_SIZE 4
#define MOST_ADDITIONALS    2 /* EDNS and a signature */
#define DNS_TYPE_OPT        41
#define EDNS_DNSSEC_OK      0x8000
#define EDNS_PAYLOAD_SIZE   1232

struct dns_header {
    __be16 id;
    __be16 flags;
    __be16 questions;
    __be16 answers;
    __be16 authorities;
    __be16 additionals;
};

/* The OPT record, less its options. */
struct edns {
    __u8 name;
    __be16 type;
    __be16 payload_size;
    __be16 code_and_version;
    __be16 flags;
    __be16 options_size;
} __attribute__((packed));

#define DNS_HEADERS_SIZE (sizeof(struct udphdr) + sizeof(struct dns_header))
#define LONGEST_QUESTION (LONGEST_NAME + TYPE_AND_CLASS_SIZE)
#define LONGEST_REPLY    (DNS_HEADERS_SIZE + LONGEST_QUESTION + sizeof(struct edns))
#define DNS_WORDS        (LONGEST_REPLY / 4 + 2)

/* The start of a query, and then its reply, which zeros follow to the end of a word. */
struct dns_message {
    union {
        struct {
            struct udphdr udp;
            struct dns_header header;
            __u8 body[LONGEST_QUESTION + sizeof(struct edns)];
        };
        __be32 words[DNS_WORDS];
    };
    __u32 size;
};

/* A copy, as a payload may lie outside the linear part. */
MAP(xdplimit_dns, PERCPU_ARRAY, 0, __u32, struct dns_message, 1);

/* From 1 to LONGEST_REPLY, as the verifier of 6.1 can see. */
XL_INLINE __u64 bytes_to_copy(__u64 size)
{
    __u64 last = bounded(xl_min(size, LONGEST_REPLY) - 1, LONGEST_REPLY);

    barrier_var(last);
    return last + 1;
}

XL_INLINE bool has_lone_question(const struct dns_header *header)
{
    return header->questions == bpf_htons(1) && !header->answers && !header->authorities;
}

XL_INLINE bool is_query(const struct dns_header *header)
{
    return has_lone_question(header) && !(header->flags & bpf_htons(DNS_RESPONSE | DNS_OPCODE)) &&
           bpf_ntohs(header->additionals) <= MOST_ADDITIONALS;
}

/* NULL unless it is in the linear part. */
XL_INLINE const struct dns_header *dns_header_in_place(const struct hook_context *context,
                                                       const struct headers *ip)
{
    const struct dns_header *header =
        (void *)(long)context->data + bounded(ip->transport_offset, MAX_OFFSET) + UDP_HEADER_SIZE;

    return (void *)(header + 1) <= (void *)(long)context->data_end ? header : NULL;
}

/* Tells most of what is no query with no call and no copy. */
XL_INLINE bool may_be_query(const struct hook_context *context, const struct packet *packet)
{
    const struct headers *ip = &packet->ip;
    const struct dns_header *header = dns_header_in_place(context, ip);

    return (!header || is_query(header)) && ip->protocol == IPPROTO_UDP &&
           (ip->traits & (HAS_PORTS | FIRST_FRAGMENT | LATER_FRAGMENT)) == HAS_PORTS &&
           segments_of(packet) == 1;
}

/* At TC the limiter's own replies leave by the egress program, where they must open no flow. */
XL_INLINE bool is_truncated_reply(const struct __sk_buff *skb, const struct headers *ip)
{
    if (ip->protocol != IPPROTO_UDP || !skb->ingress_ifindex)
        return false;

    const struct dns_header *header = dns_header_in_place((const void *)skb, ip);

    return header && has_lone_question(header) &&
           (bpf_ntohs(header->flags) & TRUNCATED_REPLY) == TRUNCATED_REPLY;
}

/* Returns 0 if the name is malformed. It is the first, so no compression can be right. */
SUBPROGRAM __u32 question_size(const struct dns_message *query)
{
    __u32 offset = 0;

    NOT_NULL(query);
    XL_LOOP
    for (__u32 labels = 0; labels <= LONGEST_NAME / 2 && offset < LONGEST_NAME; labels++) {
        const __u8 length = query->body[bounded(offset, LONGEST_NAME + 1)];

        if (length > LONGEST_LABEL)
            break;
        offset += 1 + length;
        if (!length)
            return offset + TYPE_AND_CLASS_SIZE;
    }
    return 0;
}

/* Returns whether the datagram is a query. If so, `message` is its reply, but for the checksum. */
SUBPROGRAM bool draft_truncated_reply(struct hook_context *context, const struct headers *ip,
                                      struct dns_message *message)
{
    NOT_NULL(ip && message);

    const __s32 size = bytes_from_transport(ip);

    if (size <= (__s32)DNS_HEADERS_SIZE ||
        !load_bytes(context, ip->transport_offset, message, bytes_to_copy(size)) ||
        bpf_ntohs(message->udp.len) != size || !is_query(&message->header))
        return false;

    const __u64 question = bounded(question_size(message), LONGEST_QUESTION + 1);
    struct dns_header *header = &message->header;
    struct edns *edns = (void *)message->body + question;

    message->size = DNS_HEADERS_SIZE + question;
    if (!question || message->size + (header->additionals ? sizeof(*edns) : 0) > (__u32)size)
        return false;

    const bool has_edns =
        header->additionals && !edns->name && edns->type == bpf_htons(DNS_TYPE_OPT);
    const __be16 edns_flags = edns->flags & bpf_htons(EDNS_DNSSEC_OK);

    __builtin_memset(edns, 0, sizeof(*edns) + sizeof(__be32));
    if (has_edns) {
        edns->type = bpf_htons(DNS_TYPE_OPT);
        edns->payload_size = bpf_htons(EDNS_PAYLOAD_SIZE);
        edns->flags = edns_flags;
        message->size += sizeof(*edns);
    }
    header->additionals = bpf_htons(has_edns);
    header->flags &= bpf_htons(DNS_RECURSION_DESIRED | DNS_CHECKING_DISABLED);
    header->flags |= bpf_htons(TRUNCATED_REPLY);
    message->udp = (struct udphdr){.source = bpf_htons(ip->port),
                                   .dest = bpf_htons(ip->source_port),
                                   .len = bpf_htons(message->size)};
    return true;
}
