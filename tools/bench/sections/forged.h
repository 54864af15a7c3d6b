/* The floods of forged sources that the behaviour and churn sections share. */
#pragma once

#include "rig/flood.h"
#include "section.h"

enum forged_id {
    FORGED_ONCE,
    FORGED_TWICE,
    FORGED_IPV6,
    FORGED_EPHEMERAL,
    FORGED_FLOODS,
};

const char *forged_title(size_t flood);

/* Under one rule. The name is SECTION/FLOOD. */
struct scene forged_scene(const char *section, size_t flood, unsigned packets, enum period period);
void forged_prepare(size_t flood);

/* On both CPUs, as fast as they can send. */
struct traffic forged_traffic(size_t flood);
