/* Reading an interface's TC filters through netlink. libbpf can ask only for one that it knows. */
#pragma once

#include "kernel/attach/tc.h"

/* Whether the interface has a qdisc that takes filters in this direction. */
enum result tc_filters_possible(struct tc_hook hook, bool *possible);

/* Those of chain 0, where each packet starts, in the order in which they run. */
enum result tc_filters_append(struct tc_hook hook, struct tc_entries *entries);
