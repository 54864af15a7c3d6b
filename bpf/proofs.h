/* What sources have proved by handshakes and by challenges. The table of flows holds it. */
#pragma once

#include "filter.h"
#include "flows.h"

/* A proof is written again when this many flow times of it are gone. */
#define PROOF_RENEWAL 4

XL_INLINE const void *proof_line(const struct packet *packet)
{
    return packet->checked & IS_PROVEN ? NULL : flow_bucket(filter_hash(packet), XL_FLOW_PROOF);
}

XL_INLINE bool is_proven(struct packet *packet)
{
    return ONCE(packet, IS_PROVEN, find_flow(packet, filter_hash(packet), XL_FLOW_PROOF));
}

/* Seniority can be forged, so it is no proof. It stands beside one, to be read with the same miss.
 */
XL_INLINE __u64 senior_hash(const struct packet *packet)
{
    return filter_hash(packet) ^ 1;
}

XL_INLINE bool is_senior(struct packet *packet)
{
    return ONCE(packet, IS_SENIOR, find_flow(packet, senior_hash(packet), XL_FLOW_PROOF));
}

SUBPROGRAM int put_proof(const struct packet *packet, __u64 hash, __u32 lifetime)
{
    struct xl_control *control = element(&xdplimit_ctl, 0);

    if (!packet || !control)
        return 0;

    const __u64 end_ms = (flow_time(packet) + 1ULL + lifetime) << XL_FLOW_TIME_SHIFT;
    const union xl_flow *proof = find_flow(packet, hash, XL_FLOW_PROOF);

    if (proof && proof->end > flow_time(packet) + lifetime - PROOF_RENEWAL)
        return 0;
    if (control->proofs_end_ms < end_ms)
        WRITE_ONCE(control->proofs_end_ms, end_ms);
    return put_flow(packet, hash, XL_FLOW_PROOF, lifetime);
}

XL_INLINE void prove_source(const struct packet *packet)
{
    put_proof(packet, filter_hash(packet), XL_FLOW_PROVEN);
}

/* One answer is for one SYN. A NAT may change its port when it is sent again, but not this. */
XL_INLINE __u64 ticket_hash(const struct packet *packet, __be32 sequence)
{
    return hash_of(packet->source.high, packet->source.low ^ sequence, IPPROTO_TCP);
}

/* A ticket is closed once its SYN has been admitted. */
XL_INLINE union xl_flow *find_ticket(const struct packet *packet, __be32 sequence)
{
    return find_flow(packet, ticket_hash(packet, sequence), XL_FLOW_PROOF);
}

XL_INLINE bool has_answered(struct packet *packet)
{
    return ONCE(packet, HAS_ANSWERED, ({
                    const union xl_flow *ticket =
                        is_proven(packet) ? find_ticket(packet, packet->ip.sequence) : NULL;

                    ticket && !ticket->closed_by;
                }));
}

/* It is kept, so that neither the answer nor the SYN counts again if replayed. */
XL_INLINE void keep_as_used(const struct packet *packet, union xl_flow *ticket)
{
    const union xl_flow used = {.fingerprint = ticket->fingerprint,
                                .closed_by = XL_BOTH_SIDES,
                                .end = flow_time(packet) + XL_FLOW_PROVEN};

    WRITE_ONCE(ticket->word, used.word);
}

XL_INLINE void use_ticket(const struct packet *packet)
{
    union xl_flow *ticket = find_ticket(packet, packet->ip.sequence);

    if (ticket)
        keep_as_used(packet, ticket);
}

/* A used one stays so while its victim goes on answering a forger with one sequence number. */
XL_INLINE void give_ticket(const struct packet *packet, __be32 sequence)
{
    union xl_flow *ticket = find_ticket(packet, sequence);

    if (!ticket)
        put_flow(packet, ticket_hash(packet, sequence), XL_FLOW_PROOF, XL_FLOW_TICKET);
    else if (ticket->closed_by)
        keep_as_used(packet, ticket);
}

XL_INLINE __u64 syn_hash(const struct headers *ip)
{
    return hash_of(ip->source.high, ip->source.low ^ ip->sequence,
                   (__u32)ip->source_port << 16 | ip->port);
}

/* Whether this very SYN has been turned away before. From now on it has. */
XL_INLINE bool is_retransmitted(struct packet *packet)
{
    return ONCE(packet, IS_RETRANSMITTED, !is_first_sighting(packet, syn_hash(&packet->ip)));
}
