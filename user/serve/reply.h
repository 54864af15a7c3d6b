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

struct reply {
    enum reply_kind kind;
    bool has_quota; /* the next three hold: of the rule with least room, or of a refusal */
    uint64_t limit;
    uint64_t remaining;
    uint64_t reset_s;       /* until all is back; if limited, as retry_after_s */
    uint64_t retry_after_s; /* if limited: until every rule has room and every ban is over */
    uint64_t delay_ms;      /* under `caller_delays`: until its turn in a queue */
};

/* `strict` is NULL, or what Redis said; it then stands in for the ledger under strict rules. */
struct reply reply_to(const struct view *view, const struct xl_exchange *exchange,
                      const struct strict_verdict *strict);

struct departure {
    uint64_t delay_us; /* from answer.now_ms */
    uint8_t rule;      /* the number of the one that holds it longest */
};

/* When the queues of `leaky` rules let an admitted request go. Ask before the next is admitted. */
struct departure departure_of(const struct view *view, const struct xl_exchange *exchange,
                              uint64_t leaky_rules);
