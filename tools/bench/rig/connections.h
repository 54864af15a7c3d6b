/* TCP connections that a limiter has seen open, though no socket has them. */
#pragma once

#include "rig/flood.h"

/* Plays both sides of a handshake for each source of the traffic. Call it before flood_prepare().
 */
void connections_open(const struct traffic *traffic);
