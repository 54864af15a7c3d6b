/* What things are called between servers, whose rule numbers and ids have nothing in common. */
#pragma once

#include "kernel/load/limiter.h"
#include "kernel/state/subject.h"

/* The number is that of the format. Redis Cluster puts keys with the same {tag} in one slot. */
#define KEY_PREFIX         "xdplimit:1:"
#define SHARDED_KEY_PREFIX "xdplimit:{1}:"

#define NAME_LOG     "log"
#define NAME_BANS    "bans"
#define NAME_ENDLESS "endless"
#define NAME_STRICT  "strict:"
#define NAME_SHARES  "shares:"

enum {
    SENDER_SIZE = 17,
    SUBJECT_NAME_SIZE = PREFIX_TEXT_SIZE,
};

/* Equal for budgets of one name under which spending means the same. N is no part of it. */
uint64_t rule_fingerprint(const struct xl_rule *rule);

/* All of a total's subjects are one, though each may have its own N. */
struct subject subject_in_cluster(const struct xl_rule *rule, struct subject subject);

void sender_name(uint64_t sender, char name[SENDER_SIZE]);

/* A prefix, or "key:" and a digest. Returns `name`. */
const char *subject_name(struct subject subject, char name[SUBJECT_NAME_SIZE]);
bool subject_from_name(const char *name, struct subject *subject);

/* Whether `rule` keeps budgets and bans for subjects of this kind and length. */
bool rule_counts(const struct xl_rule *rule, struct subject subject);
