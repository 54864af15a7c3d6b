/* Whom a question is about, and how far lists, rules and bans concern them. */
#pragma once

#include "kernel/state/subject.h"
#include "policy/model/keys.h"

/* An address or a prefix; or else a customer or a subject, with the digests that rules count it
 * under. */
struct client {
    char name[SUBJECT_TEXT_SIZE];
    struct prefix prefix;
    struct digests keys;
    struct digests customers; /* or the one of a subject, which has no keys */
};

static inline bool client_is_address(const struct client *client)
{
    return !client->keys.count && !client->customers.count;
}

struct client client_of_prefix(struct prefix prefix);

/* By a label, or by a name like key:0123456789abcdef. False if no key goes by it. */
bool client_of_customer(const struct policy *policy, const char *name, struct client *client);

/* False if no rule counts subjects, or if the text is an API key, which must not be shown. */
bool client_of_subject(const struct policy *policy, const char *text, struct client *client);

/* One of its digests, with the N that the rule has for it. */
struct subject client_budget(const struct client *client, const struct policy *policy,
                             const struct xl_rule *rule, struct xl_address digest);

void client_free(struct client *client);

/* How much of a client something holds for. Part of a customer is some of its keys or addresses. */
enum cover {
    COVERS_NONE,
    COVERS_PART,
    COVERS_ALL,
};

enum cover client_in_subject(const struct client *client, struct subject subject);
enum cover client_in_keys(const struct client *client, const struct key_list *list);

/* Sets `entry` to the narrowest that holds the client, or else to the first that overlaps it. */
enum cover client_in_ranges(const struct client *client, const struct ranges *ranges,
                            const struct range **entry);

/* Whether the rule's addresses and tiers take the client in. An address comes with no API key. */
enum cover client_in_rule(const struct client *client, const struct policy *policy,
                          const struct rule *rule);
