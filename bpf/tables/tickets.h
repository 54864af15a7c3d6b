/*
 * An answer to a challenge earns a ticket for one SYN. A used ticket is kept apart for longer, so
 * that neither the answer nor the SYN counts again if it is replayed.
 */
#pragma once

#include "lib/parse.h"
#include "tables/regulars.h"

#define USED_TICKET 1

/* A NAT may change a SYN's port when it is sent again, but not its sequence number. */
XL_INLINE __u64 ticket_hash(const struct packet *packet, __be32 sequence)
{
    return hash_of(packet->source.high, packet->source.low ^ sequence, IPPROTO_TCP);
}

SUBPROGRAM int put_ticket(const struct packet *packet, __u64 hash, __u32 lifetime)
{
    struct xl_flow_bucket *bucket = bucket_in(&xdplimit_tickets, hash);

    if (packet && bucket)
        xl_flow_put(bucket,
                    (union xl_flow){.fingerprint = hash, .end = flow_time(packet) + lifetime});
    return 0;
}

/* A used one stays so while its victim goes on answering a forger with one sequence number. */
XL_INLINE void give_ticket(const struct packet *packet, __be32 sequence)
{
    const __u64 hash = ticket_hash(packet, sequence);

    if (find_in(&xdplimit_tickets, packet, hash ^ USED_TICKET))
        put_ticket(packet, hash ^ USED_TICKET, XL_FLOW_PROVEN);
    else
        put_ticket(packet, hash, XL_FLOW_TICKET);
}

/* For a SYN that has been admitted. */
SUBPROGRAM int use_ticket(const struct packet *packet)
{
    NOT_NULL(packet);

    const __u64 hash = ticket_hash(packet, packet->ip.sequence);
    union xl_flow *ticket = find_in(&xdplimit_tickets, packet, hash);

    if (ticket)
        WRITE_ONCE(ticket->word, 0);
    return put_ticket(packet, hash ^ USED_TICKET, XL_FLOW_PROVEN);
}
