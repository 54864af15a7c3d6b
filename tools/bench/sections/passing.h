#pragma once

#include "results.h"

/* For the README: passing traffic at its worst, at each hook. */
void passing_headline(const json_t *samples);
