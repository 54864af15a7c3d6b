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

/* Packets a second, of the busiest source or of all. What a rule has matched, `otherwise` lacks. */
double peaks_under(struct peaks *peaks, const struct rule *rule, bool of_all);
