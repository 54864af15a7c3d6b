/* Whom a question is about, and how far lists, rules and bans concern them. */
#pragma once

#include "kernel/subject.h"

/* An address or a prefix; or else a customer, with its keys' digests, sorted. */
struct party {
    char name[SUBJECT_TEXT_SIZE];
    struct prefix prefix;
    struct xl_address *keys;
    size_t key_count;
};

struct party party_of_prefix(struct prefix prefix);

/* By a label, or by a name like key:0123456789abcdef. False if no key goes by it. */
bool party_of_customer(const struct policy *policy, const char *name, struct party *party);

void party_free(struct party *party);

/* How much of a party something holds for. Part of a customer is some of its keys or addresses. */
enum cover {
    COVERS_NONE,
    COVERS_PART,
    COVERS_ALL,
};

enum cover party_in_subject(const struct party *party, struct subject subject);
enum cover party_in_keys(const struct party *party, const struct key_list *list);

/* Sets `entry` to the narrowest that holds the party, or else to the first that overlaps it. */
enum cover party_in_ranges(const struct party *party, const struct ranges *ranges,
                           const struct range **entry);

/* Whether the rule's addresses and tiers take the party in. An address comes with no API key. */
enum cover party_in_rule(const struct party *party, const struct policy *policy,
                         const struct rule *rule);
