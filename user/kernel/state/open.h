/* The TCP connections that peers hold open: see xdplimit/open.h. */
#pragma once

#include "host/connections.h"
#include "kernel/load/limiter.h"
#include "kernel/state/subject.h"

/*
 * Has each connection counted by just the `open` rules that match it now. With `asks_host`, that
 * includes those that only the host's own tables know.
 */
enum result open_recount(const struct limiter *limiter, bool asks_host);

/* For a reader: ends those that have gone with no packet, as the next SYN would. */
enum result open_review(const struct limiter *limiter, const struct xl_policy *compiled);

/* A total ignores the subject. */
uint32_t open_count(const struct limiter *limiter, const struct xl_rule *rule,
                    struct subject subject);

/* Of the table, which has no places until a policy has had an `open` rule. */
struct open_use {
    uint32_t connections;
    uint32_t places;
};

struct open_use open_use(const struct limiter *limiter);

/* A connection, and a rule that counts it; or NULL if none does. */
struct holding {
    struct prefix source; /* as the policy sees it */
    struct subject subject;
    const struct xl_rule *rule;
    bool is_first; /* of those for its connection */
};

typedef void (*holding_visitor)(const struct holding *holding, void *state);

void open_holdings_visit(const struct limiter *limiter, const struct xl_policy *compiled,
                         holding_visitor visit, void *state);

/* Those that the host has by an attached interface. */
void open_connections_visit(const struct limiter *limiter, connection_visitor visit, void *state);

/* Changes whenever a source may have been banned by a rule that says `all`. */
uint64_t open_bans_serial(const struct limiter *limiter);

/* Closes the local sockets that such sources have opened. */
enum result open_close_banned(const struct limiter *limiter, const struct xl_policy *compiled);
