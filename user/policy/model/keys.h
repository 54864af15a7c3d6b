/* API keys, which are known only by their digests and labels, and the names of subjects. */
#pragma once

#include "policy/model/policy.h"

/* BLAKE2b in 16 bytes, unkeyed and big-endian, so that every server derives the same. */
struct xl_address key_digest(const char *key, size_t length);

/*
 * A label that is too long or not printable is mended, and ends in '~' and a digest of the whole,
 * so that labels which differ stay different. Mending it again changes nothing.
 */
void label_mend(char mended[KEY_LABEL_SIZE], const char *label);

/* `comment` is what a '#' cut from the label. */
void key_label_set(struct api_key *key, const char *label, const char *comment);

/* `amounts` has one for each of the list's `amount_rules`. */
void key_list_add(struct key_list *list, struct api_key key, const struct key_amount *amounts);
const struct key_amount *key_amounts(const struct key_list *list, const struct api_key *key);

/* Both lists have the same selection, and `to` is empty. */
void key_list_copy(struct key_list *to, const struct key_list *from);

/* The N that a list gives one of its keys under a rule, or NO_AMOUNT. */
uint64_t key_amount_under(const struct key_list *list, const struct api_key *key,
                          const struct rule *rule);

/* Whether any list has a column of amounts for the rule with this name. */
bool policy_has_amounts(const struct policy *policy, const char *rule);

/* A label that keys share only because different comments were cut from it, or NULL. */
const char *label_merged_by_comment(const struct key_list lists[], size_t count);

/*
 * Speeds up the search of a list that is whole. Digests are spread evenly, so it notes where the
 * keys start of each of as many ranges as there are keys.
 */
void key_list_index(struct key_list *list);

/* Has a search's cache misses begin: the first, and once that has arrived, the second. */
void key_list_prefetch_start(const struct key_list *list, struct xl_address digest);
void key_list_prefetch_keys(const struct key_list *list, struct xl_address digest);

/* label_digest() of its label, which it must have. It keeps that, so only one thread may ask. */
struct xl_address key_customer(const struct api_key *key);

/* NULL if the list lacks it. */
const struct api_key *key_list_find(const struct key_list *list, struct xl_address digest);

/* The first label that any list gives a key, or NULL. */
const char *key_label(const struct policy *policy, struct xl_address digest);

/* Stands for the customer with this label, on every server. No key has the same digest. */
struct xl_address label_digest(const char *label);

/* Whose key it is. A key with no label is a customer of its own. */
struct xl_address customer_digest(const struct policy *policy, struct xl_address key);

/* Whether it is the digest of a key in a tier; or of that, or of such a key's customer. */
bool digest_is_key(const struct policy *policy, struct xl_address digest);
bool digest_is_listed(const struct policy *policy, struct xl_address digest);

enum {
    SUBJECT_MAX_LENGTH = 512, /* the rest is ignored */
    SUBJECT_NAME_SETS = 8192,
    SUBJECT_NAME_WAYS = 4,
};

/* A subject goes by its text as label_mend() leaves it. Its digest shows that it is a subject's. */
struct xl_address subject_identify(const char *text, char name[KEY_LABEL_SIZE]);
bool is_subject_digest(struct xl_address digest);

/* A cache from digests back to names, in memory that processes share. Readers take no lock. */
struct subject_names {
    struct subject_name {
        uint64_t digest_high;
        uint64_t wanted_until_ms; /* the one for which this is soonest makes way */
        char text[KEY_LABEL_SIZE];
    } sets[SUBJECT_NAME_SETS][SUBJECT_NAME_WAYS];
};

void subject_names_put(struct subject_names *names, struct xl_address digest, const char *name,
                       uint64_t wanted_until_ms);

/* False if it is not known. `names` may be NULL. */
bool subject_names_find(const struct subject_names *names, struct xl_address digest,
                        char name[KEY_LABEL_SIZE]);

/*
 * The label of a key or of a customer, or the name of a subject; else "key:" or "subject:" and 16
 * hex digits. Returns `text`.
 */
const char *digest_name(const struct policy *policy, struct xl_address digest,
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
