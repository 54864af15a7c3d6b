/* The statement `nat64`. */
#pragma once

#include "policy/model/policy.h"
#include "policy/text/words.h"

#define NAT64_WELL_KNOWN ((struct prefix){{0x0064ff9b00000000, 0}, XL_IPV6, 96})

/* These read the words after "nat64". */
enum result nat64_add(struct policy *policy, struct words *words);
enum result nat64_remove(struct policy *policy, struct words *words);

/* Prints, after `margin`, the statements of `policy` that `other` lacks. `other` may be NULL. */
void nat64_print(const struct policy *policy, const struct policy *other, const char *margin,
                 FILE *out);

/*
 * The IPv4 address or prefix that one within a translator's prefix embeds (RFC 6052). Any other
 * comes back as it is, and so does the translator's whole prefix: bogon lists hold that, and do not
 * mean all of IPv4.
 */
struct prefix nat64_untranslate(struct prefix translator, struct prefix prefix);
