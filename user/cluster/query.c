#include "cluster/query.h"

#include <inttypes.h>
#include <string.h>

static char *put_word(struct query *query, char *word, size_t size)
{
    query->sizes = grow(query->sizes, query->count, sizeof(*query->sizes));
    query->sizes[query->count] = size;
    APPEND(query->words, query->count, word);
    return word;
}

static char *add_word(struct query *query, size_t size)
{
    return put_word(query, allocate(size + 1, 1), size);
}

void query_take(struct query *query, struct query *other)
{
    for (size_t i = 0; i < other->count; i++)
        put_word(query, other->words[i], other->sizes[i]);
    other->count = 0;
    query_free(other);
}

void query_add_bytes(struct query *query, const void *bytes, size_t size)
{
    memcpy(add_word(query, size), bytes, size);
}

void query_add_joined(struct query *query, const char *start, const char *end)
{
    stpcpy(stpcpy(add_word(query, strlen(start) + strlen(end)), start), end);
}

void query_add(struct query *query, const char *text)
{
    query_add_bytes(query, text, strlen(text));
}

void query_add_number(struct query *query, uint64_t number)
{
    char digits[sizeof("18446744073709551615")];

    snprintf(digits, sizeof(digits), "%" PRIu64, number);
    query_add(query, digits);
}

void query_free(struct query *query)
{
    for (size_t i = 0; i < query->count; i++)
        free(query->words[i]);
    free(query->words);
    free(query->sizes);
    *query = (struct query){0};
}

bool holds_only(const redisReply *array, size_t first, int type)
{
    if (!is_array(array, first))
        return false;
    for (size_t i = first; i < array->elements; i++)
        if (array->element[i]->type != type || array->element[i]->integer < 0)
            return false;
    return true;
}
