/* One entry of a list, in the ways that publishers spell it. */
#pragma once

#include "policy/text/address.h"

enum entry_kind {
    ENTRY_NONE,
    ENTRY_BROKEN, /* meant as one; the error message says what is wrong */
    ENTRY_ADDRESS,
    ENTRY_BLOCK, /* a prefix or a range */
};

/* What the field beside an address can add to it. */
enum extent {
    EXTENT_NONE,
    EXTENT_LAST,     /* 192.0.2.255 */
    EXTENT_LENGTH,   /* 24 or 255.255.255.0 */
    EXTENT_WILDCARD, /* 0.0.0.255 */
    EXTENT_COUNT,    /* 256; for IPv6 a length, as the registries have it */
};

/* Beyond range_parse(), takes a port, a netmask, and octets that are padded with zeros. */
enum entry_kind entry_read(const char *word, struct range *range);

/* Widens a single address by `text`. Fails, and leaves it, if `text` is no such extent. */
enum result entry_extend(struct range *range, enum extent extent, const char *text);

/* Whether a range starts and ends as a block of four addresses or more does. */
bool range_is_round(struct range range);

/* Whether it is made of whole /24s or /64s. */
bool range_is_wide(struct range range);

/* What the name of a column or JSON field says that it holds. */
bool names_first_address(const char *heading);
bool names_last_address(const char *heading);
bool names_length(const char *heading);

/* Appends, unless the list is full. */
enum result list_append(struct ranges *out, struct range range);
