/* All that bears on one source, customer or subject. */
#pragma once

#include "kernel/load/snapshot.h"
#include "kernel/state/bans.h"
#include "kernel/state/counters.h"
#include "kernel/state/droppers.h"
#include "kernel/state/events.h"
#include "kernel/state/ledger.h"
#include "report/client.h"
#include "report/json.h"

enum {
    EXPLAINED_EVENTS = 5
};

/* A list that names the client, with its narrowest entry that does. */
struct listed {
    enum list_kind kind;
    const char *tier;
    const char *path;          /* NULL if typed */
    const struct range *entry; /* NULL for a list of keys */
    enum cover cover;
};

/* A scoped allow that is for the client. */
struct allowed {
    const struct rule *allow;
    enum cover cover;
};

struct banned {
    struct ban ban;
    enum cover cover;
};

/* A rule or a guard that applies. A customer has one for each key. */
struct applied {
    const struct xl_rule *rule;
    const struct rule *written; /* NULL for a guard */
    enum cover cover;
    bool has_budget;   /* false if the client spans many, or they are per destination */
    bool has_subject;  /* false too for a total, or a limit of 0, that many share */
    bool is_own_share; /* of a strict budget, as Redis could not be asked */
    struct subject subject;
    struct budget budget;
    uint32_t open; /* under an `open` rule */
    struct xl_source_counters counters;
};

static inline bool is_closed(const struct applied *applied)
{
    return !subject_limit(applied->rule, applied->subject).amount;
}

/* The packets that a total drops are not counted for their source. */
static inline bool counts_drops(const struct applied *applied)
{
    return !applied->rule->per_total || applied->rule->unit == XL_REQUESTS;
}

/* In the order of a packet's way. */
enum standing {
    STANDING_ALLOWED,
    STANDING_DENIED,
    STANDING_BANNED,
    STANDING_LIMITED,
    STANDING_MIXED,
    STANDING_CLEAR,
};

/* Points into the snapshot and the client. */
struct explanation {
    const struct snapshot *snapshot;
    const struct client *client;
    uint64_t now_ms;
    struct listed *lists;
    size_t list_count;
    struct allowed allows[XL_MAX_RULES];
    size_t allow_count;
    struct banned *bans;
    size_t ban_count;
    struct applied *rules;
    size_t rule_count;
    struct xl_event events[EXPLAINED_EVENTS]; /* the newest first */
    size_t event_count;
    uint32_t open;            /* its TCP connections, under any rule or none */
    struct droppers droppers; /* they may drop its packets, and keep no count for it */

    enum standing standing;
    const struct ban *cause_ban;      /* if banned */
    const struct applied *cause_rule; /* if limited: the one with the longest wait */
};

/* Needs the policy as written. */
enum result explanation_gather(const struct limiter *limiter, const struct snapshot *snapshot,
                               const struct client *client, struct explanation *explanation);
void explanation_free(struct explanation *explanation);

/* A key shows by its digest where the client has several under one label. Returns `text`. */
const char *explanation_subject(const struct explanation *explanation, struct subject subject,
                                char text[SUBJECT_TEXT_SIZE]);

uint64_t explanation_ban_left_ms(const struct explanation *explanation, const struct ban *ban);

void explanation_print(const struct explanation *explanation, FILE *out);
json_t *explanation_json(const struct explanation *explanation);
