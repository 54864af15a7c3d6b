/* The floods of forged sources that the behaviour and churn sections share. */
#pragma once

#include "contender.h"
#include "lab/flood.h"

enum forged_id {
    FORGED_ONCE,
    FORGED_TWICE,
    FORGED_IPV6,
    FORGED_EPHEMERAL,
    FORGED_FLOODS,
};

extern const struct label forged_labels[FORGED_FLOODS];

const struct label *forged_label(size_t flood);

/* On both CPUs, as fast as they can send. */
struct traffic forged_traffic(size_t flood);
