/* What it costs to answer a forged SYN: the last scene of the survival section. */
#pragma once

#include "section.h"

struct scene challenge_scene(void);
void challenge_measure(const struct trial *trial);
void challenge_report(const json_t *samples);
