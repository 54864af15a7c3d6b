/* API keys, which are known only by their digests and labels. */
#pragma once

#include "policy/policy.h"

/* BLAKE2b in 16 bytes, unkeyed and big-endian, so that every server derives the same. */
struct xl_address key_digest(const char *key, size_t length);

/*
 * A label that is too long or not printable is mended, and ends in '~' and a digest of the whole,
 * so that labels which differ stay different. `comment` is what a '#' cut from it.
 */
void key_label_set(struct api_key *key, const char *label, const char *comment);

/* A label that keys share only because different comments were cut from it, or NULL. */
const char *label_merged_by_comment(const struct key_list lists[], size_t count);

/* NULL if the list lacks it. */
const struct api_key *key_list_find(const struct key_list *list, struct xl_address digest);

/* The first label that any list gives a key, or NULL. */
const char *key_label(const struct policy *policy, struct xl_address digest);

/* Stands for the customer with this label, on every server. No key has the same digest. */
struct xl_address label_digest(const char *label);

/* Whose key it is. A key with no label is a customer of its own. */
struct xl_address customer_digest(const struct policy *policy, struct xl_address key);

/* Whether it is the digest of a key in a tier, or of such a key's customer. */
bool digest_is_listed(const struct policy *policy, struct xl_address digest);

/* The label of a key or of a customer, else "key:" and 16 hex digits. Returns `text`. */
const char *key_name(const struct policy *policy, struct xl_address digest,
                     char text[KEY_LABEL_SIZE]);

/* Sorted, each once. */
struct digests {
    struct xl_address *items;
    size_t count;
};

/* The keys with a label, or the one with a name like key:0123456789abcdef. */
struct digests keys_named(const struct policy *policy, const char *name);

/* One, unless lists give the keys different labels. */
struct digests customers_of(const struct policy *policy, const struct digests *keys);

bool digests_hold(const struct digests *digests, struct xl_address digest);
void digests_free(struct digests *digests);

/* Frees the keys, and leaves the tier and the path. */
void key_list_clear(struct key_list *list);
