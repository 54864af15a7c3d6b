#include "sections/forged.h"

#include "lab/sink.h"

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

/* On both CPUs, as fast as they can send. */
static struct traffic forged_traffic(size_t flood)
{
    return (struct traffic){
        .pool = POOL_FLOOD,
        .twice = flood == FORGED_TWICE,
        .ipv6 = flood == FORGED_IPV6,
        .ephemeral = flood == FORGED_EPHEMERAL,
        .two_cpus = true,
    };
}

enum result forged_measure(const struct trial *trial, struct limit limit,
                           enum result (*run)(const struct trial *, const struct traffic *))
{
    const struct traffic traffic = forged_traffic(trial->scene);

    TRY(sink_install());
    TRY(contender_install(trial->contender, trial->lab, limit, traffic.ipv6, trial->sample));
    TRY(run(trial, &traffic));
    return contender_remove(trial->contender, traffic.ipv6);
}
