/* A policy as the operator wrote it. Nothing under policy/ needs privilege or knows BPF. */
#pragma once

#include <net/if.h>
#include <stdio.h>

#include "policy/text/address.h"
#include "policy/text/quantity.h"
#include "xdplimit/policy.h"

enum {
    POLICY_MAX_TIERS = 64,
    POLICY_MAX_INTERFACES = 256,
    POLICY_MAX_ENTRIES = 2000000,
    POLICY_MAX_LISTS = 1024,
    POLICY_MAX_NAT64 = 4,
    POLICY_MAX_INCLUDED = 4096,
    POLICY_MAX_DEPTH = 8, /* of files that include one another */
    POLICY_MAX_SOURCES = 16777216,
    RULE_MAX_RANGES = 2048, /* in `from` and in `to`, so that a rule fits a line */
    RULE_MAX_NAMES = 256,   /* in `route` and in `method` */
    PROTOCOL_COUNT = 256,
    KEY_LABEL_SIZE = 64,
    KEY_MAX_AMOUNTS = 8, /* columns of one file */
    LEAKY_MAX_WAIT_MS = 5000,
    STRICT_MAX_AMOUNT = 1000000000, /* Redis scripts count in doubles */
};

struct number_range {
    uint16_t first;
    uint16_t last;
};

/* Ports, lengths or the like. With no ranges, any packet. */
struct number_match {
    struct number_range *ranges;
    size_t count;
    bool negated;
};

/* With no ranges and no tiers, any address. Otherwise their union, or all but that. */
struct address_match {
    struct ranges ranges;
    char (*tiers)[XL_NAME_SIZE];
    size_t tier_count;
    bool negated;
};

/* With neither, any packet. */
struct icmp_match {
    uint32_t names; /* a bit for each name that policy/grammar/details.c knows */
    struct number_match numbers;
};

/* Routes or methods, sorted. With none, any request. */
struct name_match {
    char (*names)[XL_NAME_SIZE];
    size_t count;
    bool negated;
};

struct rule {
    char name[XL_NAME_SIZE];
    char budget[XL_NAME_SIZE]; /* "" for the rule's name */
    struct rate rate;
    enum xl_unit unit;
    enum xl_algorithm algorithm;
    uint64_t burst; /* of a bucket; the rate's amount unless given */
    uint64_t queue; /* leaky: how many may wait */
    enum xl_sharing sharing;

    /* Resolved: all true for "all IP"; TCP for connections; TCP and UDP for bare ports. */
    bool protocols[PROTOCOL_COUNT];
    struct number_match port;
    struct number_match source_port;
    struct address_match from;
    struct address_match except; /* `not from`, beside a `from` or in an allow; never negated */
    struct address_match to;     /* never negated */
    uint8_t flags_set;
    uint8_t flags_clear;
    struct number_match length;
    struct number_match ttl;
    struct icmp_match icmp_type;
    struct xl_pattern payload; /* of size 0 for any */
    bool fragment;
    char interface[IF_NAMESIZE]; /* "" for any */
    struct name_match routes;    /* in lower case */
    struct name_match methods;   /* in upper case */
    bool stray;
    bool otherwise;
    bool also; /* as written; rule_yields_to_otherwise() says what holds */
    bool replies;

    bool verified; /* resolved */
    bool per_total;
    bool per_destination;
    enum xl_keying per_key;          /* key_length then holds for requests with no known key */
    uint8_t key_length[XL_FAMILIES]; /* {32, 64} per source, {0, 0} per total */

    enum xl_action action;
    uint64_t ban_ms; /* 0 for no ban, or XL_FOREVER */
    uint32_t ban_after;
    bool ban_all;

    bool automatic;
    uint64_t duration_ms; /* after `for`, or of a rule in force, what is left; 0 if it stays */
    uint64_t end_ms;      /* of one in force, on the limiter's clock; else 0 */
};

enum list_kind {
    LIST_ALLOW,
    LIST_DENY,
    LIST_TIER,
};

/*
 * The typed entries of one list, or those that one file gave it. Sorted, and never empty, unless
 * the file is missing or was left unread.
 */
struct list {
    enum list_kind kind;
    char tier[XL_NAME_SIZE];
    char *path;      /* absolute; NULL for typed entries */
    char *selection; /* the words after the path, as selection_text() gives them; NULL likewise */
    struct ranges typed;   /* as written; none for a file */
    struct ranges entries; /* in force: a deny leaves out the sources that a link needs */
    size_t unread;         /* more entries, which stayed in the document */
    bool is_missing;       /* see policy/model/missing.h */
};

/* Keys with one label are one customer. The key itself is never kept. */
struct api_key {
    struct xl_address digest;
    char label[KEY_LABEL_SIZE]; /* printable; "" for none */
    uint64_t comment;           /* a digest of what a '#' cut from the label, or 0; not stored */
    struct xl_address
        customer; /* its label's digest, once key_customer() has been asked; not stored */
    uint32_t row; /* among its list's amounts */
};

