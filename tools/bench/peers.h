/* xdplimit beside another build of it, or beside any XDP object. */
#pragma once

#include "options.h"
#include "results.h"

/* The peers that the options give, to run beside those of `set` that they are compared with. */
unsigned peers_beside(unsigned set, const struct options *options);

/* Of all sections' results. Prints nothing if no peer ran. */
void peers_report(const json_t *results);
