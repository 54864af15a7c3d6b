/* The most that calm traffic has come to, as far as its sample tells. */
#pragma once

#include "suggest/marks.h"

/* Zeroed, it has seen nothing. */
struct peaks {
    struct observations calm; /* with no replies, at the highest rate of its stream */
    double unsolicited;
};

struct peaks peaks_read(const struct limiter *limiter);
void peaks_free(struct peaks *peaks);

/* Marks the TCP ports with open connections, and the protocols but TCP, UDP and ICMP. */
void peaks_add_services(const struct peaks *peaks, bool tcp[XL_PORTS],
                        bool protocols[PROTOCOL_COUNT]);

/* Packets a second, of the rule's busiest key. What a rule has matched, `otherwise` lacks. */
double peaks_under(struct peaks *peaks, const struct rule *rule);

/* Whether calm traffic comes unasked to this UDP port. */
bool peaks_show_udp_service(const struct peaks *peaks, uint16_t port);
