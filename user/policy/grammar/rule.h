/* The words of `limit`, read in two steps: what each says, then what they mean together. */
#pragma once

#include "policy/model/policy.h"
#include "policy/text/words.h"

/* A rule says each of these at most once. */
enum rule_part {
    PART_RATE,
    PART_UNIT,
    PART_PROTOCOL,
    PART_PORT,
    PART_SOURCE_PORT,
    PART_FROM,
    PART_NOT_FROM,
    PART_TO,
    PART_FLAGS,
    PART_NOT_FLAGS,
    PART_LENGTH,
    PART_TTL,
    PART_ICMP_TYPE,
    PART_PAYLOAD,
    PART_FRAGMENT,
    PART_INTERFACE, /* a scoped allow has those from PART_PROTOCOL up to here */
    PART_ROUTE,
    PART_METHOD,
    PART_STRAY,
    PART_OTHERWISE,
    PART_ALSO,
    PART_KEY,
    PART_BUDGET,
    PART_ALGORITHM,
    PART_BURST,
    PART_QUEUE,
    PART_ACTION,
    PART_BAN,
    PART_BAN_ALL,
    PART_BAN_AFTER,
    PART_VERIFIED,
    PART_REPLIES,
    PART_SHARING,
    PART_FOR,
    PART_AUTOMATIC,
    RULE_PARTS,
};

enum {
    PHRASE_SIZE = 64,
    OPEN_STRIKES_MS = 60000, /* the period of an `open` rule, which only `after N` goes by */
};

struct rule_draft {
    struct rule rule;
    enum xl_unit rate_unit;
    enum xl_unit burst_unit;
    char said[RULE_PARTS][PHRASE_SIZE]; /* as written, for messages; "" if left out */
};

/* Reads "NAME RATE WORD...". The caller frees the rule, which only success sets. */
enum result rule_parse(struct words *words, struct rule *rule);

/* Whether `text` starts one of the phrases that follow a rule's name, other than the rate. */
bool is_rule_word(const char *text);

/* Reads the "[ENTRY...] MATCH..." of a scoped allow, likewise. */
enum result allow_parse(struct words *words, struct rule *allow);

/* The part of rule_resolve() that concerns the matches. */
enum result rule_resolve_matches(struct rule_draft *draft);

/* Fills in the defaults, and refuses words that cannot go together. */
enum result rule_resolve(struct rule_draft *draft);

enum xl_algorithm default_algorithm(const struct rule *rule);

/* Whether a rule that says neither `verified` nor `unverified` is the former. */
bool is_verified_by_default(const struct rule *rule);
