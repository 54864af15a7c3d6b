/* The everyday floods, in both families, under each policy. */
#pragma once

#include "sections/speed.h"

struct speed_scene flood_scene(enum policy_id policy, enum traffic_id flood, enum xl_family family);

/* The README's table and the chart, of IPv4 under the web example. Nothing, if that did not run. */
void floods_headline(const json_t *samples);
void floods_chart(const json_t *samples, const char *path);
