/*
 * One call of strict.lua. It takes all the questions of one turn of the event loop, and names each
 * of their budgets once, which spares Redis most of its work under load.
 */
#pragma once

#include "cluster/cluster.h"
#include "cluster/connection.h"
#include "cluster/shares.h"

struct question {
    strict_callback callback;
    void *argument;
    uint64_t cost; /* what it adds, and what is held of it meanwhile */
    uint64_t refund;
    bool is_settlement;
    bool may_wait; /* for other servers to write back what Redis has lost */
    size_t first_use;
    size_t count;
};

/* Zero to begin. All its questions are under one policy. */
struct strict_call {
    struct strict_key *keys;
    size_t key_count;
    struct question *questions;
    size_t question_count;
    size_t *uses; /* the questions' keys in a row, by their places in `keys` */
    size_t use_count;
    struct query names;
    struct query limits;
};

struct call_finding {
    uint64_t whole_in_ms;
    uint64_t restored;
    unsigned findings; /* enum finding */
};

/* A call names each budget once, and so cannot take one under another limit than it has. */
bool call_can_take(const struct strict_call *call, const struct strict_key *keys, size_t count);

void call_add(struct strict_call *call, const struct redis_connection *connection,
              const struct shares *shares, const struct strict_key *keys, struct question question);

/* Takes the words out of the call. */
struct query call_query(struct strict_call *call, const struct redis_connection *connection,
                        const char *server);

/* Another call, which forgets what was spent. */
struct query call_clearing(const struct redis_connection *connection, const struct shares *shares,
                           const struct strict_key *keys, size_t count);

bool call_is_answered(const struct strict_call *call, const redisReply *reply);

/* How long a question is put off by such a reply, or 0 if that has its verdict. */
uint64_t call_delay_ms(const struct strict_call *call, const redisReply *reply, size_t question);

/* From such a reply: the verdict on a question, and what was found of a key. */
struct strict_verdict call_verdict(const struct strict_call *call, const redisReply *reply,
                                   size_t question, struct strict_budget budgets[XL_MAX_RULES]);
struct call_finding call_finding(const struct strict_call *call, const redisReply *reply,
                                 size_t key);

void call_free(struct strict_call *call);
