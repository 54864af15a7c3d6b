/* What the figures were taken on. */
#pragma once

#include "options.h"
#include "util/error.h"

/* One line of Markdown, which the caller frees. */
enum result machine_describe(const struct options *options, char **description);
