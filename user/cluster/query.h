/* A Redis command being put together, and checks on the shape of replies. */
#pragma once

#include <hiredis/hiredis.h>
#include <stdint.h>

#include "util/memory.h"

struct query {
    char **words;
    size_t *sizes;
    size_t count;
};

#define AUTO_QUERY CLEANUP(query_free)

/* Each adds one word. */
void query_add(struct query *query, const char *text);
void query_add_joined(struct query *query, const char *start, const char *end);
void query_add_bytes(struct query *query, const void *bytes, size_t size);
void query_add_number(struct query *query, uint64_t number);

/* Moves all the words of another to the end. */
void query_take(struct query *query, struct query *other);

void query_free(struct query *query);

static inline bool is_array(const redisReply *reply, size_t least)
{
    return reply && reply->type == REDIS_REPLY_ARRAY && reply->elements >= least;
}

/* Whether all elements from `first` on are of one type, and no integer among them is negative. */
bool holds_only(const redisReply *array, size_t first, int type);