#define NO_AMOUNT UINT64_MAX

/* From a column of a key file: the N of one key, and the greatest among its customer's keys. */
struct key_amount {
    uint64_t of_key;
    uint64_t of_customer;
};

/* The keys that one file gave a tier, sorted by digest. There may be none. */
struct key_list {
    char tier[XL_NAME_SIZE];
    char *path;      /* absolute; "" for `tier NAME empty`, which only keeps the name in being */
    char *selection; /* as in a list */
    struct api_key *keys;
    size_t count;
    char amount_rules[KEY_MAX_AMOUNTS][XL_NAME_SIZE];
    size_t amount_count;
    struct key_amount *amounts; /* rows of `amount_count` */
    size_t amounts_size;
    uint32_t *starts; /* see key_list_index(); or NULL */
    size_t unread;    /* these two as in a list */
    bool is_missing;
    bool is_fresh; /* read from its file by this command; not stored */
};

struct guard {
    bool enabled;
    struct rate rate;
};

enum attach_mode {
    MODE_AUTO,
    MODE_NATIVE,
    MODE_GENERIC,
    MODE_TC,
};

enum {
    POLICY_PROGRAM_SIZE = 256
};

/* With an amount of 0, it is off. */
struct defence {
    struct rate rate;
    enum xl_unit unit;
};

struct interface {
    char name[IF_NAMESIZE];
    enum attach_mode mode;
};

/* What `save` needs to know of a policy's `include` statements: see policy/grammar/inclusion.h. */
enum inclusion_text {
    INCLUSION_LINES, /* the statements themselves, with absolute patterns */
    INCLUSION_LEAD,  /* policy_subjects() of what stood before the first */
    INCLUSION_GIVEN, /* policy_full_text() of their files alone */
    INCLUSION_TEXTS,
};

struct policy {
    struct rule rules[XL_MAX_RULES]; /* in the order written */
    size_t rule_count;
    struct rule
        allows[XL_MAX_RULES]; /* scoped: only their matches count. See policy/grammar/allows.h */
    size_t allow_count;
    struct list *lists; /* by kind, tier, path and selection, typed entries first */
    size_t list_count;
    struct key_list *key_lists; /* by tier, path and selection */
    size_t key_list_count;
    struct customers *customers; /* made when first needed; the keys must not change after that */
    struct subject_names *subjects; /* those of a limiter that holds the policy, or NULL */
    struct guard guards[XL_GUARDS];
    struct defence defence;
    bool sampling_off;
    char notify[POLICY_PROGRAM_SIZE];      /* an absolute path, or "" */
    struct prefix nat64[POLICY_MAX_NAT64]; /* translators' prefixes; sorted, and none overlap */
    size_t nat64_count;
    struct interface interfaces[POLICY_MAX_INTERFACES];
    size_t interface_count;
    char *inclusion[INCLUSION_TEXTS]; /* whole lines; NULL if there are none */
    uint32_t sources;                 /* the table's size; 0 if not given */
    bool is_blank;                    /* read from a file with no statement */
    bool observe;                     /* the statement `observe`: nothing at all is dropped */
};

/* Empty, with the default guards. */
struct policy *policy_new(void);

/* For CLEANUP. Takes a pointer to NULL too. */
void policy_free(struct policy **policy);

const struct rule *policy_rule(const struct policy *policy, const char *name);

static inline const char *rule_budget(const struct rule *rule)
{
    return *rule->budget ? rule->budget : rule->name;
}

static inline bool rule_counts_connections(const struct rule *rule)
{
    return rule->unit == XL_CONNECTIONS || rule->unit == XL_OPEN;
}

static inline bool rule_is_temporary(const struct rule *rule)
{
    return rule->duration_ms || rule->end_ms;
}

/* It matches nothing, and stays only until the next change. */
static inline bool rule_has_ended(const struct rule *rule)
{
    return rule->end_ms && !rule->duration_ms;
}

void policy_drop_rules(struct policy *policy, bool (*goes)(const struct rule *rule));

const char *guard_name(enum xl_guard guard);
const char *attach_mode_name(enum attach_mode mode);
enum result attach_mode_parse(const char *text, enum attach_mode *mode);
enum result source_count_parse(const char *text, uint32_t *sources);

extern const struct guard default_guards[XL_GUARDS];
enum result guard_name_parse(const char *text, enum xl_guard *guard);

/* The rules as written, then the scoped allows. NULL past the last. */
const struct rule *policy_matcher(const struct policy *policy, size_t index);

void rule_free(struct rule *rule);
void list_free(struct list *list);
void key_list_free(struct key_list *list);

/* These copy `text` if it is a valid name. `what` is "rule", "tier" or "route". */
enum result name_parse(const char *text, const char *what, char name[XL_NAME_SIZE]);
enum result interface_name_parse(const char *text, char name[IF_NAMESIZE]);
