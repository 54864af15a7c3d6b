/*
 * The sources that hosts on a link use before they have an address, or beside it: 0.0.0.0 for DHCP,
 * :: for duplicate address detection and MLD, and fe80::/10 for discovery and DHCPv6. No router
 * forwards them, yet lists of bogons hold them all.
 */
#pragma once

#include "policy/text/address.h"

/* Whether a typed entry holds nothing else, or is a whole family: neither comes from a bogon list.
 */
bool denies_link_on_purpose(struct range range);

/* Whether append_sparing_link() would change it. */
bool covers_link_source(struct range range);

/* Appends what is left of `range` without them. A few link-local hosts are no link, and stay. */
void append_sparing_link(struct ranges *out, struct range range);
