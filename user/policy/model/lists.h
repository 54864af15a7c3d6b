/* The lists of a policy, kept in one order so that equal policies are laid out alike. */
#pragma once

#include "policy/model/policy.h"
#include "policy/text/address.h"

/* What tells one list from another. */
struct list_key {
    enum list_kind kind;
    const char *tier; /* "" unless a tier */
    const char *path; /* NULL for typed entries */
    const char *selection;
};

struct list_key list_key_of(const struct list *list);
struct list_key key_list_key_of(const struct key_list *list);
const char *list_kind_name(enum list_kind kind);

/* Whether `list` has the kind and tier of `key`, whatever its path. */
bool list_belongs(const struct list *list, struct list_key key);

struct list *lists_find(const struct policy *policy, struct list_key key);

/* Finds the list, or adds it empty. The pointer lasts until the lists next change. */
enum result lists_open(struct policy *policy, struct list_key key, struct list **list);

/* The same for the keys that a file gives a tier. */
struct key_list *key_lists_find(const struct policy *policy, struct list_key key);
enum result key_lists_open(struct policy *policy, struct list_key key, struct key_list **list);

/* These drop the lists of the key's kind and tier. A path or a selection that is NULL means any. */
void lists_drop(struct policy *policy, struct list_key key);
void key_lists_drop(struct policy *policy, struct list_key key);

/* Restores what lists promise: sorts the entries, and drops lists that have none. */
void lists_settle(struct policy *policy);

/* With addresses, keys or both. */
bool policy_has_tier(const struct policy *policy, const char *name);
bool tier_has_addresses(const struct policy *policy, const char *name);

/* Whether it was read in part, and left entries or keys in its document. */
bool policy_has_unread(const struct policy *policy);

/* In lists, key files and rules. */
size_t policy_entry_count(const struct policy *policy);

/*
 * The sources that hosts on a link use before they have an address, or beside it: 0.0.0.0 for DHCP,
 * :: for duplicate address detection and MLD, and fe80::/10 for discovery and DHCPv6. No router
 * forwards them, yet lists of bogons hold them all.
 */

/* Whether a typed entry holds nothing else, or is a whole family: neither comes from a bogon list.
 */
bool denies_link_on_purpose(struct range range);

/* Whether append_sparing_link() would change it. */
bool covers_link_source(struct range range);

/* Appends what is left of `range` without them. A few link-local hosts are no link, and stay. */
void append_sparing_link(struct ranges *out, struct range range);
