/* The floods of forged sources that the behaviour and churn sections share. */
#pragma once

#include "contender.h"
#include "lab/flood.h"
#include "section.h"

enum forged_id {
    FORGED_ONCE,
    FORGED_TWICE,
    FORGED_IPV6,
    FORGED_EPHEMERAL,
    FORGED_FLOODS,
};

extern const struct label forged_labels[FORGED_FLOODS];

const struct label *forged_label(size_t flood);

/* Installs the contender, and has `run` send the trial's flood at it. */
enum result forged_measure(const struct trial *trial, struct limit limit,
                           enum result (*run)(const struct trial *, const struct traffic *));
