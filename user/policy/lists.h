/* The lists of a policy, kept in one order so that equal policies are laid out alike. */
#pragma once

#include "policy/policy.h"

/* What tells one list from another. */
struct list_key {
    enum list_kind kind;
    const char *tier; /* "" unless a tier */
    const char *path; /* NULL for typed entries */
};

struct list_key list_key_of(const struct list *list);
const char *list_kind_name(enum list_kind kind);

/* Whether `list` has the kind and tier of `key`, whatever its path. */
bool list_belongs(const struct list *list, struct list_key key);

struct list *lists_find(const struct policy *policy, struct list_key key);

/* Finds the list, or adds it empty. The pointer lasts until the lists next change. */
enum result lists_open(struct policy *policy, struct list_key key, struct list **list);

/* The same for the keys that the file at `path` gives a tier. */
struct key_list *key_lists_find(const struct policy *policy, const char *tier, const char *path);
enum result key_lists_open(struct policy *policy, const char *tier, const char *path,
                           struct key_list **list);

/* Restores what both kinds of list promise: sorts the entries, and drops lists that have none. */
void lists_settle(struct policy *policy);

/* With addresses, keys or both. */
bool policy_has_tier(const struct policy *policy, const char *name);
bool tier_has_addresses(const struct policy *policy, const char *name);

/* In lists, key files and rules. */
size_t policy_entry_count(const struct policy *policy);
