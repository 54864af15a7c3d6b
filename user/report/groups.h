/* All traffic of late, grouped by some of its fields. The counts are estimates from the samples. */
#pragma once

#include "report/top.h"

enum group_field {
    BY_PROTOCOL,
    BY_PORT,
    BY_SOURCE_PORT,
    BY_FLAGS,
    BY_LENGTH,
    BY_TTL,
    BY_SOURCE,
    BY_DESTINATION,
    BY_VERDICT,
    GROUP_FIELDS,
};

enum {
    GROUP_LINE_SIZE = 256
};

struct group_key {
    int32_t numbers[GROUP_FIELDS]; /* FIELD_ABSENT for a field that is not asked for, too */
    struct subject addresses[2];   /* the source and the destination */
};

struct group {
    struct group_key key;
    struct top_counts total;
    struct top_counts fresh; /* since the reading before */
    uint64_t bytes;
};

/* Starts zeroed, and then gets its fields. */
struct groups {
    enum group_field fields[GROUP_FIELDS];
    size_t field_count;
    struct group *items; /* the largest first */
    size_t count;
};

/* Like "proto,sport,length". */
enum result groups_set_fields(struct groups *groups, const char *text);

/* From what top_sample() has read. */
void groups_rank(struct groups *groups, const struct top *top, struct grouping grouping);
void groups_free(struct groups *groups);

/* The fields of a group, or with NULL their names, in columns that suit groups [first, end). */
const char *group_line(const struct groups *groups, const struct group *group, size_t first,
                       size_t end, char line[GROUP_LINE_SIZE]);

/* These print the first `most` on standard output. */
void groups_print_table(const struct groups *groups, size_t most);
void groups_print_json(const struct groups *groups, size_t most);
