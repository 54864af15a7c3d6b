#include "sections/forged.h"

const struct label forged_labels[FORGED_FLOODS] = {
    [FORGED_ONCE] = {"forged", "Every source new"},
    [FORGED_TWICE] = {"forged-twice", "Each source twice"},
    [FORGED_IPV6] = {"forged-ipv6", "IPv6, through a /32"},
    [FORGED_EPHEMERAL] = {"forged-port", "At an ephemeral port"},
};

const struct label *forged_label(size_t flood)
{
    return &forged_labels[flood];
}

struct traffic forged_traffic(size_t flood)
{
    return (struct traffic){
        .pool = POOL_FLOOD,
        .twice = flood == FORGED_TWICE,
        .ipv6 = flood == FORGED_IPV6,
        .ephemeral = flood == FORGED_EPHEMERAL,
        .two_cpus = true,
    };
}
