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

/* The first label that any list gives it, else "key:" and 16 hex digits. Returns `text`. */
const char *key_name(const struct policy *policy, struct xl_address digest,
                     char text[KEY_LABEL_SIZE]);

/* Frees the keys, and leaves the tier and the path. */
void key_list_clear(struct key_list *list);
