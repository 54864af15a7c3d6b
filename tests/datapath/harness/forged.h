/* Sources that have never sent before, and floods of them. */
#pragma once

#include "rig.h"

/* Of each family in turn. Each test is a process of its own, and no source comes twice in it. */
struct prefix new_source(void);

/* To UDP port 53. Returns how many pass. */
unsigned flood(struct rig *rig, unsigned duration_ms, unsigned sources_a_ms);

/* Floods at one instant until the newcomers guard refuses. */
void exhaust_guard(struct rig *rig);
