#pragma once

#include "options.h"

/* One paragraph: the processor, the kernel, the limiters and the rounds. Call it in a lab. */
const char *machine_describe(const struct options *options);
