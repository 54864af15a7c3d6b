/* What a budget, a ban or a counter belongs to: a prefix, or the digest of a key or a name. */
#pragma once

#include "policy/model/policy.h"
#include "xdplimit/ledger.h"
#include "xdplimit/policy.h"

enum {
    SUBJECT_TEXT_SIZE = KEY_LABEL_SIZE
};

struct subject {
    struct xl_address address;
    enum xl_key_kind kind;
    uint8_t length;
    bool has_amount; /* an N of its own, in place of the rule's. It is no part of who it is */
    uint64_t amount;
};

struct subject subject_of_prefix(struct prefix prefix);

/* For an API key, only fit to name word of a lifted ban: see bans_lift(). */
struct prefix subject_prefix(struct subject subject);

/* How many bits of such a subject `rule` goes by. */
uint8_t subject_key_length(const struct xl_rule *rule, struct subject subject);

/* What `rule` counts a source under. `api_key` is the digest that it goes by, or NULL. */
struct subject subject_under(const struct xl_rule *rule, struct prefix source,
                             const struct xl_address *api_key);

struct subject subject_of_digest(struct xl_address digest);

/* Whose entry this is, if `rule` owns it, and under which N it was last charged. */
struct subject subject_of_entry(const struct xl_rule *rule, const struct xl_entry *entry);

/* With that N, unless it is 0. */
struct subject subject_with_amount(struct subject subject, uint64_t amount);

/* The rule's limit, at the subject's own N if it has one. */
struct xl_limit subject_limit(const struct xl_rule *rule, struct subject subject);

/* A key shows as its label in `policy`, or as its digest if that is NULL. Returns `text`. */
const char *subject_format(struct subject subject, const struct policy *policy,
                           char text[SUBJECT_TEXT_SIZE]);

/* With the sign of strcmp(). */
int subject_compare(const struct subject *a, const struct subject *b);
