/* The everyday floods, under each policy. */
#pragma once

#include "sections/speed.h"

struct speed_scene flood_scene(enum policy_id policy, enum traffic_id flood, enum xl_family family);

/* The README's summary and the chart. Nothing, of what did not run. */
void floods_headline(const json_t *samples);
void floods_chart(const json_t *samples, const char *path);
