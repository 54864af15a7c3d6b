/* What a client is told of a request, read from the ledger and the bans just after the decision. */
#pragma once

#include "cluster/cluster.h"

/* Retry-After has no word for "never". */
enum {
    RETRY_AFTER_FOREVER_S = 365 * 24 * 3600
};

enum reply_kind {
    REPLY_UNAVAILABLE, /* no limiter is loaded */
    REPLY_ADMITTED,
    REPLY_LIMITED,   /* by a limit or a ban */
    REPLY_FORBIDDEN, /* by a deny list or a limit of 0 */
};

/* A client's standing under one rule. */
struct quota {
    char rule[XL_NAME_SIZE];
    uint64_t amount;   /* N, and the client's credit */
    uint64_t window_s; /* 0 if the period is not whole seconds */
    uint64_t limit; /* the most that can remain: the amount, or a bucket's size if that is more */
    uint64_t remaining;
    uint64_t
        reset_s; /* until all is back or a fixed window ends; if it refused, until it has room */
};

struct reply {
    enum reply_kind kind;
    bool has_quota; /* the next three hold: of the rule with least room, or of a refusal */
    uint64_t limit;
    uint64_t remaining;
    uint64_t reset_s;              /* until all is back; if limited, as retry_after_s */
    uint64_t retry_after_s;        /* if limited: until every rule has room and every ban is over */
    uint64_t delay_ms;             /* under `caller_delays`: until its turn in a queue */
    char customer[KEY_LABEL_SIZE]; /* "" for none */
    char tier[XL_NAME_SIZE];       /* likewise */
    size_t quota_count;
    struct quota quotas[XL_MAX_RULES]; /* of the enforcing rules that it matched */
};

/* Most of a reply is room for quotas, so these leave out what is not in use. */
void reply_clear(struct reply *reply, enum reply_kind kind);
struct reply *reply_duplicate(const struct reply *reply);

/* What Redis said, by the numbers of the rules in force. It stands in for the ledger. */
struct strict_budgets {
    uint64_t rules;
    struct strict_budget by_rule[XL_MAX_RULES];
};

/* Fills in all but the customer and the tier. `strict` may be NULL. It lists the rules of `also`
 * too. */
void reply_to(const struct view *view, const struct judgement *judgement,
              const struct strict_budgets *strict, uint64_t also, struct reply *reply);

struct departure {
    uint64_t delay_us; /* from judgement.now_ms */
    uint8_t rule;      /* the number of the one that holds it longest */
};

/* When the queues of `leaky` rules let an admitted request go. Ask before the next is admitted. */
struct departure departure_of(const struct view *view, const struct judgement *judgement,
                              uint64_t leaky_rules);
