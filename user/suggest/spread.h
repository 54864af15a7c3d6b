/* How a kind of traffic is spread over its sources. */
#pragma once

#include "suggest/marks.h"

struct spread {
    size_t flood_keys;
    double flood_known;  /* from keys that calm traffic has too */
    double busiest_calm; /* the rate of one key */
    double flood_over;   /* what the flood's keys send beyond the limit */
    double calm_over;    /* the calm traffic of those keys */
};

/* With keys of these lengths, and against a limit for each. */
struct spread spread_of(const struct scope *scope, const uint8_t lengths[XL_FAMILIES],
                        double limit);

/* Whether it has flows that go on, as clients' do. Forged packets each make a new one. */
bool has_lasting_flows(struct subset subset);
